"""Keeps the frames of padding out of what a CTC model writes, and out of a frame head's loss."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from collators.audio.frames import Geometry, input_lengths, mask_in
from collators.conventions import IGNORE
from collators.detection import likely_task
from collators.protocols import Config, blank_of


def blank_padded_frames(logits: torch.Tensor, frames: Any, config: Config) -> torch.Tensor:
    """The logits, with a certain blank after each row's own frames. Any decoder drops those."""
    positions = torch.arange(logits.shape[1], device=logits.device)
    is_real = positions < torch.as_tensor(frames, device=logits.device)[:, None]
    blank = logits.new_full(logits.shape[2:], IGNORE)
    blank[blank_of(config, 0)] = 0
    return torch.where(is_real[..., None], logits, blank)


def without_padded_frames(outputs: Any, batch: Mapping[str, Any], config: Config) -> Any:
    """What Trainer predicted for a batch, of which the logits come first."""
    if isinstance(outputs, tuple):
        return (without_padded_frames(outputs[0], batch, config), *outputs[1:])
    inputs = batch.get("input_values", batch.get("input_features"))
    if inputs is None or not torch.is_tensor(outputs) or outputs.ndim != 3:
        return outputs
    geometry, mask = Geometry.of(config), mask_in(batch)
    width = (inputs if mask is None else mask).shape[1]
    if geometry.frames(width) != outputs.shape[1]:  # The config does not tell its frames.
        return outputs
    lengths = input_lengths(inputs, mask)
    return blank_padded_frames(outputs, geometry.frames(lengths), config)


def frame_loss(logits: torch.Tensor, labels: torch.Tensor, smoothing: float = 0) -> torch.Tensor:
    """A frame head's cross-entropy over one-hot labels, without the frames that hold -100."""
    labels = labels.to(logits.device).reshape(-1, logits.shape[-1])
    classes = labels.argmax(-1).masked_fill(labels[:, 0] == IGNORE, IGNORE)
    total = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), classes, reduction="sum", label_smoothing=smoothing
    )
    return total / (classes != IGNORE).sum().clamp(min=1)


def with_loss(outputs: Any, loss: torch.Tensor) -> Any:
    """A model's outputs without a loss, as they would be with this one."""
    if isinstance(outputs, tuple):
        return (loss, *outputs)
    return type(outputs)(loss=loss, **outputs)


def has_stock_frame_loss(model: Any) -> bool:
    is_stock = type(model).forward.__module__.startswith("transformers.")
    return is_stock and likely_task(model=model) == "frame-classification"
