"""The one answer to "what task is this?", for a model, a collator, some rows or a batch."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from collators.conventions import IGNORE, TASK_TABLES
from collators.diagnostics.findings import Findings
from collators.padding.columns import majority, read_column
from collators.padding.ragged import Ragged
from collators.protocols import (
    Config,
    architectures_of,
    classes_in,
    config_of,
    extractor_of,
    hears_prompts,
    is_type_in,
    setting,
    tokenizer_of,
    writes_audio_prompts,
)

# What the name of a collator, or of a model that no table has, says. The first match counts.
_IN_NAMES = {
    "Transducer": "transducer",
    "FrameClassification": "frame-classification",
    "TextToSpeech": "text-to-speech",
    "SpeechPretraining": "speech-pretraining",
    "AudioTextPair": "audio-text-pairs",
    "CTC": "ctc",
    "SpeechSeq2Seq": "speech-seq2seq",
    "TokenClassification": "token-classification",
    "MultipleChoice": "multiple-choice",
    "Seq2Seq": "seq2seq",
    "MaskedLM": "masked-lm",
    "CausalLM": "causal-lm",
    "LMHeadModel": "causal-lm",
    "LanguageModeling": "causal-lm",
}
_USUAL_AUDIO_TASKS = ("ctc", "speech-seq2seq", "audio-classification")
# These are never guessed: the model or the batch must have something of their own.
_RARER_AUDIO_TASKS = (
    *("transducer", "text-to-speech", "audio-text-pairs"),
    *("speech-pretraining", "frame-classification"),
)
AUDIO_TASKS = (*_USUAL_AUDIO_TASKS, *_RARER_AUDIO_TASKS)
_TEXT_TASKS = tuple(task for task in TASK_TABLES if task not in AUDIO_TASKS)
# A checkpoint for one of these is more often given a new head than trained on as it is.
_OFTEN_REPLACED = ("speech-pretraining", "frame-classification")
_MOST_TAGS = 256  # Labels that stay below this are more likely tags than token ids.
_ROWS_READ = 64

Clue = Sequence[str]  # The tasks that one piece of evidence allows.


def stated_task(model: Any = None, config: Config | None = None) -> str | None:
    """The task that transformers lists for the model's class, or else for its config's."""
    return next(filter(None, map(_listed_task, architectures_of(model, config))), None)


def is_for_audio_chat(model: Any, config: Config | None) -> bool:
    """transformers lists a model that hears its prompt under any of these tasks, or under none."""
    listed = (None, "seq2seq", "speech-seq2seq", "causal-lm")
    return hears_prompts(config) and stated_task(model, config) in listed


def likely_task(
    *,
    model: Any = None,
    config: Config | None = None,
    processor: Any = None,
    collator: Any = None,
    rows: Sequence[Any] = (),
) -> str | None:
    """The task that the evidence points to, or None if it leaves several.

    Clues are taken from the surest to the weakest. Each narrows the choice, unless it
    contradicts those before it.

    The answer is a key of `TASK_TABLES`, and names the labels and the loss. So a model for audio
    chat is "causal-lm" here. Whoever chooses a collator asks `is_audio_chat` too.
    """
    possible: Clue = tuple(TASK_TABLES)
    for clue in _clues(model, config, processor, collator, rows):
        possible = [task for task in possible if task in clue] or possible
        if len(possible) == 1:
            return possible[0]
    return None


def is_audio_chat(task: str | None, processor: Any) -> bool:
    """To the rules, a model that hears its prompt is a causal one. Its processor sets it apart."""
    return task == "causal-lm" and writes_audio_prompts(processor)


def _clues(
    model: Any, config: Config | None, processor: Any, collator: Any, rows: Sequence[Any]
) -> Iterator[Clue]:
    if _hears_prompts(model, config, processor):
        yield ["causal-lm"]
    tokenizer = tokenizer_of(processor)
    mappings = [row for row in rows[:_ROWS_READ] if isinstance(row, Mapping)]
    ids = _column(mappings, "input_ids")
    labels = _column(mappings, "labels") or _column(mappings, "label")
    has_features = any("input_values" in row or "input_features" in row for row in mappings)
    is_audio = ids is None and (has_features or extractor_of(processor) is not None)
    by_collator = _named_in(kind.__name__ for kind in type(collator).__mro__)
    yield _rarer_model_clue(model, config)
    if extractor_of(processor) is not None:
        yield [task for task in by_collator if task in _RARER_AUDIO_TASKS]
    if mappings:
        yield _rarer_batch_clue(mappings, ids, labels, has_features)
    if mappings or processor is not None:
        yield _USUAL_AUDIO_TASKS if is_audio else _TEXT_TASKS
    if getattr(collator, "mlm", False):
        yield ["masked-lm"]
    yield by_collator
    if model is not None:
        yield _architecture_clue(model, None)
        if getattr(model, "can_generate", bool)():
            yield _decoder_clue(config or getattr(model, "config", None))
    if is_audio:
        yield from _audio_clues(labels, tokenizer, config)
    elif mappings:
        yield from _text_clues(mappings, ids, labels, tokenizer, config)


def _hears_prompts(model: Any, config: Config | None, processor: Any) -> bool:
    config = config or config_of(model)
    return writes_audio_prompts(processor) if config is None else is_for_audio_chat(model, config)


def _rarer_model_clue(model: Any, config: Config | None) -> Clue:
    stated = stated_task(model, config)
    if stated in _RARER_AUDIO_TASKS and (model is not None or stated not in _OFTEN_REPLACED):
        return [stated]
    if model is None and config is not None and is_type_in(config, *TASK_TABLES["transducer"]):
        return ["transducer"]
    return []


def _rarer_batch_clue(
    rows: list[Mapping[str, Any]], ids: Ragged | None, labels: Ragged | None, has_features: bool
) -> Clue:
    are_vectors = labels is not None and labels.rank == 2 and labels.longest > 1
    if not has_features:
        are_frames = labels is not None and are_vectors and "float" in str(labels.dtype)
        is_spoken = are_frames and ("speaker_embeddings" in rows[0] or _is_longer(labels, ids))
        return ["text-to-speech"] if ids is not None and is_spoken else []
    if ids is not None:
        return ["audio-text-pairs"] if "is_longer" in rows[0] else []
    if "sampled_negative_indices" in rows[0]:
        return ["speech-pretraining"]
    if are_vectors:
        return ["frame-classification"]
    # A decoder's inputs are as long as its labels. A transducer's have the blank before them.
    inputs = _column(rows, "decoder_input_ids")
    if inputs is not None and labels is not None and (inputs.lengths == labels.lengths + 1).all():
        return ["transducer"]
    return []


def _is_longer(column: Ragged | None, other: Ragged | None) -> bool:
    return column is not None and other is not None and column.longest > other.longest


def _audio_clues(labels: Ragged | None, tokenizer: Any, config: Config | None) -> Iterator[Clue]:
    if labels is not None:
        are_classes = not _are_sequences(labels) or (tokenizer is None and _are_multi_hot(labels))
        yield ["audio-classification"] if are_classes else ["ctc", "speech-seq2seq"]
    elif tokenizer is None:
        yield ["audio-classification"]
    if setting(config, "is_encoder_decoder"):
        yield ["speech-seq2seq"]
    if setting(config, "ctc_loss_reduction") or "CTC" in type(tokenizer).__name__:
        yield ["ctc"]
    if tokenizer is not None:
        yield ["speech-seq2seq"]


def _text_clues(
    rows: list[Mapping[str, Any]],
    ids: Ragged | None,
    labels: Ragged | None,
    tokenizer: Any,
    config: Config | None,
) -> Iterator[Clue]:
    if ids is not None and ids.rank == 2 and ids.longest > 1:
        yield ["multiple-choice"]
    if "start_positions" in rows[0]:
        yield ["question-answering"]
    if labels is None:
        yield ["classification", "causal-lm", "seq2seq"]
        yield _architecture_clue(None, config)
        if config is not None and getattr(tokenizer, "cls_token_id", None) is None:
            yield _decoder_clue(config)
        yield ["classification"]
    elif not _are_sequences(labels):
        yield ["classification"]
    else:
        if "decoder_input_ids" in rows[0]:
            yield ["seq2seq"]
        yield from _sequence_clues(ids, labels, tokenizer, config)


def _sequence_clues(
    ids: Ragged | None, labels: Ragged, tokenizer: Any, config: Config | None
) -> Iterator[Clue]:
    """For labels that are sequences of integers."""
    has_each_token = ids is not None and ids.rank == 1 and ids.sizes(0) == labels.sizes(0)
    if setting(config, "is_encoder_decoder"):
        if ids is not None and has_each_token and _are_tags(ids, labels, config):
            yield ["token-classification"]
        yield ["classification" if _are_multi_hot(labels) else "seq2seq"]
    if ids is not None and has_each_token:
        if config is None and _are_own_text(ids, labels, tokenizer):
            yield ["seq2seq"]
        yield _aligned_clue(ids, labels, tokenizer)
    # A checkpoint's architecture is only a weak clue: the model may have been given a new head.
    yield [task for task in _architecture_clue(None, config) if task != "masked-lm"]
    if _are_multi_hot(labels):
        yield ["classification"]
    elif config is None and tokenizer is not None and ids is not None:
        is_encoder = tokenizer.cls_token_id is not None and tokenizer.eos_token_id is None
        if not (is_encoder and labels.flat.max(initial=0) < _MOST_TAGS):
            yield ["seq2seq"]


def _aligned_clue(ids: Ragged, labels: Ragged, tokenizer: Any) -> Clue:
    """For a label at each position of the input."""
    mask = getattr(tokenizer, "mask_token_id", None)
    counted = (labels.flat >= 0) & (ids.flat != getattr(tokenizer, "pad_token_id", None))
    if (ids.flat[counted] == mask).any():
        return ["masked-lm"]
    if not _repeat_the_ids(ids, labels, counted):
        return ["token-classification" if labels.flat.max(initial=0) < _MOST_TAGS else "masked-lm"]
    are_scattered = not (counted[1:] & counted[:-1]).any()
    could_be_masked = tokenizer is None or mask is not None
    return ["masked-lm" if are_scattered and could_be_masked else "causal-lm"]


def _are_tags(ids: Ragged, labels: Ragged, config: Config | None) -> bool:
    """For an encoder-decoder: whether labels are small, and pass over the input's end token."""
    at_the_end = labels.flat[ids.flat == setting(config, "eos_token_id")]
    return labels.flat.max(initial=0) < _MOST_TAGS and len(at_the_end) > 0 and max(at_the_end) < 0


def _repeat_the_ids(ids: Ragged, labels: Ragged, counted: Any) -> bool:
    """Whether most labels equal the id at their position, or at the next."""
    agreeing = [(labels.flat == each)[counted].sum() for each in (ids.flat, np.roll(ids.flat, -1))]
    return bool(2 * max(agreeing) >= counted.sum())


def _are_own_text(ids: Ragged, labels: Ragged, tokenizer: Any) -> bool:
    """Whether labels are a decoder's, and as long as the input only by chance."""
    counted = labels.flat != IGNORE
    has_targets = labels.count(counted) > 0
    if (labels.at(0) == IGNORE)[has_targets].any() or (labels.flat == ids.flat)[counted].all():
        return False
    closing = tokenizer("a")["input_ids"][-1] if tokenizer is not None else None
    is_special = closing in getattr(tokenizer, "all_special_ids", ())
    if is_special and labels.count(labels.flat == closing)[has_targets].all():
        return True
    return not _repeat_the_ids(ids, labels, counted) and labels.flat.max(initial=0) >= _MOST_TAGS


def _decoder_clue(config: Config | None) -> Clue:
    return ["seq2seq", "speech-seq2seq"] if setting(config, "is_encoder_decoder") else ["causal-lm"]


def _are_sequences(labels: Ragged) -> bool:
    is_integer = getattr(labels.dtype, "kind", "f") in "iu"
    return labels.rank == 1 and is_integer and labels.longest > 1


def _are_multi_hot(labels: Ragged) -> bool:
    return labels.shortest == labels.longest and bool(np.isin(labels.flat, (0, 1)).all())


def _column(rows: list[Mapping[str, Any]], key: str) -> Ragged | None:
    """The numbers in a column, if most rows have it. Class names read as single numbers."""
    values = [row.get(key) for row in rows]
    if not majority(value is not None for value in values):
        return None
    values = [0 if isinstance(value, str) else value for value in values]
    return read_column(key, values, Findings(), finite=False)


def _architecture_clue(model: Any, config: Config | None) -> Clue:
    if stated := stated_task(model, config):
        return [stated]
    return _named_in(architectures_of(model, config))


def _named_in(names: Iterable[str]) -> Clue:
    joined = " ".join(names)
    return [task for word, task in _IN_NAMES.items() if word in joined][:1]


@cache
def _listed_task(architecture: str) -> str | None:
    for task, tables in TASK_TABLES.items():
        if any(_is_in(table, architecture) for table in tables) and _does(task, architecture):
            return task
    return None


def _is_in(table: str, architecture: str) -> bool:
    listed = classes_in(table).values()
    return any(architecture in ((names,) if isinstance(names, str) else names) for names in listed)


def _does(task: str, architecture: str) -> bool:
    """Two of the tables hold models of every kind. There, what a class takes tells its task."""
    if task not in ("speech-pretraining", "audio-text-pairs"):
        return True
    import transformers

    try:
        kind = getattr(transformers, architecture)
        takes = set(inspect.signature(kind.forward).parameters)
    except (AttributeError, ImportError):  # It needs a package that is not installed.
        return False
    hears = not takes.isdisjoint(("input_values", "input_features"))
    if task == "speech-pretraining":
        return hears and "input_ids" not in takes
    return hears and {"input_ids", "return_loss"} <= takes and not kind.can_generate()
