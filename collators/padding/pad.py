"""`pad`: ragged rows to one array, with its mask and lengths."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import has_holes, is_tensor, to_dtype
from collators.padding.columns import fix_sizes, read_column, varying_axes
from collators.padding.fill import Layout, like
from collators.padding.widths import Axis, Side, fit

_TOO_LONG = "raise length, or cut with truncate=True"


@dataclass(frozen=True, eq=False)
class Padded:
    """The result of `pad`: NumPy arrays, or tensors if the rows were tensors.

    Attributes:
        values: The padded rows, with the batch as the first axis.
        mask: True at real cells. It has the batch axis and each padded axis.
        lengths: Each row's length; with several padded axes, one column for each.
        axes: Which axes of a row were padded.
    """

    values: Any
    mask: Any
    lengths: Any
    axes: tuple[int, ...] = (0,)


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

    >>> out = pad([[5, 6, 7], [8]], multiple_of=4)
    >>> out.values.tolist(), out.lengths.tolist()
    ([[5, 6, 7, 0], [8, 0, 0, 0]], [3, 1])

    Args:
        rows: Lists, arrays or tensors of one rank.
        value: What the padding holds.
        side: Where the padding goes.
        length: A fixed width, or one for each axis in `axis`. By default, the longest row's.
        multiple_of: Round the width up to a multiple of this.
        buckets: Pad to the narrowest of these widths that holds the longest row.
        axis: The axis or axes of a row to pad; rows must agree on the others. By default,
            whichever axes differ, or the first if none does.
        dtype: By default, the narrowest that holds every row.
        truncate: Cut rows that are too long. True and `"right"` remove the end of a row, and
            `"left"` its start.
    """
    rows = as_rows(rows)
    findings = Findings()
    dtype = None if dtype is None else to_dtype(dtype)
    column = read_column(None, rows, findings, dtype=dtype, finite=False, holes=True)
    place = f"a batch of {count(len(rows), 'row')}"
    findings.raise_errors(place)
    if column.rank == 0:
        detail = "the rows are single numbers, which have no axis to pad"
        raise refusal("wrong-rank", detail, fix="pass a list of sequences, as in [[1, 2], [3]]")

    padded = varying_axes(column, findings) if axis is None else resolve_axes(axis, column.rank)
    lengths = list(length) if isinstance(length, Sequence) else [length] * len(padded)
    if len(lengths) != len(padded):
        raise refusal("bad-option", f"length has {len(lengths)} entries for the axes {padded}")
    axes = {
        along: Axis(width, None, 0, multiple_of, buckets, side, truncate)
        for along, width in zip(padded, lengths, strict=True)
    }
    if fixed := dict.fromkeys(along for along in range(column.rank) if along not in axes):
        holes = np.array([has_holes(row) for row in column.rows])
        column.flag(findings, "wrong-size", holes, "its inner lists differ in length")
        column = fix_sizes(column, fixed, findings)
    for along, each in axes.items():
        column = fit(column, along, each, findings, _TOO_LONG)
    findings.raise_errors(place)

    layout = Layout(column, axes)
    values = layout.pad(column, value)
    model = values if is_tensor(values) else next(filter(is_tensor, rows), None)
    return Padded(
        like(values, model),
        like(layout.mask(), model),
        like(layout.lengths(), model),
        tuple(layout.sizes),
    )


def as_rows(rows: Any) -> list[Any]:
    """The rows of a batch as a list that is not empty."""
    if isinstance(rows, (str, bytes, Mapping, set)) or not np.iterable(rows):
        raise refusal("not-a-batch", f"found {brief(rows)}")
    listed = list(rows)
    if not listed:
        raise refusal("empty-batch", "found 0 rows")
    return listed


def resolve_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """Axes of a row as positions counted from the front."""
    axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    valid = [int(a) % rank for a in axes if isinstance(a, Integral) and -rank <= int(a) < rank]
    if not axes or len(set(valid)) != len(axes):
        raise refusal("bad-option", f"axis is {brief(axis)}, but a row has {count(rank, 'axis')}")
    return tuple(valid)
