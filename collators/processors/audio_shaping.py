"""What is done to clips between loading and extracting: augment, crop, and hold to the limit."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from collators.audio.batches import NO_SAMPLES
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.engine.steps import Step, bind, is_stretching, mildest
from collators.padding.arrays import Array, on_host
from collators.padding.columns import read_column
from collators.padding.ragged import Ragged
from collators.processors.audio_limits import Limits


class Changes(NamedTuple):
    """What became of each clip, in samples.

    Attributes:
        loaded, augmented, kept: Its length at first, after the user's steps, and in the end.
        start: Where its crop starts.
        stretches: Whether a step is known to change a length evenly, as `Speed` does.
    """

    loaded: Array
    augmented: Array
    start: Array
    kept: Array
    stretches: bool


class Augmenter:
    """Applies the user's steps. A clip that they would make too long is not stretched."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps

    def augments(self, draft: Draft) -> bool:
        if draft.call.foresees_training:
            return bool(mildest(self._steps))
        return bool(self._steps) and draft.training

    def needs_samples(self, draft: Draft) -> bool:
        return bool(self._steps) and (draft.training or draft.call.foresees_training)

    def augmented(self, clips: Ragged, draft: Draft, findings: Findings) -> Ragged:
        rows = [NO_SAMPLES] * len(clips)
        steps = bind(self._steps, draft) if draft.training else mildest(self._steps)
        for index in clips.sound(findings, clips.lengths):
            with findings.blaming(clips.name, index):
                rows[index] = _through(steps, clips.rows[index])
                if draft.call.has_stretched and self._is_too_long(rows[index]):
                    rows[index] = _through(self._mild_steps(draft), clips.rows[index])
        column = read_column(clips.name, rows, findings, dtype=NO_SAMPLES.dtype, rank=1)
        return Ragged.of(clips.name, [on_host(row) for row in column.rows])

    def _is_too_long(self, clip: Array) -> bool:
        raise NotImplementedError

    def _mild_steps(self, draft: Draft) -> list[Step]:
        steps = []
        for step in self._steps:
            steps += mildest([step]) if is_stretching(step) else bind([step], draft)
        return steps


class Shaper(Augmenter):
    def __init__(self, steps: Sequence[Step], crop_seconds: float | None, limits: Limits) -> None:
        super().__init__(steps)
        self._limits = limits
        #: In samples.
        self.crop = _crop_samples(crop_seconds, limits.frontend.rate)

    @property
    def longest_kept(self) -> float:
        return min(self._limits.longest_kept, self.crop or np.inf)

    def shape(self, loaded: Ragged, draft: Draft) -> tuple[Ragged, Changes]:
        clips = self.augmented(loaded, draft, draft.findings) if self.augments(draft) else loaded
        shaped, starts = clips, np.zeros(len(clips), np.int64)
        if self.crop is not None:
            shaped, starts = _cropped(clips, self.crop, draft)
        shaped = self._limits.fit_clips(shaped, draft.findings)
        stretches = any(map(is_stretching, self._steps))
        return shaped, Changes(loaded.lengths, clips.lengths, starts, shaped.lengths, stretches)

    def _is_too_long(self, clip: Array) -> bool:
        limit = self._limits.in_samples(len(clip))
        return self.crop is None and limit is not None and len(clip) > limit


def _through(steps: Sequence[Step], samples: Array) -> Array:
    # A copy, since the user's step may work in place on the user's array.
    clip = np.array(on_host(samples))
    for step in steps:
        clip = step(clip)
    return clip


def _crop_samples(seconds: float | None, rate: int) -> int | None:
    if seconds is None:
        return None
    if not (isinstance(seconds, Real) and 0 < float(seconds) < 1e9):
        raise refusal("bad-option", f"crop_seconds is {brief(seconds)}; it must be > 0")
    return round(float(seconds) * rate)


def _cropped(clips: Ragged, samples: int, draft: Draft) -> tuple[Ragged, Array]:
    """The crops, and where each starts."""
    spare = np.maximum(clips.lengths - samples, 0)
    starts = spare // 2
    if draft.training:
        # Columns of the same lengths, such as noisy and clean audio, are cropped alike.
        starts = draft.once(("crop", spare.tobytes()), lambda: draft.rng.integers(spare + 1))
    rows = [row[start : start + samples] for row, start in zip(clips.rows, starts, strict=True)]
    return Ragged.of(clips.name, rows), starts
