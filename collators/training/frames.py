"""Keeps the frames of padding out of what a CTC model seems to have heard."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from collators.audio.frames import Geometry, input_lengths, mask_in
from collators.conventions import IGNORE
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
