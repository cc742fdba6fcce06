"""What `read` returns: rows that know where in their file they are."""

from __future__ import annotations

import copy
from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from collators.data.arrow_rows import ArrowRows
from collators.data.fetching import RowSequence, chunks_of, fetch
from collators.data.packed import Chain, Computed
from collators.data.paths import AudioPaths, relative
from collators.padding.arrays import Array

_ROWS_SAMPLED = 32


class Manifest(RowSequence):
    """What `read` returns: a map-style dataset of dicts, whose paths of audio are absolute."""

    def __init__(
        self,
        rows: Any,
        source: Path | None = None,
        places: Sequence[int] | Sequence[str] | None = None,
        folders: Sequence[Path] = (),
    ) -> None:
        # A place is a line of `source`, or else a description of its own.
        self._rows, self._source, self._places = rows, source, places
        self._numbers: Sequence[int] = range(len(rows))
        self._paths = AudioPaths(folders or ([source.parent] if source else []))

    def __len__(self) -> int:
        return len(self._numbers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Manifest, list)) and list(self) == list(other)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return list(map(self._paths.resolved, self._as_read(indices)))

    def locate(self, index: int) -> str | None:
        """Where a row was read from, such as `"train.csv, line 12"`, if that can be told."""
        if self._places is None:
            return None
        place = self._places[self._numbers[index]]
        if self._source and isinstance(place, int):
            return f"{self._source.name}, line {place}"
        return str(place)

    def lengths(self, column: str) -> Array | None:
        """The numbers in a column such as `duration`, or None if it holds anything else.

        No audio file is opened.
        """
        numbers, are_whole = array("d"), True
        for row in self._each_as_read():
            value: Any = row.get(column) if isinstance(row, Mapping) else None
            if type(value) not in (int, float) or not 0 <= value < 2**53:
                return None
            numbers.append(value)
            are_whole &= type(value) is int
        return np.array(numbers, np.int64 if are_whole else np.float64)

    def _only(self, kept: Sequence[int]) -> Manifest:
        other = copy.copy(self)
        other._numbers = array("q", (self._numbers[index] for index in kept))
        return other

    def _find_audio(self, root: Path | None, needs_root: bool) -> None:
        if self._paths:
            first = self._as_read(range(min(len(self), _ROWS_SAMPLED)))
            # By convention, the paths in a metadata file start from its own folder.
            is_metadata = bool(self._source and self._source.name.lower().startswith("metadata."))
            self._paths.learn_from(first, root, needs_root, looks_above=not is_metadata)

    @property
    def _arrow_schema(self) -> Any:
        return self._rows._table.schema if isinstance(self._rows, ArrowRows) else None

    def _as_read(self, indices: Sequence[int]) -> list[Any]:
        return fetch(self._rows, [self._numbers[index] for index in indices])

    def _each_as_read(self) -> Iterator[Any]:
        for chunk in chunks_of(range(len(self)), _ROWS_SAMPLED):
            yield from self._as_read(chunk)

    def _as_saved_in(self, folder: Path) -> Iterator[Any]:
        """The rows for a file in `folder`. A path that was read as relative is relative to that."""
        for row in self._each_as_read():
            yield relative(row, self._paths.resolved(row), folder)


def joined(parts: Sequence[Manifest]) -> Manifest:
    """The rows of several files, end to end."""
    if len(parts) == 1:
        return parts[0]
    rows = Chain(parts)
    return Manifest(rows, places=Computed(partial(_place_in, rows), len(rows)))


def _place_in(rows: Chain, position: int) -> str:
    part, index = rows.find(position)
    return part.locate(index) or ""
