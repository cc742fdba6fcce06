"""A recording that is read from start to end, of which only a few minutes are in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from collators.audio.loading import Loader
from collators.audio.sources import Segment, Source
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array

_BLOCK = 120  # Seconds that are decoded at once.


class Tape:
    """`row` and `field` say whom to blame if it cannot be decoded."""

    def __init__(self, source: Source, rate: int, row: int, field: str | None) -> None:
        self.source, self.rate, self.row, self._field = source, rate, row, field
        self._loader = Loader(rate, max_seconds=math.inf)
        self._block: Array = np.zeros(0, np.float32)
        self._block_start = 0
        self.seconds = self._loader.seconds(source)
        self.samples = round(self.seconds * rate)

    def read(self, start: int, stop: int) -> Array:
        """These samples. Headers may promise a few more than there are, which are left out."""
        stop = min(stop, self.samples)
        if not self._block_start <= start < stop <= self._block_start + len(self._block):
            self._block, self._block_start = self._decode(start, stop - start), start
        samples = self._block[start - self._block_start : stop - self._block_start].copy()
        if stop == self.samples:
            self._block = np.zeros(0, np.float32)
        return samples

    def _decode(self, start: int, least: int) -> Array:
        source, length = self.source, max(least, _BLOCK * self.rate)
        if source.decoder is not None:  # It decodes everything for any part.
            length = self.samples
        if start or length < self.samples:
            duration = min(length, self.samples - start) / self.rate
            source = replace(
                source, segment=Segment(source.segment.offset + start / self.rate, duration)
            )
        findings = Findings()
        with findings.blaming(self._field, self.row):
            samples = self._loader.read(source).samples
        findings.raise_errors("the recordings")
        return samples


def total_seconds(tapes: Sequence[Tape]) -> int:
    return math.ceil(sum(tape.seconds for tape in tapes))
