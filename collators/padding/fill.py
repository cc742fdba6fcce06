"""Copies checked rows into one padded array. All padding in the package happens here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.wording import brief
from collators.padding.arrays import Array, cast, has_holes, is_tensor, to_array, to_tensor
from collators.padding.limits import check_size
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis

Copy = Callable[[Array, Array], Any]
#: Up to this width, a batch is padded in one go. Past it, row by row is as fast.
WIDEST_AT_ONCE = 2**13
_STEPS = b"\1" * WIDEST_AT_ONCE + b"\0" * WIDEST_AT_ONCE + b"\1" * WIDEST_AT_ONCE


class Layout:
    """Where each row's real cells lie in the batch. Aligned columns share one.

    Args:
        column: Any of those columns.
        axes: How to pad each ragged axis of a row, by its position.
        ceiling: A width that rounding up must not pass, such as a model's last position.
    """

    def __init__(self, column: Ragged, axes: Mapping[int, Axis], ceiling: int | None = None):
        self.name = column.name
        self.rows = len(column)
        self.sizes = {along: column.sizes(along) for along in sorted(axes)}
        self.widths = {along: axes[along].width(max(self.sizes[along])) for along in self.sizes}
        if ceiling is not None:
            self.widths = {along: min(width, ceiling) for along, width in self.widths.items()}
        self.left = {along for along, axis in axes.items() if axis.side == "left"}
        self._column = column
        self._cells: Array | None = None

    def lengths(self) -> Array:
        """Each row's length; with several ragged axes, one column for each."""
        sizes = np.array(list(self.sizes.values()), np.int64)
        return sizes[0] if len(sizes) == 1 else sizes.T

    def mask(self, dtype: Any = bool) -> Array:
        """True or 1 at real cells, with one axis for the batch and one for each ragged axis."""
        shape = (self.rows, *self.widths.values())
        check_size(shape, np.dtype(dtype).itemsize, self.name)
        if len(shape) == 2 and shape[1] <= WIDEST_AT_ONCE:
            return self._real_cells().astype(dtype)
        mask: Any = np.zeros(shape, dtype)
        for index in range(self.rows):
            row = self._column.rows[index]
            mask[(index, *self._region(index).values())] = ~row.mask if has_holes(row) else 1
        return np.asarray(mask)

    def pad(self, column: Ragged, value: Any = 0, copy: Copy = np.copyto, dtype: Any = None) -> Any:
        """The padded batch. `copy(target, row)` may turn each row into `dtype` on its way in."""
        dtype = column.dtype if dtype is None else dtype
        value = checked_pad_value(value, dtype, column.name)
        if column.rank == 1 and column.is_flat and self.widths.get(0, np.inf) <= WIDEST_AT_ONCE:
            return spread(column.flat, self._real_cells(), value, dtype, column.name)
        return self._pad_row_by_row(column, value, copy, dtype)

    def _pad_row_by_row(self, column: Ragged, value: Any, copy: Copy, dtype: Any) -> Any:
        first = column.rows[0]
        axes = range(first.ndim)
        shape = (self.rows, *(self.widths.get(along, first.shape[along]) for along in axes))
        check_size(shape, dtype.itemsize, column.name)
        tensors = is_tensor(first)
        is_usual = list(self.sizes) == [0] and not any(map(has_holes, column.rows))
        if is_usual and not (tensors or self.left):
            return _pad_clips(np.empty(shape, dtype), column.rows, value, copy)
        batch: Any = first.new_full(shape, value) if tensors else np.empty(shape, dtype)
        for index, row in enumerate(column.rows):
            region = self._region(index)
            real = (index, *(region.get(along, slice(None)) for along in axes), ...)
            if tensors:
                batch[real] = row
                continue
            # Only the margins are filled, so that no cell is written twice.
            for along, cells in region.items():
                margin = slice(cells.start) if along in self.left else slice(cells.stop, None)
                batch[(index, *[slice(None)] * along, margin)] = value
            copy(batch[real], row.filled(value) if has_holes(row) else row)
        return batch

    def _region(self, index: int) -> dict[int, slice]:
        region = {}
        for along, sizes in self.sizes.items():
            start = self.widths[along] - sizes[index] if along in self.left else 0
            region[along] = slice(start, start + sizes[index])
        return region

    def _real_cells(self) -> Array:
        if self._cells is None:
            ((along, width),) = self.widths.items()
            self._cells = real_cells(self.sizes[along], width, along in self.left)
        return self._cells


def _pad_clips(batch: Array, rows: list[Array], value: Any, copy: Copy) -> Array:
    """The usual case of clips and features, without the bookkeeping for other axes and sides."""
    for target, row in zip(batch, rows, strict=True):
        copy(target[: len(row)], row)
        target[len(row) :] = value
    return batch


def real_cells(lengths: Sequence[int], width: int, left: bool = False) -> Array:
    """The mask of rows with these lengths, for a width of at most `WIDEST_AT_ONCE`."""
    check_size((len(lengths), width), 1)
    # Each row is a window on one of two steps. Joining bytes is faster than any NumPy call.
    if left:
        rows = [_STEPS[2 * WIDEST_AT_ONCE + n - width : 2 * WIDEST_AT_ONCE + n] for n in lengths]
    else:
        rows = [_STEPS[WIDEST_AT_ONCE - n : WIDEST_AT_ONCE - n + width] for n in lengths]
    return np.ndarray((len(lengths), width), bool, bytearray().join(rows))


def spread(flat: Array, cells: Array, value: Any, dtype: Any, name: str | None = None) -> Array:
    """A new batch with `flat` in its real cells, and `value` in the others."""
    check_size(cells.shape, dtype.itemsize, name)
    batch = np.empty(cells.shape, dtype)
    batch.fill(value)
    batch[cells] = flat
    return batch


def checked_pad_value(value: Any, dtype: Any, field: str | None) -> Any:
    if type(value) is int and (value == 0 or (dtype == np.int64 and abs(value) < 2**63)):
        return value
    try:
        array = to_array(value)
        if array.ndim == 0:
            return cast(array, dtype).item()
    except CollationError:
        pass
    detail = f"the pad value {brief(value)} does not fit {dtype}"
    raise refusal("lossy-cast", detail, field=field, fix="choose another pad value or dtype")


def like(array: Any, model: Any) -> Any:
    """`array` as a tensor on the device of `model`, if that is a tensor."""
    return to_tensor(array).to(model.device) if is_tensor(model) else array


def stack(column: Ragged) -> Any:
    """The batch of a column whose rows all have one shape."""
    if is_tensor(column.rows[0]):
        return Layout(column, {}).pad(column)
    check_size((len(column), *column.rows[0].shape), column.dtype.itemsize, column.name)
    return np.array(column.rows)
