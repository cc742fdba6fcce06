"""`pad`: ragged rows to one array, with its mask and lengths."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal, warn
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import is_tensor, to_dtype, to_tensor
from collators.padding.axes import (
    assume_time_axis,
    fix_other_axes,
    is_resized,
    resolve_axes,
    varying_axes,
)
from collators.padding.columns import read_column
from collators.padding.fast import INT64, join_integers
from collators.padding.fill import (
    WIDEST_AT_ONCE,
    Layout,
    checked_pad_value,
    like,
    real_cells,
    spread,
)
from collators.padding.padded import Padded, with_mask_and_lengths
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, Side, fit
from collators.protocols import table_columns

_TOO_LONG = "raise length, or cut with truncate=True"


def pad(
    rows: Iterable[Any],
    value: Any = 0,
    *,
    side: Side = "right",
    length: int | Sequence[int | None] | None = None,
    multiple_of: int | None = None,
    buckets: Sequence[int] = (),
    axis: int | Sequence[int] | None = None,
    dtype: Any = None,
    truncate: bool | Side = False,
) -> Padded:
    """Pad rows to one shape.

    >>> values, mask, lengths = pad([[5, 6, 7], [8]], multiple_of=4)
    >>> values.tolist(), lengths.tolist()
    ([[5, 6, 7, 0], [8, 0, 0, 0]], [3, 1])

    Args:
        rows: Lists, arrays or tensors of one rank.
        value: What the padding holds.
        side: Where the padding goes.
        length: A fixed width, or one for each axis in `axis`. By default, the longest row's.
        multiple_of: Round the width up to a multiple of this.
        buckets: Pad to the narrowest of these widths that holds the longest row.
        axis: The axis or axes of a row to pad; rows must agree on the others. By default,
            whichever axes differ. If none does it is the first, and where that would change a
            width there is a warning.
        dtype: By default, the narrowest that holds every row.
        truncate: Cut rows that are too long. True and `"right"` remove the end of a row, and
            `"left"` its start.
    """
    rows = as_rows(rows)
    has_free_width = length is None and truncate is False and isinstance(buckets, tuple)
    is_usual = has_free_width and not buckets and axis is None and dtype is None
    if is_usual and (integers := _pad_integers(rows, value, side, multiple_of)):
        return integers

    findings = Findings()
    dtype = None if dtype is None else to_dtype(dtype)
    column = read_column(None, rows, findings, dtype=dtype, finite=False, holes=True)
    place = f"a batch of {count(len(rows), 'row')}"
    findings.raise_errors(place)
    if column.rank == 0:
        detail = "the rows are single numbers, which have no axis to pad"
        raise refusal("wrong-rank", detail, fix="pass a list of sequences, as in [[1, 2], [3]]")

    lengths = list(length) if isinstance(length, Sequence) else [length]
    widths = [Axis(each, None, 0, multiple_of, buckets, side, truncate) for each in lengths]
    if axis is None:
        padded = _axes_to_pad(column, widths, findings)
    else:
        padded = resolve_axes(axis, column.rank)
    if not isinstance(length, Sequence):
        widths *= len(padded)
    if len(widths) != len(padded):
        raise refusal("bad-option", f"length has {len(widths)} entries for the axes {padded}")
    axes = dict(zip(padded, widths, strict=True))
    column = fix_other_axes(column, padded, findings)
    for along, each in axes.items():
        column = fit(column, along, each, findings, _TOO_LONG)
    findings.raise_errors(place)
    if findings:
        warn(findings.diagnostics(), place)

    layout = Layout(column, axes)
    values = layout.pad(column, value)
    model = values if is_tensor(values) else next(filter(is_tensor, rows), None)
    return with_mask_and_lengths(layout, like(values, model))


def _pad_integers(
    rows: list[Any], value: Any, side: Side, multiple_of: int | None
) -> Padded | None:
    """The short way for rows such as token ids, on which the long way's set-up takes longest."""
    if side not in ("right", "left") or not (joined := join_integers(rows, are_ids=False)):
        return None
    flat, lengths = joined
    width = max(lengths)
    if multiple_of is not None:
        width = Axis(multiple_of=multiple_of).width(width)
    if width > WIDEST_AT_ONCE:
        return None
    mask = real_cells(lengths, width, left=side == "left")
    values = spread(flat, mask, checked_pad_value(value, flat.dtype, None), flat.dtype)
    if not is_tensor(rows[0]):
        return Padded(values, mask, np.array(lengths, INT64))
    return Padded(to_tensor(values), to_tensor(mask), to_tensor(np.array(lengths, INT64)))


def _axes_to_pad(column: Ragged, widths: list[Axis], findings: Findings) -> tuple[int, ...]:
    if len(widths) == column.rank:  # A width for each axis leaves no doubt.
        return tuple(range(column.rank))
    if varying := varying_axes(column, findings):
        return varying
    if any(is_resized(column, each) for each in widths):
        return (assume_time_axis(column, findings),)
    return (0,)


def as_rows(rows: Any) -> list[Any]:
    """The rows of a batch as a list that is not empty."""
    if type(rows) is not list:
        rows = _listed(rows)
    if not rows:
        raise refusal("empty-batch", "found 0 rows")
    return list(rows)


def _listed(rows: Any) -> list[Any]:
    if table_columns(rows) is not None:
        fix = "pass one of its columns, or give the whole table to Collator()"
        raise refusal("not-a-batch", f"found a {type(rows).__name__}", fix=fix)
    if isinstance(rows, (str, bytes, Mapping, set, Padded)) or not np.iterable(rows):
        raise refusal("not-a-batch", f"found {brief(rows)}")
    return list(rows)
