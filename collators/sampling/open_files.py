"""Rows that hold files open, of which a process may have about a thousand."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

_PLAIN = frozenset({str, int, float, bool, bytes, type(None), np.ndarray})
_DEEPEST = 4


class _ClosedDecoder:
    """What it takes to make one of datasets' audio decoders again."""

    def __init__(self, decoder: Any) -> None:
        self._kind = type(decoder)
        self._attributes = {key: each for key, each in vars(decoder).items() if key != "_decoder"}
        nothing = decoder.get_samples_played_in_range(0, 0)
        self._options = {
            "stream_index": decoder.stream_index,
            "sample_rate": nothing.sample_rate,
            "num_channels": nothing.data.shape[0],
        }

    def open(self) -> Any:
        decoder = self._kind(self._attributes["_hf_encoded"]["path"], **self._options)
        vars(decoder).update(self._attributes)
        return decoder


def put_away(row: Any, still_open: set[int]) -> Any:
    """The row without the files that can be opened again. The others' ids go in `still_open`."""
    return _with_each(row, partial(_closed, still_open))


def _closed(still_open: set[int], value: Any) -> Any:
    if hasattr(type(value), "get_all_samples"):
        encoded = getattr(value, "_hf_encoded", {})
        if encoded.get("bytes") is not None:
            return value
        if os.path.isfile(encoded.get("path") or ""):
            return _ClosedDecoder(value)
        still_open.add(id(value))
    elif _holds_a_file(value):
        still_open.add(id(getattr(value, "_mmap", value)))  # Slices of an array share its map.
    return value


def taken_out(row: Any) -> Any:
    """The row as it was before `put_away`."""
    return _with_each(row, lambda value: value.open() if type(value) is _ClosedDecoder else value)


def _holds_a_file(value: Any) -> bool:
    if isinstance(value, io.IOBase):
        return not (value.closed or isinstance(value, (io.BytesIO, io.StringIO)))
    return type(value).__name__ in ("SoundFile", "memmap", "mmap")


def _with_each(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """A row with its values changed. It is the same object if none of them was."""
    kind = type(value)
    if kind in _PLAIN or depth > _DEEPEST:
        return value
    if kind is dict:
        for key, old in value.items():
            if type(old) not in _PLAIN and (new := _with_each(old, change, depth + 1)) is not old:
                value = {**value, key: new}
        return value
    if kind in (list, tuple):
        # Its first items tell a list of ids or samples from a row such as (label, audio).
        if _PLAIN.issuperset(map(type, value[:8])):
            return value
        items = [_with_each(item, change, depth + 1) for item in value]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else kind(items)
    return change(value)
