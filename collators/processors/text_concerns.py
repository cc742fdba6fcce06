"""Columns that a text task left unread, and that look as if they belong to its input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from collators.audio.rows import looks_like_audio
from collators.conventions import CLIP_COLUMNS, IGNORE, MODEL_INPUTS, words_of
from collators.engine.accounting import Concern, holds_anything
from collators.padding.arrays import as_list
from collators.text.readback import letters_of, strings_in

_INSTRUCTIONS = ("system", "sys", "instruction", "instructions", "history")
_FILLERS = ("prompt", "message", "msg", "content", "text", "chat")  # As in "system_message".
_PARTS_OF_INPUT = (
    *("text", "sentence", "question", "query", "context", "passage", "article", "document"),
    *("premise", "hypothesis", "claim", "evidence", "input", "prompt", "completion", "response"),
    *("contexts", "aspect", "prefix"),
)
# What the usual datasets have beside an instruction, or a question and its choices.
_THIRD_PARTS = ("input", "context", "article", "passage", "question")
_ANSWERS = ("answer", "output", "target", "solution")
_FOR_THE_MODEL = ("next_sentence_label", "sentence_order_label", "global_attention_mask")
_NUMBERINGS = ("a", "b", "c", "d", "pair", "second", "third")
# A column with one of these words in its name describes the row, however long its text.
_ABOUT_THE_ROW = frozenset(
    (
        *("id", "ids", "url", "link", "path", "file", "title", "name", "author", "speaker", "date"),
        *("source", "origin", "dataset", "domain", "genre", "topic", "category", "subject", "tags"),
        *("license", "licence", "copyright", "citation", "meta", "metadata", "info", "timestamp"),
        *("note", "notes", "comment", "comments", "explanation", "rationale", "reason", "parse"),
        *("raw", "orig", "original", "clean", "cleaned", "normalized", "normalised", "label"),
        *("annotator", "reviewer", "keywords", "location", "accent", "accents", "description"),
    )
)
_FOR_THE_TEMPLATE = ("tools", "functions", "documents", "chat_template_kwargs")
_MEDIA = ("image", "images", "video", "videos", "audios", "pixel_values")
_OF_OTHER_TASKS = (
    "seq_lengths",
    "shift_labels",
    "decoder_input_ids",
    "prompt_length",
    "prompt_len",
    "chinese_ref",
)
_PROSE = 5  # Words.
_JOIN = "join it to the text that is read, or name the columns that you mean with text_column="
_JOIN_OR_IGNORE = (
    'join it to the text that is read; if it does not matter, ignore=["column-unused"]'
)


def _is_part_of_input(name: Any) -> bool:
    words = [word for word in words_of(name) if not word.isdecimal() and word not in _NUMBERINGS]
    return len(words) == 1 and words[0] in _PARTS_OF_INPUT


def _is_instruction(name: Any) -> bool:
    words = set(words_of(name))
    return not words.isdisjoint(_INSTRUCTIONS) and words <= {*_INSTRUCTIONS, *_FILLERS}


def _could_be_input(name: Any) -> bool:
    return _ABOUT_THE_ROW.isdisjoint(words_of(name))


def is_new_text(value: Any, read: Mapping[Any, Any]) -> bool:
    """Datasets often hold a text both whole and in parts. Then none of it is left out."""
    if not (own := " ".join(strings_in(value)).strip()):
        return False
    known = [" ".join(strings_in(each)) for each in read.values()]
    if any(own in text for text in known):
        return False
    own, known = letters_of(own), list(map(letters_of, known))
    is_mostly_known = sum(map(bool, known)) > 1 or 2 * sum(map(len, known)) > len(own)
    is_the_whole = is_mostly_known and all(text in own for text in known)
    return not is_the_whole and not any(own in text for text in known)


def _is_new_phrase(value: Any, read: Mapping[Any, Any]) -> bool:
    """One word under "system" is the name of a system."""
    return not _is_shorter(value, words=2) and is_new_text(value, read)


def _is_new_words(value: Any, read: Mapping[Any, Any]) -> bool:
    is_placeholder = isinstance(value, str) and "_" in value and value.isidentifier()
    return not is_placeholder and is_new_text(value, read)


def _is_new_prose(value: Any, read: Mapping[Any, Any]) -> bool:
    """Dates, addresses and names are long too, but have few plain words."""
    if not isinstance(value, str) or value.startswith(("{", "[")) or _is_shorter(value, _PROSE):
        return False
    words = value.split(maxsplit=20)[:20]
    plain = [word for word in words if word[0].isalpha() and not word[0].isupper()]
    return 2 * len(plain) >= len(words) and is_new_text(value, read)


def _could_be_audio(name: Any) -> bool:
    return name in CLIP_COLUMNS or name in MODEL_INPUTS or "audio" in words_of(name)


def _is_audio(value: Any, read: Mapping[Any, Any]) -> bool:
    return looks_like_audio(value)


def _is_a_bad_example(value: Any, read: Mapping[Any, Any]) -> bool:
    return value is False and "completion" in read


def _are_token_labels(value: Any, read: Mapping[Any, Any]) -> bool:
    return isinstance(labels := as_list(value), list) and IGNORE in labels[:1] + labels[-1:]


def _is_shorter(value: Any, words: int) -> bool:
    if not isinstance(value, str):
        return False
    # Chinese, Japanese and Thai put no spaces between words.
    is_unspaced = len(value) >= 3 * words and not any(map(str.isascii, value[: 3 * words]))
    return len(value.split(maxsplit=words)) < words and not is_unspaced


def beside_named(names: Sequence[str]) -> tuple[Concern, ...]:
    """A user who names one text passes over the others on purpose, unless it is only a part."""
    if len(names) == 1 and not _is_instruction(names[0]):
        return (_INSTRUCTION,)
    return _INSTRUCTION, Concern(_THIRD_PARTS.__contains__, _is_new_words, _JOIN_OR_IGNORE)


_INSTRUCTION = Concern(
    _is_instruction, _is_new_phrase, "put it into the row's text, or into its messages"
)
BESIDE_FOUND_TEXT = (
    _INSTRUCTION,
    Concern(_is_part_of_input, _is_new_words, _JOIN),
    Concern(_could_be_input, _is_new_prose, _JOIN),
)
ANSWER_BESIDE_TEXT = Concern(
    _ANSWERS.__contains__, is_new_text, 'name it second, as in text_column=("text", "answer")'
)
BESIDE_WHAT_IS_LEARNT = (
    Concern(
        ("label",).__contains__, _is_a_bad_example, "filter out the rows that are marked as bad"
    ),
    Concern(("labels",).__contains__, _are_token_labels, 'pass the "input_ids" that they are for'),
)
BESIDE_PROMPTS = (
    Concern(_FOR_THE_TEMPLATE.__contains__, holds_anything, "render it into the text yourself"),
    Concern(_MEDIA.__contains__, holds_anything, "use the model's processor; this task reads text"),
)
BESIDE_IDS = (
    Concern(_FOR_THE_MODEL.__contains__, holds_anything, "pass the model, or name it in keep="),
    Concern(
        ("labels", *_OF_OTHER_TASKS).__contains__,
        holds_anything,
        "use the collator that these rows were prepared for, or work it into their labels",
    ),
)
AUDIO_BESIDE_TEXT = Concern(
    _could_be_audio,
    _is_audio,
    "this task reads text: use one for audio, or name the text with text_column= to train on it",
)
AUDIO_FOR_THE_MODEL = Concern(
    _could_be_audio,
    _is_audio,
    "use AudioChatCollator; to train on text alone, remove the column",
    "audio-lost",
)
