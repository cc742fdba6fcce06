"""The fast way to read a column of integer sequences, such as token ids.

It answers only for input that is plainly healthy. For anything else it returns None, and
`columns.read_plainly` finds out what is there.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from collators.padding.arrays import Array

INT64 = np.dtype(np.int64)
_MOST_CELLS = 2**24  # Past this, joining rows costs more than it saves.


@lru_cache(maxsize=8192)
def _packer(length: int) -> Any:
    return struct.Struct(f"={length}q").pack


def join_integers(values: Sequence[Any], are_ids: bool) -> tuple[Array, list[int]] | None:
    """The rows end to end, and their lengths."""
    kinds = set(map(type, values))
    try:
        if kinds == {list}:
            return _join_lists(values, are_ids)
        elif kinds == {np.ndarray}:
            return _join_arrays(values)
        elif "torch" in sys.modules and kinds == {sys.modules["torch"].Tensor}:
            return _join_tensors(values)
    except (struct.error, TypeError, ValueError, RuntimeError, IndexError, OverflowError):
        pass
    return None


def _join_lists(rows: Sequence[list[Any]], are_ids: bool) -> tuple[Array, list[int]] | None:
    # struct would also take bools and one-element tensors as integers.
    if {type(row[0]) for row in rows if row} != {int}:
        return None
    lengths = list(map(len, rows))
    if sum(lengths) > _MOST_CELLS:
        return None
    # It takes a masked number further on too. A sum shows that, but doubles the time, and no
    # tokenizer gives one.
    if not are_ids and set(map(type, map(sum, rows))) != {int}:
        return None
    return np.frombuffer(b"".join([_packer(len(row))(*row) for row in rows]), INT64), lengths


def _join_arrays(rows: Sequence[Array]) -> tuple[Array, list[int]] | None:
    first, lengths = rows[0], list(map(len, rows))
    is_plain = first.ndim == 1 and first.dtype.kind in "iu" and first.dtype.isnative
    if not is_plain or sum(lengths) > _MOST_CELLS:
        return None
    # Raises if any row differs from the first in rank or dtype.
    return np.concatenate(rows, casting="no"), lengths


def _join_tensors(rows: Sequence[Any]) -> tuple[Array, list[int]] | None:
    torch = sys.modules["torch"]
    lengths = list(map(torch.Tensor.numel, rows))
    # torch.cat passes over an empty tensor of any rank.
    if 0 in lengths or sum(lengths) > _MOST_CELLS:
        return None
    flat = torch.cat(rows).numpy()
    return (flat, lengths) if flat.ndim == 1 and flat.dtype.kind in "iu" else None
