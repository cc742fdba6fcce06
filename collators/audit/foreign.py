"""Why someone else's collator fails: our rules for its task, and then trial and error."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from collators.diagnostics.catalogue import likely_causes
from collators.diagnostics.errors import CollationError
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, describe_error
from collators.engine.collator import Collator, examine
from collators.engine.draft import Draft
from collators.padding.arrays import has_axes
from collators.padding.columns import commonest, read_column
from collators.protocols import extractor_of, tokenizer_of
from collators.tasks.audio_classification import AudioClassificationCollator
from collators.tasks.causal_lm import CausalLMCollator
from collators.tasks.classification import ClassificationCollator
from collators.tasks.ctc import CTCCollator
from collators.tasks.masked_lm import MaskedLMCollator
from collators.tasks.multiple_choice import MultipleChoiceCollator
from collators.tasks.seq2seq import Seq2SeqCollator
from collators.tasks.speech_seq2seq import SpeechSeq2SeqCollator
from collators.tasks.token_classification import TokenClassificationCollator

_BY_NAME: dict[str, Callable[..., Collator]] = {
    "TokenClassification": TokenClassificationCollator,
    "MultipleChoice": MultipleChoiceCollator,
    "Seq2Seq": Seq2SeqCollator,
    "LanguageModeling": CausalLMCollator,
}
_INPUTS = ("input_ids", "input_values", "input_features")
_STRAY = "remove the column, or use one of our collators, which pass on only what the model takes"
_WRAPPED = "remove the outer axis, as in encoded[0], or use one of our collators, which do"


def processor_in(collator: Any) -> Any:
    """The processor, tokenizer or extractor that a collator holds."""
    held = [
        getattr(collator, name, None) for name in ("processor", "tokenizer", "feature_extractor")
    ]
    return next(
        (p for p in held if tokenizer_of(p) is not None or extractor_of(p) is not None), None
    )


def shielded(rows: Any) -> Any:
    """Rows that a collator may take keys out of, as several stock ones do."""
    return [dict(row) if type(row) is dict else row for row in rows] if type(rows) is list else rows


def examine_foreign(
    collator: Any, rows: list[Any], processor: Any = None, config: Any = None
) -> Draft:
    """What our rules find in the rows, and why the collator fails on them, if it does."""
    processor = processor_in(collator) if processor is None else processor
    draft = examine(_counterpart(collator, rows, processor, config), rows)
    findings = draft.findings
    if (error := _failure(collator, rows)) is None:
        # It reads the rows its own way, so what ours cannot find is no fault.
        is_lost = any(d.code.endswith("-column") for d in draft.diagnostics())
        return Draft(rows) if is_lost else draft
    sound = [index for index in range(len(rows)) if index not in findings.refused]
    if sound and findings.has_errors:
        error = _failure(collator, [rows[index] for index in sound])
    if sound and error is not None:
        found = Findings()
        _by_trial(collator, [rows[index] for index in sound], error, found)
        findings.adopt(found, sound)
    return draft


def _counterpart(collator: Any, rows: list[Any], processor: Any, config: Any) -> Collator:
    """Our collator for the same task, with the same fixed width."""
    options: dict[str, Any] = {}
    if getattr(collator, "padding", None) == "max_length" and getattr(collator, "max_length", None):
        options["max_length"] = collator.max_length
    kind: Callable[..., Collator] | None = None
    if extractor_of(processor) is not None:
        tokenizer = tokenizer_of(processor)
        kind = CTCCollator if "CTC" in type(tokenizer).__name__ else SpeechSeq2SeqCollator
        kind = AudioClassificationCollator if tokenizer is None else kind
    elif tokenizer_of(processor) is not None:
        names = " ".join(each.__name__ for each in type(collator).__mro__)
        kind = next((ours for name, ours in _BY_NAME.items() if name in names), None)
        kind = MaskedLMCollator if getattr(collator, "mlm", False) else kind or _by_labels(rows)
        config = config or getattr(getattr(collator, "model", None), "config", None)
    if kind is not None:
        with suppress(CollationError):
            return kind(processor, config, **options)
    return Collator(**options)


def _by_labels(rows: list[Any]) -> Callable[..., Collator] | None:
    """None where labels are sequences of unknown meaning."""
    labels = [row.get("labels", row.get("label")) for row in rows if isinstance(row, Mapping)]
    sizes = [len(each) for each in labels if isinstance(each, list) or has_axes(each)]
    return None if 2 * len(sizes) > len(labels) else ClassificationCollator


def _failure(collator: Any, rows: list[Any]) -> Exception | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            collator(shielded(rows))
    except Exception as error:
        return error
    return None


def _by_trial(collator: Any, rows: list[Any], error: Exception, findings: Findings) -> None:
    """The rows are sound by our rules, so find what it is that this collator cannot take."""
    if any(entry.code == "no-pad-token" for entry in likely_causes(str(error))):
        findings.add("no-pad-token", None, None, describe_error(error))
        return
    for name, values in _culprit_columns(collator, rows).items():
        _explain_column(name, values, findings)
    if findings.has_errors:
        return
    alone = {index: _failure(collator, [row]) for index, row in enumerate(rows)}
    for index, each in alone.items():
        if each is not None:
            findings.add("step-failed", None, index, describe_error(each), _fix_for(each))
    if not findings.has_errors:
        findings.add("step-failed", None, None, describe_error(error), _fix_for(error))


def _culprit_columns(collator: Any, rows: list[Any]) -> dict[str | None, list[Any]]:
    """The columns that the collator fails on when all the others are made harmless."""
    if all(isinstance(row, tuple) for row in rows) and len(set(map(len, rows))) == 1:
        return {str(at): list(values) for at, values in enumerate(zip(*rows, strict=True))}
    if not all(isinstance(row, Mapping) for row in rows):
        return {None: rows}
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if not keys:
        return {}
    main = next((key for key in _INPUTS if key in keys), keys[0])
    columns = {str(key): [row.get(key) for row in rows] for key in keys}

    def fails_with(kept: set[Any]) -> bool:
        return bool(_failure(collator, [{k: row[k] for k in kept if k in row} for row in rows]))

    # Many collators need their labels, so those stay unless they are the cause.
    labels = {key for key in ("labels", "label") if key in keys}
    for base in ({main}, {main, *labels}):
        if not fails_with(base):
            return {str(key): columns[str(key)] for key in keys if fails_with(base | {key})}
    return (
        dict(columns.items())
        if _failure(collator, rows[:1]) is None
        else {main: columns[str(main)]}
    )


def _explain_column(name: str | None, values: list[Any], findings: Findings) -> None:
    found = Findings()
    column = read_column(name, values, found, finite=False, holes=True)
    if found.has_errors:
        is_text = all(isinstance(value, str) for value in values)
        for row in found.refused if is_text else ():
            findings.add("not-a-number", name, row, f"found {brief(values[row])}", _STRAY)
        findings.adopt(found, range(len(values)))
        return
    shapes = [tuple(row.shape) for row in column.rows]
    usual = commonest(shapes)
    if column.rank > 1 and all(shape[0] == 1 for shape in shapes):
        for row, shape in enumerate(shapes):
            findings.add("wrong-rank", name, row, f"found shape {shape}", _WRAPPED)
    elif len(set(shapes)) > 1:
        # Without a clear majority no row is the odd one.
        is_odd = np.array(
            [shape != usual or 2 * shapes.count(usual) <= len(shapes) for shape in shapes]
        )
        column.flag(findings, "ragged-unpadded", is_odd, lambda row: f"its shape is {shapes[row]}")


def _fix_for(error: Exception) -> str:
    codes = [entry.code for entry in likely_causes(describe_error(error))]
    hint = f"; `collators explain` knows this error as {' or '.join(codes[:4])}" if codes else ""
    return f"our rules accept these rows, so mend the collator or use one of ours{hint}"
