"""Checked, fast batches from ragged audio and text, for PyTorch and Hugging Face."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collators.audit.batch import check_batch
    from collators.audit.report import Report
    from collators.audit.scan import diagnose
    from collators.audit.show import show
    from collators.audit.wrap import explained
    from collators.diagnostics import CollationError, CollationWarning, Diagnostic
    from collators.engine.collator import Collator
    from collators.engine.fields import Field
    from collators.padding import Padded, lengths_to_mask, mask_to_lengths, pad, trim, unpad
    from collators.padding.widths import Axis
    from collators.tasks.audio_classification import AudioClassificationCollator
    from collators.tasks.auto import AutoCollator
    from collators.tasks.causal_lm import CausalLMCollator
    from collators.tasks.classification import ClassificationCollator
    from collators.tasks.ctc import CTCCollator
    from collators.tasks.masked_lm import MaskedLMCollator, SpanCorruptionCollator
    from collators.tasks.multiple_choice import MultipleChoiceCollator
    from collators.tasks.preference import PreferenceCollator
    from collators.tasks.question_answering import QuestionAnsweringCollator
    from collators.tasks.seq2seq import Seq2SeqCollator
    from collators.tasks.speech_seq2seq import SpeechSeq2SeqCollator
    from collators.tasks.token_classification import TokenClassificationCollator

__version__ = "0.1.0"

__all__ = [
    "AudioClassificationCollator",
    "AutoCollator",
    "Axis",
    "CTCCollator",
    "CausalLMCollator",
    "ClassificationCollator",
    "CollationError",
    "CollationWarning",
    "Collator",
    "Diagnostic",
    "Field",
    "MaskedLMCollator",
    "MultipleChoiceCollator",
    "Padded",
    "PreferenceCollator",
    "QuestionAnsweringCollator",
    "Report",
    "Seq2SeqCollator",
    "SpanCorruptionCollator",
    "SpeechSeq2SeqCollator",
    "TokenClassificationCollator",
    "check_batch",
    "diagnose",
    "explained",
    "lengths_to_mask",
    "mask_to_lengths",
    "pad",
    "show",
    "trim",
    "unpad",
]

# Each name is imported when it is first used, so that `import collators` costs next to nothing.
_HOMES = {
    "audit.batch": ("check_batch",),
    "audit.report": ("Report",),
    "audit.scan": ("diagnose",),
    "audit.show": ("show",),
    "audit.wrap": ("explained",),
    "diagnostics": ("CollationError", "CollationWarning", "Diagnostic"),
    "engine.collator": ("Collator",),
    "engine.fields": ("Field",),
    "padding": ("Padded", "lengths_to_mask", "mask_to_lengths", "pad", "trim", "unpad"),
    "padding.widths": ("Axis",),
    "tasks.audio_classification": ("AudioClassificationCollator",),
    "tasks.auto": ("AutoCollator",),
    "tasks.causal_lm": ("CausalLMCollator",),
    "tasks.classification": ("ClassificationCollator",),
    "tasks.ctc": ("CTCCollator",),
    "tasks.masked_lm": ("MaskedLMCollator", "SpanCorruptionCollator"),
    "tasks.multiple_choice": ("MultipleChoiceCollator",),
    "tasks.preference": ("PreferenceCollator",),
    "tasks.question_answering": ("QuestionAnsweringCollator",),
    "tasks.seq2seq": ("Seq2SeqCollator",),
    "tasks.speech_seq2seq": ("SpeechSeq2SeqCollator",),
    "tasks.token_classification": ("TokenClassificationCollator",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"collators.{home}"), name)
            return value
    if name in ("audio", "compat", "data", "sampling", "text", "training"):
        return import_module(f"collators.{name}")
    raise AttributeError(f"module 'collators' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
