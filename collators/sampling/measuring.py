"""How long one row is: which of its values counts, and that value's size."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Number, Real
from typing import Any, TypeAlias

import numpy as np

from collators.audio.loading import Loader
from collators.audio.rows import SUFFIXES
from collators.conventions import AUDIO_COLUMNS, PATH_COLUMNS
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count, listing
from collators.padding.arrays import Array, has_axes
from collators.padding.axes import likely_time_axis
from collators.padding.columns import majority
from collators.protocols import as_mapping

# A key of a dict, a place in a tuple, or a function of the row. None is the row itself.
Column: TypeAlias = str | int | Callable[[Any], float] | None
# A value's size along each of its axes, or just its length.
Size: TypeAlias = tuple[float, ...]

AUDIO = (*AUDIO_COLUMNS, *PATH_COLUMNS)
_IN_SECONDS = ("duration", *AUDIO)
_USUAL = ("input_ids", "input_values", *_IN_SECONDS)
_UNEQUAL = -1  # The size of an axis on which the inner lists of one row differ.


def usual_column(rows: Sequence[Any]) -> str | int | None:
    """What to measure in rows like these few. None if they are bare sequences, or paths."""
    row = rows[0]
    mapping = as_mapping(row)
    if mapping is not None and (found := [name for name in _USUAL if name in mapping]):
        return found[0]
    if _are_records(rows):
        for is_measured in (_is_sequence_or_audio, _is_text):
            if places := [place for place, item in enumerate(row) if is_measured(item)]:
                return places[0]
    if mapping is None:
        return None
    detail = f"looked for {listing(_USUAL)}; the rows have {listing(mapping)}"
    raise refusal("missing-column", detail, fix="name a column, or pass collator= for raw text")


def size_of(row: Any, column: Column) -> Size:
    """Seconds of audio, the shape of a sequence, or a number that is itself the length."""
    value = _value_in(row, column)
    if column in AUDIO or _is_audio(value, is_bare=column is None):
        loader = Loader()
        return (loader.seconds(loader.source_in(as_mapping(row) or {}, value)),)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, str):
        if column not in ("duration", "length"):
            return (len(value),)
    elif hasattr(value, "__len__"):
        return _shape(value)
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        code = "missing-value" if value is None else "not-a-number"
        raise refusal(code, f"found {brief(value)}; expected a length or a sequence")
    return (int(value) if isinstance(value, int) else float(value),)


def own_column(row: Any, usual: Column) -> Column:
    """What to measure in a row that may be of another corpus than those that chose `usual`."""
    if usual not in _IN_SECONDS or not isinstance(row, Mapping) or row.get(usual) is not None:
        return usual
    return next((name for name in _IN_SECONDS if row.get(name) is not None), usual)


def is_in_seconds(row: Any, column: Column) -> bool:
    """Whether `size_of` gives seconds for rows like this one."""
    return column in _IN_SECONDS or _is_audio(_value_in(row, column), column is None)


def lengths_from(sizes: Sequence[Size]) -> Array:
    """Each row's size along time, which is the first axis unless that counts channels."""
    rank = max(map(len, sizes))
    first = np.array([size[0] for size in sizes])
    if rank == 1 or any(_UNEQUAL in size for size in sizes):
        return first
    # A mono clip may lack its channel axis. An empty row is empty on every axis.
    shapes = np.array([(min(size[0], 1),) * (rank - len(size)) + size for size in sizes])
    filled = shapes[first > 0] if first.any() else shapes
    if looks_like_time(filled[:, 0]):
        return np.asarray(shapes[:, 0])
    variety = [len(np.unique(along)) for along in filled.T]
    if max(variety) > 1:
        # Of two axes that vary alike, the longer.
        time = max(range(rank), key=lambda along: (variety[along], filled[:, along].max()))
    else:
        time = likely_time_axis(filled[0])
    return np.asarray(shapes[:, time])


def looks_like_time(sizes: Array) -> bool:
    """Features have one size, and channels one or two."""
    return len(np.unique(sizes)) > 2


def _value_in(row: Any, column: Column) -> Any:
    if column is None:
        return row
    if callable(column):
        return column(row)
    if isinstance(column, int) and isinstance(row, (tuple, list)):
        if not -len(row) <= column < len(row):
            raise refusal("missing-key", f"the row has {count(len(row), 'item')}")
        return row[column]
    mapping = as_mapping(row) or {}
    if column not in mapping:
        raise refusal("missing-key", f"the row has {listing(mapping)}")
    return mapping[column]


def _shape(value: Any) -> Size:
    if has_axes(value):
        return tuple(value.shape)
    if not (isinstance(value, (list, tuple)) and value and _is_sequence(value[0])):
        return (len(value),)
    if all(_is_sequence(each) and len(each) == len(value[0]) for each in value):
        return (len(value), *_shape(value[0]))
    return len(value), _UNEQUAL


def _are_records(rows: Sequence[Any]) -> bool:
    """Whether they are tuples such as (x, label), and not sequences of numbers or of words."""
    row = rows[0]
    if not isinstance(row, (tuple, list)) or all(isinstance(item, Number) for item in row):
        return False
    if not majority(isinstance(each, (tuple, list)) and len(each) == len(row) for each in rows):
        return False
    # A list is a record too, if its items are of unlike kinds.
    kinds = {(_is_sequence(item), _is_text(item), getattr(item, "shape", None)) for item in row}
    return isinstance(row, tuple) or len(kinds) > 1


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or has_axes(value)


def _is_sequence_or_audio(value: Any) -> bool:
    return _is_sequence(value) or _is_audio(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_audio(value: Any, is_bare: bool = False) -> bool:
    if isinstance(value, str):
        return value.lower().endswith(SUFFIXES)
    if is_bare:  # A whole row of bytes is a sequence of them.
        return isinstance(value, os.PathLike)
    return isinstance(value, (Mapping, bytes, os.PathLike))
