"""How many frames a model makes of its input, read from its config."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from collators.padding.arrays import Array, on_host
from collators.protocols import Config, audio_config_of, setting


class Convolution(NamedTuple):
    kernel: int
    stride: int
    padding: int = 0


@dataclass(frozen=True)
class Geometry:
    """The layers that shorten the time axis.

    Attributes:
        encoder: The layers before SpecAugment's masking.
        adapter: The layers after it.
        least_frames: The fewest frames that a batch needs between the two.
        multiple: The model runs only on widths that are a multiple of this.
    """

    encoder: tuple[Convolution, ...] = ()
    adapter: tuple[Convolution, ...] = ()
    least_frames: int = 1
    multiple: int = 1

    @classmethod
    def of(cls, config: Config | None) -> Geometry:
        config = setting(config, "encoder", config)
        masks_time = setting(config, "apply_spec_augment", True) and setting(
            config, "mask_time_prob"
        )
        span = setting(config, "mask_time_length", 1) if masks_time else 1
        layers = setting(config, "num_adapter_layers", 0) if setting(config, "add_adapter") else 0
        adapter = (Convolution(1, setting(config, "adapter_stride", 1)),) * layers
        return cls(
            _encoder_layers(config), adapter, max(span, setting(config, "squeeze_factor", 1))
        )

    def frames(self, lengths: Array | int) -> Array:
        return _through(self.encoder + self.adapter, lengths)

    def encoder_frames(self, lengths: Array | int) -> Array:
        return _through(self.encoder, lengths)

    def centres(self, frames: int) -> Array:
        """The input position in the middle of what each of these frames is made from."""
        reach = self.shortest_input(1)
        return np.asarray(np.arange(frames) * self.stride + reach / 2)

    @property
    def stride(self) -> int:
        return math.prod(layer.stride for layer in self.encoder + self.adapter)

    def shortest_input(self, frames: int) -> int:
        """The fewest input positions that give this many frames."""
        return bisect_left(range(2**31), frames, key=lambda n: int(self.encoder_frames(n)))


def mask_in(batch: Mapping[str, Any], key: str = "attention_mask") -> Any:
    """The mask over a batch's audio, or None. OmniASR's has another name."""
    return batch.get(key, batch.get("padding_mask"))


def input_lengths(inputs: Any, mask: Any, pad_value: float = 0) -> Array:
    """Each row's length in a batch that is padded on the right, with time as its second axis."""
    if mask is not None:
        return np.asarray((on_host(mask) != 0).sum(axis=1))
    values = on_host(inputs)
    is_sound = (values != pad_value).reshape(*values.shape[:2], -1).any(axis=2)
    padding = is_sound[:, ::-1].argmax(axis=1)
    return np.asarray(values.shape[1] - padding)


def _through(layers: tuple[Convolution, ...], lengths: Array | int) -> Array:
    frames = np.asarray(lengths)
    for kernel, stride, padding in layers:
        frames = (frames + (2 * padding - kernel + stride)) // stride
    return np.asarray(np.maximum(frames, 0))


def _encoder_layers(config: Config | None) -> tuple[Convolution, ...]:
    config = audio_config_of(config)
    if kernels := setting(config, "conv_kernel"):
        return tuple(map(Convolution, kernels, setting(config, "conv_stride")))
    if kernel := setting(config, "subsampling_conv_kernel_size"):
        stride = setting(config, "subsampling_conv_stride")
        if factor := setting(config, "subsampling_factor"):
            return (Convolution(kernel, stride, (kernel - 1) // 2),) * int(math.log2(factor))
        return (Convolution(kernel, stride),) * 2
    return (Convolution(2, 2),) * len(setting(config, "subsample_layers", ()))
