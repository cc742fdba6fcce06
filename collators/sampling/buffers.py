"""A stream's rows, measured and batched a buffer at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from collators.data.fetching import place_of, tells_places
from collators.diagnostics.findings import Findings
from collators.provenance import DatasetRows
from collators.sampling.budget import BudgetBatchSampler, fit_to_budget, refuse_or_skip
from collators.sampling.lengths import sizes_of
from collators.sampling.measuring import Column, lengths_from, usual_column
from collators.sampling.open_files import put_away, taken_out
from collators.sampling.passes import Start

_ROWS_SAMPLED = 32


class Held(NamedTuple):
    """A row in a buffer, with its number in the stream."""

    row: Any
    number: int
    place: str | None
    was_put_away: bool


def as_batch(held: list[Held]) -> list[Any]:
    """The rows. If their stream tells their places, our collators name them by those."""
    rows = [taken_out(each.row) if each.was_put_away else each.row for each in held]
    if held[0].place is None:
        return rows
    placed = ((each.number, row, each.place) for each, row in zip(held, rows, strict=True))
    return DatasetRows.of_stream(placed)


@dataclass(frozen=True)
class Bucketing:
    """`options` are those of `BudgetBatchSampler`."""

    length: Column
    budget: float
    buffer_size: int
    on_error: str
    options: dict[str, Any]

    def batches(self, rows: Iterable[Any], source: Any, start: Start) -> Iterator[list[Held]]:
        """All batches of `rows` in the epoch of `start`. `source` is the stream that gives them."""
        rng = np.random.default_rng([start.seed, start.epoch])
        has_places = tells_places(source)
        # Asked at once, since a stream need not remember the places of earlier rows.
        placed = (
            (number, row, place_of(source, number) if has_places else None)
            for number, row in enumerate(rows)
        )
        is_first = True
        # Without a stated column, the first rows of each buffer show which one to measure.
        sampled = min(self.buffer_size, _ROWS_SAMPLED) if self.length is None else 1
        while sample := list(islice(placed, sampled)):
            buffer: list[Held] = []
            lengths, kept = self._fill(buffer, sample, placed, start.most_files)
            seed = int(rng.integers(2**62))
            for batch in BudgetBatchSampler(
                lengths[kept], self.budget, seed=seed, costliest_first=is_first, **self.options
            ):
                yield [buffer[kept[index]] for index in batch]
            is_first = False
            buffer.clear()

    def _fill(
        self, buffer: list[Held], sample: list[Any], rest: Iterator[Any], most_files: int
    ) -> tuple[Any, list[int]]:
        """Fill the buffer. Gives its rows' lengths, and which of them are fit for a batch."""

        def arriving() -> Iterator[Any]:
            files: set[int] = set()
            for number, row, place in islice(chain(sample, rest), self.buffer_size):
                yield row  # To be measured while its file is open.
                kept = put_away(row, files)
                buffer.append(Held(kept, number, place, kept is not row))
                if 0 < most_files <= len(files) and len(buffer) >= len(sample):
                    return

        column = self.length
        if column is None:
            column = usual_column([row for _, row, _ in sample])
        found = Findings()
        sizes = sizes_of(arriving(), column, found, is_named=self.length is not None)
        lengths = lengths_from(sizes).astype(np.float64)
        fit_to_budget(lengths, self.budget, "budget", found)
        if found:
            in_stream = Findings()
            in_stream.adopt(found, [each.number for each in buffer])
            places = {each.number: each.place for each in buffer}
            refuse_or_skip(in_stream, self.on_error, "the stream", name_of=places.get)
        return lengths, [index for index in range(len(buffer)) if index not in found.refused]
