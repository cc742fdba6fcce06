"""What a finished batch amounts to: how many targets its loss averages, and how much is padding."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from collators.conventions import IGNORE
from collators.detection import likely_task
from collators.padding.arrays import has_axes, is_tensor
from collators.protocols import averages_rows, setting

_BY_FRAME = ("frame-classification", "text-to-speech")


class Step(NamedTuple):
    """One step of the optimiser.

    Attributes:
        batches: How many this rank has.
        targets, own: What the loss averages over, on all ranks and on this one.
        stand_ins: This rank's batches that only take the place of ones without a good row.
        has_stand_ins: Whether any rank has such a batch.
    """

    batches: int
    targets: int
    own: int
    stand_ins: list[Mapping[str, Any]]
    has_stand_ins: bool

    def is_stand_in(self, inputs: Any) -> bool:
        # By its tensors, since a batch's dict is copied on its way to the model.
        return any(
            is_tensor(value) and inputs.get(key) is value
            for batch in self.stand_ins
            for key, value in batch.items()
        )


def is_summed(model: Any) -> bool:
    task = likely_task(model=model)
    if task == "ctc":
        return bool(setting(model.config, "ctc_loss_reduction") == "sum")
    return task == "speech-pretraining"


def targets_in(batch: Any, model: Any, is_shifted: bool = False) -> int:
    """What the model's loss is a mean over: labels that count, or else rows."""
    if not hasattr(batch, "keys"):
        return 1
    labels, task = batch.get("labels"), likely_task(model=model)
    if is_tensor(labels) and labels.ndim == 3 and task in _BY_FRAME:
        return int((labels[..., 0] != IGNORE).sum())
    by_row = task == "ctc" or (task == "transducer" and averages_rows(model.config))
    if not is_tensor(labels) or labels.is_floating_point() or by_row:
        return next((len(value) for value in batch.values() if has_axes(value)), 1)
    if task == "transducer":
        return int((labels != model.config.blank_token_id).sum())
    if task == "causal-lm" and labels.ndim > 1 and not is_shifted:
        labels = batch.get("shift_labels", labels[..., 1:])
    return int((labels != IGNORE).sum())


def real_cells(batch: Any) -> tuple[int, int]:
    """The input positions that are not padding, and all of them. (0, 0) if it cannot be told."""
    if not hasattr(batch, "keys"):
        return 0, 0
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
