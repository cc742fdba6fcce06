"""Arrow columns as NumPy views, with no Python list in between."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from collators.padding.arrays import Array

# From a row's number to its value.
Reader = Callable[[int], Any]


class ChunkedRows:
    """Rows across record batches. A batch's readers are made when it is first read."""

    def __init__(
        self, sizes: Iterable[int], readers_of: Callable[[int], list[tuple[str, Reader]]]
    ) -> None:
        self._starts = [0, *accumulate(sizes)]
        self._readers_of = cache(readers_of)

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, positions: Iterable[int]) -> list[dict[str, Any]]:
        starts, rows = self._starts, []
        for position in positions:
            chunk = bisect_right(starts, position) - 1
            row = position - starts[chunk]
            rows.append({name: read(row) for name, read in self._readers_of(chunk)})
        return rows


def reader_for(array: Any) -> Reader:
    """Numbers in lists come as views, and all else as Python's own objects. Null is None."""
    import pyarrow as pa

    array = _storage(array)
    if pa.types.is_struct(array.type):
        names = [field.name for field in array.type]
        parts = dict(zip(names, map(reader_for, array.flatten()), strict=True))
        read: Reader = lambda row: {name: part(row) for name, part in parts.items()}  # noqa: E731
    elif is_numeric(array.type) and not array.null_count:
        return _numbers(array).item
    elif is_list(array.type) and is_numeric(innermost(array.type)):
        read = _list_reader(array)
    else:
        return lambda row: array[row].as_py()
    if not array.null_count:
        return read
    valid = array.is_valid().to_numpy(zero_copy_only=False)
    return lambda row: read(row) if valid[row] else None


def _list_reader(array: Any) -> Reader:
    levels, inner = [], array
    while is_list(inner.type):
        levels.append(offsets_of(inner))
        inner = _storage(inner.values)
        if inner.null_count:
            # A view would show some number where the null is.
            return lambda row: array[row].as_py()
    values = _numbers(inner)
    if len(levels) > 1:
        return lambda row: _nested(values, levels, row)
    offsets = levels[0].data  # A memoryview gives Python integers, which slice faster.
    return lambda row: values[offsets[row] : offsets[row + 1]]


def _nested(values: Array, levels: list[Array], row: int) -> Any:
    """An N-d view if the row is rectangular, and a list of its parts otherwise."""
    start, stop, shape = row, row + 1, []
    for offsets in levels:
        sizes = np.diff(offsets[start : stop + 1])
        if (sizes != sizes[:1]).any():
            parts = range(levels[0][row], levels[0][row + 1])
            return [_nested(values, levels[1:], part) for part in parts]
        shape.append(sizes[0] if len(sizes) else 0)
        start, stop = offsets[start], offsets[stop]
    return values[start:stop].reshape(shape)


def lengths_in(array: Any) -> Array | None:
    """The sizes of lists, or the numbers themselves. None for other types, or with nulls."""
    array = _storage(array)
    if array.null_count or not (is_list(array.type) or is_numeric(array.type)):
        return None
    return np.diff(offsets_of(array)).astype(np.int64) if is_list(array.type) else _numbers(array)


def offsets_of(array: Any) -> Array:
    """Where each list starts in `array.values`, and where the last one ends."""
    if size := getattr(array.type, "list_size", None):
        return np.arange(array.offset * size, (array.offset + len(array) + 1) * size, size)
    if size == 0 or not len(array):
        return np.zeros(len(array) + 1, np.int64)
    return np.require(_numbers(array.offsets), requirements="A")


def _numbers(array: Any) -> Array:
    return np.asarray(array.to_numpy(zero_copy_only=False))  # Only bits have to be copied.


def _storage(array: Any) -> Any:
    return getattr(array, "storage", array)


def is_list(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def is_numeric(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def innermost(kind: Any) -> Any:
    while is_list(kind := getattr(kind, "storage_type", kind)):
        kind = kind.value_type
    return kind
