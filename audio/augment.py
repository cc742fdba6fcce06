"""Augmentations. Each sees one unpadded clip and a seeded generator, and returns a new array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from collators.audio.samples import resample
from collators.diagnostics.errors import check_count, refusal
from collators.padding.arrays import Array, on_host


@dataclass(frozen=True)
class Speed:
    """Play each clip faster or slower, by a factor drawn from `factors`. The pitch changes too.

    A new speed gives a clip a new length. If the collator would then cut or refuse the clip, it
    takes the speed nearest to 1 instead.
    """

    factors: Sequence[float] = (0.9, 1.0, 1.1)

    def __post_init__(self) -> None:
        if not self.factors or not all(0.1 <= factor <= 10 for factor in self.factors):
            raise refusal("bad-option", f"factors is {self.factors}; each must be from 0.1 to 10")

    def __call__(self, samples: Array, rng: np.random.Generator) -> Array:
        return _played_at(float(rng.choice(self.factors)), samples)

    @property
    def mildest(self) -> Callable[[Array], Array] | None:
        factor = float(np.clip(1, min(self.factors), max(self.factors)))
        return None if factor == 1 else partial(_played_at, factor)


def _played_at(factor: float, samples: Array) -> Array:
    # soxr, since torchaudio's resampler aliases at -17 dB.
    return resample(on_host(samples), factor, 1.0)


@dataclass(frozen=True)
class Gain:
    """Change the volume by a number of decibels drawn from `decibels`."""

    decibels: tuple[float, float] = (-6.0, 6.0)

    def __call__(self, samples: Array, rng: np.random.Generator) -> Array:
        return on_host(samples) * np.float32(10 ** (rng.uniform(*self.decibels) / 20))


@dataclass(frozen=True)
class Noise:
    """Add white noise at a signal-to-noise ratio, in decibels, drawn from `snr`."""

    snr: tuple[float, float] = (10.0, 30.0)

    def __call__(self, samples: Array, rng: np.random.Generator) -> Array:
        samples = on_host(samples)
        level = np.sqrt(np.mean(np.square(samples))) / 10 ** (rng.uniform(*self.snr) / 20)
        noise = rng.standard_normal(samples.shape, np.float32)
        return np.asarray(samples + np.float32(level) * noise)


@dataclass(frozen=True)
class SpecAugment:
    """Hide random frequency bands and time spans of a clip's features, by writing their mean there.

    The features have the shape (frames, bins).

    Args:
        frequency_masks: How many bands to hide.
        frequency_width: The widest band, in bins.
        time_masks: How many spans to hide.
        time_share: The longest span, as a share of the clip's own frames.
    """

    frequency_masks: int = 2
    frequency_width: int = 27
    time_masks: int = 2
    time_share: float = 0.05

    def __post_init__(self) -> None:
        for name in ("frequency_masks", "frequency_width", "time_masks"):
            check_count(name, getattr(self, name), least=0)
        if not 0 <= self.time_share <= 1:
            raise refusal("bad-option", f"time_share is {self.time_share}; it takes 0 to 1")

    def __call__(self, features: Array, rng: np.random.Generator) -> Array:
        masked = on_host(features).copy()
        if masked.ndim != 2:
            raise refusal("wrong-rank", f"SpecAugment takes frames by bins, not {masked.shape}")
        mean = masked.mean()
        spans = (masked, self.time_masks, int(self.time_share * len(masked)))
        bands = (masked.T, self.frequency_masks, self.frequency_width)
        for view, masks, widest in (spans, bands):
            for width in rng.integers(0, min(widest, len(view)) + 1, masks):
                start = rng.integers(0, len(view) - width + 1)
                view[start : start + width] = mean
        return masked


def real_frames(features: Array, time: int | None) -> Array:
    """A view of one padded clip's frames that are not padding, with time as the first axis."""
    if time is None:
        time = int(np.argmax(features.shape))
    frames = np.moveaxis(features, time, 0)
    # Padding is the same in every bin, whatever its value; real frames never are.
    real = np.flatnonzero(np.ptp(frames, axis=1))
    return frames[real[0] : real[-1] + 1] if len(real) else frames[:0]
