"""Names and values that datasets and models agree on, whatever the modality."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

IGNORE = -100  # The label that a loss passes over.
UNLIMITED = 2**62  # Stands for a size that is not known.

MODEL_INPUTS = ("input_ids", "input_values", "input_features")
# What processors call the audio that goes with the placeholders in a prompt.
AUDIO_FEATURES = ("input_features", "input_values", "audio_input_features", "audio_input_ids")
LABEL_KEYS = ("labels", "label", "label_ids")
LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")
# A column of prepared rows that names the transforms which their fields have been through.
TRANSFORMED = "collators.transformed"
ID_COLUMNS = ("id", "utt_id", "utterance_id", "uid", "guid", "idx", "example_id")
# Datasets often have a path beside the audio itself, so paths are only a second choice.
AUDIO_COLUMNS = ("audio", "speech", "waveform", "wav", "array")
PATH_COLUMNS = (
    *("path", "file", "file_name", "filename", "file_path", "filepath"),
    *("audio_filepath", "audio_path", "audio_file", "wav_filename", "wav_path"),
)
TRANSCRIPT_COLUMNS = ("text", "sentence", "transcript", "transcription", "target_text")
PREVIOUS_TEXT = ("previous_text", "prev_text")  # What was said before a clip.
LANGUAGE_WORDS = frozenset(("lang", "language", "locale"))  # In a column's name.
CLIP_COLUMNS = (*AUDIO_COLUMNS, "audios", *PATH_COLUMNS)
CHANNEL_COLUMNS = (
    *("channel", "Channel", "chan", "audio_channel"),
    *("channel_id", "channel_index", "channel_idx", "channel_selector"),
)

_EDGES = {
    **dict.fromkeys(("start", "begin", "onset", "offset"), "start"),
    **dict.fromkeys(("end", "stop"), "end"),
    **dict.fromkeys(("duration", "dur", "num"), "duration"),
}
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "seconds"),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "milliseconds"), "milliseconds"),
    **dict.fromkeys(("sample", "samples", "frame", "frames"), "samples"),
}
_TIME_NAME = re.compile(
    rf"(?:segment|seg|utterance|utt|audio|clip|time|timestamp|t|({'|'.join(_UNITS)}))?"
    rf"({'|'.join(_EDGES)})(?:time|timestamp|ts|t)?(?:in)?({'|'.join(_UNITS)})?"
)
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")

# Each task, and transformers' tables of the model classes that do it, the usual one first.
TASK_TABLES: dict[str, tuple[str, ...]] = {
    "ctc": ("CTC",),
    "speech-seq2seq": ("SPEECH_SEQ_2_SEQ",),
    "audio-classification": ("AUDIO_CLASSIFICATION", "AUDIO_XVECTOR"),
    "classification": ("SEQUENCE_CLASSIFICATION",),
    "token-classification": ("TOKEN_CLASSIFICATION",),
    "question-answering": ("QUESTION_ANSWERING",),
    "multiple-choice": ("MULTIPLE_CHOICE",),
    "seq2seq": ("SEQ_TO_SEQ_CAUSAL_LM",),
    "causal-lm": ("CAUSAL_LM",),
    "masked-lm": ("MASKED_LM",),
    "transducer": ("RNNT", "TDT"),
    "frame-classification": ("AUDIO_FRAME_CLASSIFICATION",),
    "text-to-speech": ("TEXT_TO_SPECTROGRAM",),
    "speech-pretraining": ("PRETRAINING",),
    "audio-text-pairs": ("",),  # The table of models without a head.
}


def is_missing(value: object) -> bool:
    """Where tables are joined, Arrow fills the gaps with None, and pandas with NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_missing_or_empty(value: object) -> bool:
    """In a CSV file a gap is "", but so is an empty text."""
    return is_missing(value) or (isinstance(value, str) and not value)


def number_in(text: str) -> float | None:
    """A number as tables write it. A code such as "007" is none.

    >>> number_in("7"), number_in("2.5"), number_in("007")
    (7, 2.5, None)
    """
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if DECIMAL.fullmatch(text) else None


def are_scores(labels: Sequence[float]) -> bool:
    """Whether a column has fractions. A very few are more likely slips among class ids.

    >>> are_scores([3.8, 5, 4]), are_scores([0, 1] * 100 + [0.5])
    (True, False)
    """
    return has_fractions(sum(label % 1 > 0 for label in labels), len(labels))


def has_fractions(fractions: int, numbers: int) -> bool:
    """`are_scores`, for a column that was counted."""
    return 50 * fractions > numbers


class TimeColumn(NamedTuple):
    """A column that states where a segment lies. A start and its end are of one `family`."""

    name: str
    edge: str
    unit: str | None
    family: str


@lru_cache(maxsize=256)
def time_columns(names: tuple[object, ...]) -> tuple[TimeColumn, ...]:
    """
    >>> [column[:3] for column in time_columns(("beginTime", "end_ms", "answer_start"))]
    [('beginTime', 'start', None), ('end_ms', 'end', 'milliseconds')]
    """
    columns = []
    for name in names:
        if isinstance(name, str) and (found := _TIME_NAME.fullmatch("".join(words_of(name)))):
            unit, word = _UNITS.get(found[1] or found[3]), found[2]
            if word == "offset" and "onset" in names:
                columns.append(TimeColumn(name, "end", unit, ""))
            elif word != "num" or unit == "samples":
                unit = "seconds" if name == "offset" else unit
                columns.append(TimeColumn(name, _EDGES[word], unit, found[0].replace(word, "")))
    return tuple(columns)


@lru_cache(maxsize=1024)
def words_of(column: object) -> tuple[str, ...]:
    """The words in a column's name, however it is spelt.

    >>> words_of("startTime (ms)"), words_of("SENTENCE_3")
    (('start', 'time', 'ms'), ('sentence', '3'))
    """
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", str(column)))


def is_translation(column: object) -> bool:
    """
    >>> is_translation("text_en"), is_translation("target_lang")
    (True, False)
    """
    words = set(words_of(column))
    is_in_english = not words.isdisjoint(("translation", "tgt", "target", "en", "english"))
    return is_in_english and words.isdisjoint(LANGUAGE_WORDS)
