"""Finds the padding of a schema's fields in a finished batch."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from collators.audit.cells import trailing
from collators.engine.fields import Field
from collators.padding.arrays import Array
from collators.padding.masks import lengths_to_mask
from collators.padding.widths import Axis


def real_along(
    name: str, axis: Axis, fields: Mapping[str, Field], arrays: Mapping[str, Array]
) -> Array | None:
    """The real positions of a named axis: by a mask or lengths, or else by the pad values."""
    filled: list[Array] = []
    for key, field in fields.items():
        values = np.asarray(arrays[key])
        if name not in field.ragged.values() or values.ndim != 1 + len(field.shape):
            continue
        along = 1 + list(field.shape).index(name)
        if len(field.ragged) == 1 and field.mask and field.mask in arrays:
            return np.asarray(arrays[field.mask] != 0)
        if len(field.ragged) == 1 and field.lengths and field.lengths in arrays:
            lengths, width = arrays[field.lengths], values.shape[along]
            return np.asarray(lengths_to_mask(lengths, width, side=axis.side))
        others = tuple(each for each in range(1, values.ndim) if each != along)
        is_pad = np.isclose(values, field.pad_value, rtol=0, atol=0, equal_nan=True)
        filled.append(np.asarray(is_pad.all(others)))
    if len({each.shape for each in filled}) != 1:
        return None
    is_filler = np.logical_and.reduce(filled)
    if axis.side == "left":
        return _up_to_the_filler(is_filler[:, ::-1])[:, ::-1]
    return _up_to_the_filler(is_filler)


def _up_to_the_filler(is_filler: Array) -> Array:
    real = ~trailing(is_filler)
    real[:, :1] = True  # A row of nothing but the pad value is still a row.
    return real
