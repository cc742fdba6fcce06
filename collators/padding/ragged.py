"""A column of arrays of unequal length."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array


class Ragged:
    """Rows of one dtype and rank, held end to end (`flat`), apart (`rows`), or both.

    Tokens come flat, so that a rule or a copy is one NumPy call for the whole batch. Audio comes
    apart, since joining it would copy it once more. Either form is made from the other on demand.
    A row that could not be read is empty, so positions still match the batch.

    Attributes:
        name: The column's name in the user's row.
    """

    __slots__ = ("_flat", "_lengths", "_offsets", "_rows", "_sizes", "name")

    def __init__(
        self,
        name: str | None,
        lengths: Array | list[int],
        *,
        flat: Array | None = None,
        rows: list[Any] | None = None,
    ) -> None:
        self.name = name
        # For a batch's few rows, Python's own min, max and == are faster than NumPy's.
        self._sizes: list[int] = lengths if isinstance(lengths, list) else lengths.tolist()
        self._lengths = None if isinstance(lengths, list) else lengths
        self._flat = flat
        self._rows = rows
        self._offsets: Array | None = None

    @classmethod
    def of(cls, name: str | None, rows: list[Any]) -> Ragged:
        return cls(name, [len(row) if row.ndim else 1 for row in rows], rows=rows)

    def __len__(self) -> int:
        return len(self._sizes)

    @property
    def lengths(self) -> Array:
        """Each row's size along its first axis."""
        if self._lengths is None:
            self._lengths = np.array(self._sizes, np.int64)
        return self._lengths

    @property
    def shortest(self) -> int:
        return min(self._sizes)

    @property
    def longest(self) -> int:
        return max(self._sizes)

    @property
    def is_flat(self) -> bool:
        return self._flat is not None

    @property
    def flat(self) -> Array:
        if self._flat is None:
            self._flat = np.concatenate(self.rows, axis=None)
        return self._flat

    @property
    def rows(self) -> list[Any]:
        if self._rows is None:
            flat = self.flat
            self._rows = [flat[start:end] for start, end in pairwise(self.offsets.tolist())]
        return self._rows

    @property
    def offsets(self) -> Array:
        """Where each row starts in `flat`, and where the last one ends."""
        if self._offsets is None:
            self._offsets = np.array([0, *accumulate(self._sizes)], np.int64)
        return self._offsets

    @property
    def rank(self) -> int:
        return 1 if self._rows is None else int(self._rows[0].ndim)

    @property
    def dtype(self) -> Any:
        return self.flat.dtype if self._rows is None else self._rows[0].dtype

    def sizes(self, axis: int) -> list[int]:
        return self._sizes if axis == 0 else [row.shape[axis] for row in self.rows]

    def with_flat(self, flat: Array, name: str | None = None) -> Ragged:
        """Other values in the same layout."""
        other = Ragged(name or self.name, self._sizes, flat=flat)
        other._lengths, other._offsets = self._lengths, self._offsets
        return other

    def at(self, position: int) -> Array:
        """Each row's value at `position`, which may be negative; -1 where a row is too short."""
        cells = (self.offsets[:-1] if position >= 0 else self.offsets[1:]) + position
        needed = position if position >= 0 else ~position
        if self.shortest > needed:
            return self.flat.take(cells)
        if not self.longest:
            return np.full(len(self), -1)
        return np.where(self.lengths > needed, self.flat.take(cells, mode="clip"), -1)

    def has_at(self, position: int, value: int) -> bool:
        """Whether any row has this value there."""
        return value in self.at(position).tolist()

    def count(self, cells: Array) -> Array:
        """How many of each row's cells are true, for a mask over `flat`."""
        return np.diff(np.searchsorted(np.flatnonzero(cells), self.offsets))

    def positions(self) -> Array:
        """Each cell's position within its row."""
        return np.asarray(np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], self.lengths))

    def compress(self, cells: Array) -> Ragged:
        """Only the positions that are true in a mask over the rows' first axes."""
        if self.rank == 1 and isinstance(self.dtype, np.dtype):
            return Ragged(self.name, self.count(cells), flat=self.flat[cells])
        kept = np.split(cells, self.offsets[1:-1])
        rows = [row[keep] for row, keep in zip(self.rows, kept, strict=True)]
        return Ragged.of(self.name, rows)

    def sound(self, findings: Findings, where: Array) -> Iterator[int]:
        """The rows where `where` holds, except those that are already refused."""
        return (i for i in where.nonzero()[0].tolist() if i not in findings.refused)

    def flag(
        self,
        findings: Findings,
        code: str,
        where: Array,
        detail: str | Callable[[int], str],
        fix: str = "",
    ) -> None:
        """Report the rows where `where` is non-zero. Wording is made only for those."""
        for index in where.nonzero()[0].tolist():
            seen = detail if isinstance(detail, str) else detail(index)
            findings.add(code, self.name, index, seen, fix)
