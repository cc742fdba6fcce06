"""From a padded batch back to its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.padding.arrays import Array, on_host
from collators.padding.axes import resolve_axes
from collators.padding.masks import checked_mask, dense, lengths_to_mask
from collators.padding.padded import Padded
from collators.padding.widths import Side


def unpad(
    values: Any,
    mask: Any = None,
    *,
    lengths: Any = None,
    side: Side = "right",
    axis: int | Sequence[int] | None = None,
) -> list[Any]:
    """The rows of a padded batch, without their padding.

    >>> from collators import pad
    >>> [row.tolist() for row in unpad(pad([[5, 6, 7], [8]], side="left"))]
    [[5, 6, 7], [8]]

    Args:
        values: What `pad` returned, or any batch, such as a model's output.
        mask: True at real cells. A one-dimensional value is read as `lengths`.
        lengths: Each row's length, instead of a mask.
        side: Where the padding is, if `lengths` are given.
        axis: The padded axis or axes of a row. By default, the first ones.
    """
    if isinstance(values, Padded):
        values, mask, axis = values.values, values.mask, values.axes
    values = dense(values, "values")
    if (mask is None) == (lengths is None):
        raise refusal("bad-option", "unpad takes either a mask or lengths, and needs one of them")
    if mask is not None and dense(mask, "mask").ndim == 1:
        mask, lengths = None, mask
    if mask is None:
        (along,) = resolve_axes([0 if axis is None else axis], values.ndim - 1)
        # On the host, where they are checked.
        lengths = on_host(dense(lengths, "lengths"))
        mask = lengths_to_mask(lengths, values.shape[along + 1], side=side)
    mask = checked_mask(mask)
    axes = _masked_axes(values, mask, axis)
    return [_real_part(row, cells, axes) for row, cells in zip(values, mask, strict=True)]


def trim(values: Any, mask: Any, *, axis: int = 0) -> tuple[Any, Any]:
    """Remove the columns that are padding in every row, from the values and from the mask.

    >>> values, mask = trim([[5, 6, 0], [8, 0, 0]], [[1, 1, 0], [1, 0, 0]])
    >>> values.tolist(), mask.tolist()
    ([[5, 6], [8, 0]], [[1, 1], [1, 0]])
    """
    values, mask = dense(values, "values"), dense(mask, "mask")
    cells = checked_mask(mask)
    (along,) = _masked_axes(values, cells, axis)
    used = _selector(cells.any(axis=0))
    return values[(*[slice(None)] * (along + 1), used)], mask[:, used]


def _masked_axes(values: Any, mask: Array, axis: Any) -> list[int]:
    axes = sorted(resolve_axes(range(mask.ndim - 1) if axis is None else axis, values.ndim - 1))
    expected = (len(values), *(values.shape[along + 1] for along in axes))
    if mask.shape != expected:
        detail = f"its shape is {mask.shape}; the values need {expected}"
        raise refusal("misaligned", detail, field="mask", fix="name the padded axis with axis=")
    return axes


def _selector(used: Any) -> Any:
    """A slice where possible, so that the result is a view."""
    positions = np.flatnonzero(used)
    start = int(positions[0]) if len(positions) else 0
    contiguous = used[start : start + len(positions)].all()
    return slice(start, start + len(positions)) if contiguous else positions.tolist()


def _real_part(row: Any, cells: Array, axes: list[int]) -> Any:
    used = [
        _selector(cells.any(axis=tuple(other for other in range(cells.ndim) if other != each)))
        for each in range(cells.ndim)
    ]
    inner = cells
    for each, selector in enumerate(used):
        inner = inner[(*[slice(None)] * each, selector)]
    if not inner.all():  # The row was a list of lists of unequal length.
        rest = [along - 1 for along in axes[1:]]
        return [_real_part(row[i], cells[i], rest) for i in np.arange(len(cells))[used[0]]]
    for along, selector in zip(axes, used, strict=True):
        row = row[(*[slice(None)] * along, selector)]
    return row
