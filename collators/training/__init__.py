"""Around the collator in a training run: Trainer classes, metrics, a loss, and freezing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from collators.training.freezing import freeze, freeze_embeddings
from collators.training.loss import smoothed_cross_entropy
from collators.training.metrics import TextMetrics, WordErrorRate, bleu, rouge

if TYPE_CHECKING:
    from collators.training.trainer import BatchingMixin, Seq2SeqTrainer, Trainer

__all__ = [
    "BatchingMixin",
    "Seq2SeqTrainer",
    "TextMetrics",
    "Trainer",
    "WordErrorRate",
    "bleu",
    "freeze",
    "freeze_embeddings",
    "rouge",
    "smoothed_cross_entropy",
]


def __getattr__(name: str) -> Any:
    # transformers' Trainer takes seconds to import, and the metrics do without it.
    if name in ("BatchingMixin", "Seq2SeqTrainer", "Trainer"):
        from collators.training import trainer

        return getattr(trainer, name)
    raise AttributeError(f"module 'collators.training' has no attribute {name!r}")
