"""`Clips`: the audio of a batch, checked and not yet padded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from collators.audio.augment import real_frames
from collators.audio.frontends import CLIPS, Frontend
from collators.engine.parts import Part
from collators.engine.steps import Step
from collators.padding.arrays import Array, on_host
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis
from collators.processors.audio_shaping import Changes


@dataclass(eq=False, repr=False)
class Clips(Part):
    """One clip for each row, as the model's feature extractor gives it.

    Attributes:
        frames: How many frames the model makes of each clip. None if no config was given, or if
            the model always makes the same number.
    """

    columns: dict[str, Ragged]
    frontend: Frontend
    axis: Axis
    #: What each of the extractor's keys is called in the batch.
    keys: Mapping[str, str]
    #: These two are None where the rows hold features.
    samples: Ragged | None
    changes: Changes | None
    frames: Array | None = None
    #: Applied to each clip's features once they are in the batch.
    maskers: Sequence[Step] = ()
    #: The rows that lost enough audio to hold a word.
    cut: Sequence[int] = ()
    #: For reports: the samples that a refused row's headers promise.
    stated: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sampling_rate = self.frontend.rate

    @property
    def main(self) -> Ragged:
        return self.columns.get(CLIPS) or self.columns[self.frontend.main.key]

    @property
    def name(self) -> str | None:
        return self.main.name

    @property
    def positions(self) -> Array:
        """Each clip's size along the time axis of the model's input."""
        return np.array(self.main.sizes(self.frontend.main.time or 0))

    @property
    def unmasked_positions(self) -> Array:
        """Some extractors pad a lone clip by a frame, and mask it."""
        for output in self.frontend.outputs:
            if output.is_mask and output.key in self.columns and self.frontend.follows_main(output):
                return np.array(
                    [np.count_nonzero(on_host(row)) for row in self.columns[output.key].rows]
                )
        return self.positions

    @property
    def lengths(self) -> Array:
        """Each clip's number of samples. For prepared features it is an estimate."""
        if self.samples is None:
            return self.frontend.samples_in(self.positions)
        if not self.stated:
            return self.samples.lengths
        sizes = enumerate(self.samples.sizes(0))
        return np.array([size or self.stated.get(row, 0) for row, size in sizes])

    @cached_property
    def seconds(self) -> Array:
        """Each clip's duration, without the silence that Whisper's features are filled up with."""
        seconds = self.lengths / self.frontend.rate
        is_filled_up = self.samples is None and self.frontend.main.time is None
        if is_filled_up and self.main.rank == 2:
            seconds *= [_share_of_sound(on_host(features)) for features in self.main.rows]
        return np.asarray(seconds)

    @property
    def rows(self) -> list[Array]:
        """Each clip's samples as floats, or its features if the row held nothing else."""
        if self.samples is None:
            return list(map(on_host, self.main.rows))
        return list(map(_as_floats, self.samples.rows))

    def describe(self, row: int) -> str:
        return f"{self.lengths[row] / self.frontend.rate:.2f} s of audio"

    def pad(self) -> dict[str, Any]:
        batch = self.frontend.pad(self.columns, self.axis)
        main = self.frontend.main
        for step in self.maskers:
            for features in batch[main.key]:
                if len(frames := real_frames(features, main.time)):
                    frames[:] = step(frames)
        return {self.keys[key]: value for key, value in batch.items()}

    def unpadded(self) -> Mapping[str, Sequence[Any]]:
        features = self.frontend.features(self.columns)
        return {self.keys[key]: column.rows for key, column in features.items()}


def _share_of_sound(features: Array) -> float:
    """Up to the last frame that differs from bin to bin. Time is the longer axis."""
    if not features.size:
        return 0
    is_sound = np.ptp(features, axis=int(np.argmin(features.shape))) > 0
    return len(np.trim_zeros(is_sound, "b")) / len(is_sound)


def _as_floats(clip: Any) -> Array:
    samples = on_host(clip)
    return samples / np.float32(2**15) if samples.dtype == np.int16 else samples
