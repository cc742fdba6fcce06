"""What a finished batch amounts to: how many targets its loss averages, and how much is padding."""

from __future__ import annotations

from typing import Any

from collators.padding.arrays import has_axes, is_tensor
from collators.protocols import base_model, setting
from collators.text.rules import IGNORE


def is_summed(model: Any) -> bool:
    return _is_ctc(model) and setting(model.config, "ctc_loss_reduction") == "sum"


def targets_in(batch: Any, model: Any) -> int:
    """What the model's loss is a mean over: labels that count, or else rows."""
    labels = batch.get("labels")
    if not is_tensor(labels) or labels.is_floating_point() or _is_ctc(model):
        return next((len(value) for value in batch.values() if has_axes(value)), 1)
    generates = getattr(model, "can_generate", bool)()
    if generates and labels.ndim > 1 and not setting(model.config, "is_encoder_decoder"):
        labels = batch.get("shift_labels", labels[..., 1:])
    return int((labels != IGNORE).sum())


def real_cells(batch: Any) -> tuple[int, int]:
    """The input positions that are not padding, and all of them. (0, 0) if it cannot be told."""
    if is_tensor(mask := batch.get("attention_mask")) and mask.ndim <= 3:
        real = mask != 0
    elif is_tensor(samples := batch.get("input_values")) and samples.ndim == 2:
        real = samples != 0
    elif is_tensor(features := batch.get("input_features", samples)) and features.ndim == 3:
        # Padding is the same in every bin. The longer axis is time.
        bins = 1 if features.shape[1] < features.shape[2] else 2
        real = features.amax(bins) != features.amin(bins)
    else:
        cells = batch["input_ids"].numel() if "position_ids" in batch else 0
        return cells, cells
    return int(real.sum()), real.numel()


def _is_ctc(model: Any) -> bool:
    inner = base_model(model)
    return any(kind.__name__.endswith("ForCTC") for kind in type(inner).__mro__)
