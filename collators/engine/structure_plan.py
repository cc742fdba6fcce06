"""The plan for flat rows without a schema: integer sequences, single numbers and strings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from collators.conventions import IGNORE, LABEL_KEYS
from collators.engine.plans import Columns
from collators.engine.structure import FOLLOW_INPUT_IDS
from collators.padding.arrays import Array
from collators.padding.columns import first_non_finite
from collators.padding.fast import join_integers, stack_numbers
from collators.padding.fill import WIDEST_AT_ONCE, real_cells, spread
from collators.padding.widths import Axis


def pad_flat_rows(axis: Axis, columns: Columns) -> dict[Any, Any] | None:
    """What `read_structure` makes of healthy ones."""
    batch: dict[Any, Any] = {}
    lengths: dict[Any, list[int]] = {}
    for key, values in columns.items():
        if type(values[0]) is str:
            batch[key] = list(values) if set(map(type, values)) == {str} else None
        elif np.isscalar(values[0]):
            batch[key] = _finite_numbers(values)
        elif joined := join_integers(values, are_ids=False):
            flat, lengths[key] = joined
            pad_value = IGNORE if str(key) in LABEL_KEYS else 0
            batch[key] = _padded(flat, lengths[key], axis, pad_value)
        if batch.get(key) is None:
            return None
    if "input_ids" in lengths:
        for key in FOLLOW_INPUT_IDS:
            if key in lengths and lengths[key] != lengths["input_ids"]:
                return None
    return batch


def _finite_numbers(values: Sequence[Any]) -> Array | None:
    numbers = stack_numbers(values)
    has_odd_ones = numbers is not None and numbers.dtype.kind == "f" and first_non_finite(numbers)
    return None if has_odd_ones else numbers


def _padded(flat: Array, lengths: list[int], axis: Axis, value: int) -> Array | None:
    longest = max(lengths)
    width = axis.width(longest)
    if width > WIDEST_AT_ONCE or longest > (axis.limit or longest):
        return None
    # Rows of one length may be of a fixed size, which is not widened.
    if (width > longest == min(lengths)) or (value < 0 and flat.dtype.kind == "u"):
        return None
    return spread(flat, real_cells(lengths, width, axis.side == "left"), value, flat.dtype)
