"""Rows by number, from any dataset, a batch at a time where it can do that."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from collators.protocols import is_a

T = TypeVar("T")


def has_rows_by_number(data: Any) -> bool:
    """Whether it is a map-style dataset. torch's iterable ones have a `__getitem__` too."""
    is_stream = is_a(data, "IterableDataset")
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return is_indexed and not is_stream and not isinstance(data, Mapping)


def fetch(dataset: Any, indices: Sequence[int]) -> list[Any]:
    if getattr(dataset, "__getitems__", None):
        return list(dataset.__getitems__(list(indices)))
    return [dataset[index] for index in indices]


def chunks_of(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """
    >>> list(chunks_of(range(3), 2))
    [[0, 1], [2]]
    """
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def even_part(rows: range, index: int, count: int) -> range:
    """One of `count` consecutive parts, whose sizes differ by one at most."""
    return rows[len(rows) * index // count : len(rows) * (index + 1) // count]


class RowSequence(Sequence[Any]):
    """A map-style dataset that reads a batch at a time. It slices and iterates as a list does."""

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self.__getitems__([operator.index(index)])[0]

    def __iter__(self) -> Iterator[Any]:
        for chunk in chunks_of(range(len(self)), 32):
            yield from self.__getitems__(chunk)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} rows>"

    def _positions(self, indices: Sequence[int]) -> list[int]:
        """Indices as plain positions from the front. One out of range is an IndexError."""
        return list(map(range(len(self)).__getitem__, indices))


class SameRows:
    """A base for a dataset whose row `i` is made of row `i` of another, and so has its origin."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows

    def locate(self, index: int) -> str | None:
        return place_of(self._rows, index)

    def _is_drawn_again(self, index: int) -> bool:
        return is_drawn_again(self._rows, index)


def tells_places(dataset: Any) -> bool:
    # By its class, since some datasets make up any attribute that they are asked for.
    return hasattr(type(dataset), "locate")


def place_of(dataset: Any, row: int) -> str | None:
    """Where a row came from, if its dataset tells: a file's line, or a row before a split.

    A stream's rows are counted within the current pass, and it is asked as each is given.
    """
    if is_a(dataset, "Subset"):
        return place_in_whole(dataset.dataset, int(dataset.indices[row]))
    return dataset.locate(row) if tells_places(dataset) else None


def place_in_whole(whole: Any, row: int) -> str:
    """The place of a row of `whole`, for the reader of a selection, which has other numbers."""
    return place_of(whole, row) or f"row {row} of the whole dataset"


def is_drawn_again(dataset: Any, row: int) -> bool:
    """Whether a mix repeats this row on purpose, to fill its corpus's share."""
    if is_a(dataset, "Subset"):
        return is_drawn_again(dataset.dataset, int(dataset.indices[row]))
    return hasattr(type(dataset), "_is_drawn_again") and dataset._is_drawn_again(row)
