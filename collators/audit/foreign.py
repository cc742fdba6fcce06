"""Why someone else's collator fails: our rules for its task, and then trial and error."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from collators.audit.trial import failure, find_by_trial
from collators.diagnostics.errors import CollationError
from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator, examine
from collators.engine.draft import Draft
from collators.padding.arrays import has_axes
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


def processor_in(collator: Any) -> Any:
    """The processor, tokenizer or extractor that a collator holds."""
    held = [
        getattr(collator, name, None) for name in ("processor", "tokenizer", "feature_extractor")
    ]
    return next(
        (p for p in held if tokenizer_of(p) is not None or extractor_of(p) is not None), None
    )


def examine_foreign(
    collator: Any, rows: list[Any], processor: Any = None, config: Any = None
) -> Draft:
    """What our rules find in the rows, and why the collator fails on them, if it does."""
    processor = processor_in(collator) if processor is None else processor
    draft = examine(_counterpart(collator, rows, processor, config), rows)
    findings = draft.findings
    if (error := failure(collator, rows)) is None:
        # It reads the rows its own way, so what ours cannot find is no fault.
        is_lost = any(d.code.endswith("-column") for d in draft.diagnostics())
        return Draft(rows) if is_lost else draft
    sound = [index for index in range(len(rows)) if index not in findings.refused]
    if sound and findings.has_errors:
        error = failure(collator, [rows[index] for index in sound])
    if sound and error is not None:
        found = Findings()
        find_by_trial(collator, [rows[index] for index in sound], error, found)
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
