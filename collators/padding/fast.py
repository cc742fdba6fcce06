"""The fast ways to read a column: integer sequences, single numbers, and arrays of one kind.

Each answers only for input that is plainly healthy. For anything else it returns None, and
`columns.read_plainly` finds out what is there.
"""

from __future__ import annotations

import array
import struct
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from collators.padding.arrays import Array

INT64 = np.dtype(np.int64)
Joined = tuple[Array, list[int]]  # The rows end to end, and their lengths.
_MOST_CELLS = 2**24  # Past this, joining rows costs more than it saves.
_ODD_INPUT = (struct.error, TypeError, ValueError, RuntimeError, IndexError, OverflowError)
_NUMBERS = {int: INT64, float: np.dtype(np.float64), bool: np.dtype(bool)}


def join_integers(values: Sequence[Any], are_ids: bool) -> Joined | None:
    """Sequences of integers, in a dtype that fits int64."""
    kind = _only_type(values)
    try:
        if kind is list:
            return _join_lists(values, are_ids)
        elif kind is np.ndarray:
            return _join_arrays(values)
        elif _is_tensor_type(kind):
            return _join_tensors(values)
    except _ODD_INPUT:
        pass
    return None


def stack_numbers(values: Sequence[Any]) -> Array | None:
    """One number for each row, all of one type."""
    kind = _only_type(values)
    try:
        if kind in _NUMBERS:
            return np.array(values, _NUMBERS[kind])
    except OverflowError:
        return None
    if kind is not None and issubclass(kind, np.number) and np.dtype(kind).kind in "iuf":
        return np.array(values, kind)
    return None


def alike_arrays(values: Sequence[Any]) -> list[Array] | None:
    """Arrays or tensors of one dtype and rank, none of them empty, as NumPy views."""
    kind = _only_type(values)
    if kind is np.ndarray:
        arrays = list(values)
    elif _is_tensor_type(kind):
        try:
            arrays = [tensor.numpy() for tensor in values]
        except _ODD_INPUT:
            return None
    else:
        return None
    dtype, rank = arrays[0].dtype, arrays[0].ndim
    are_alike = all(each.dtype == dtype and each.ndim == rank and each.size for each in arrays)
    return arrays if are_alike and dtype.kind in "biuf" and dtype.isnative else None


def are_all_ones(masks: Sequence[Any], lengths: list[int]) -> bool:
    """Whether these are sequences of these lengths that hold nothing but 1."""
    if type(masks[0]) is not list:
        joined = join_integers(masks, are_ids=True)
        return joined is not None and joined[1] == lengths and not np.count_nonzero(joined[0] != 1)
    try:
        return list(map(list.__len__, masks)) == lengths == [mask.count(1) for mask in masks]
    except _ODD_INPUT:
        return False


def are_equal_lists(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Comparing two columns of lists is several times faster than converting one."""
    try:
        is_equal = type(one[0]) is type(other[0]) is list and one == other
    except _ODD_INPUT:  # They hold arrays, or themselves.
        return False
    return is_equal and _only_type([*one, *other]) is list


def _only_type(values: Sequence[Any]) -> type | None:
    kinds = set(map(type, values))
    return kinds.pop() if len(kinds) == 1 else None


def _is_tensor_type(kind: type | None) -> bool:
    return "torch" in sys.modules and kind is sys.modules["torch"].Tensor


def _join_lists(rows: Sequence[list[Any]], are_ids: bool) -> Joined | None:
    # Both conversions below would also take bools and one-element tensors as integers.
    if {type(row[0]) for row in rows if row} != {int}:
        return None
    lengths = list(map(len, rows))
    if sum(lengths) > _MOST_CELLS:
        return None
    # They take a masked number further on too. A sum shows that, but doubles the time, and no
    # tokenizer gives one.
    if not are_ids and set(map(type, map(sum, rows))) != {int}:
        return None
    try:
        # Python converts to unsigned integers nearly twice as fast as to signed ones.
        unsigned = array.array("I")
        for row in rows:
            unsigned.fromlist(row)
        return np.frombuffer(unsigned, np.uintc).astype(INT64), lengths
    except OverflowError:
        return np.frombuffer(b"".join([_packer(len(row))(*row) for row in rows]), INT64), lengths


@lru_cache(maxsize=8192)
def _packer(length: int) -> Any:
    return struct.Struct(f"={length}q").pack


def _join_arrays(rows: Sequence[Array]) -> Joined | None:
    if not _is_integer_sequence(rows[0]) or sum(lengths := list(map(len, rows))) > _MOST_CELLS:
        return None
    # Raises if any row differs from the first in rank or dtype. Naming the type drops a stated byte
    # order, which a memoryview cannot read even where it is the machine's own.
    return np.concatenate(rows, dtype=rows[0].dtype.type, casting="no"), lengths


def _join_tensors(rows: Sequence[Any]) -> Joined | None:
    torch = sys.modules["torch"]
    if rows[0].ndim != 1 or rows[0].dtype.is_floating_point:
        return None
    lengths = list(map(torch.Tensor.numel, rows))
    # torch.cat passes over an empty tensor of any rank.
    if 0 in lengths or sum(lengths) > _MOST_CELLS:
        return None
    flat = torch.cat(rows).numpy()
    return (flat, lengths) if _is_integer_sequence(flat) else None


def _is_integer_sequence(values: Array) -> bool:
    dtype = values.dtype
    fits_int64 = dtype.kind == "i" or (dtype.kind == "u" and dtype.itemsize < 8)
    return values.ndim == 1 and fits_int64 and dtype.isnative
