"""Which axes of a row are padded: those that are named, or those on which the rows differ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import has_holes
from collators.padding.columns import fix_sizes
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis


def resolve_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """Axes of a row as positions counted from the front."""
    axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    valid = [int(a) % rank for a in axes if isinstance(a, Integral) and -rank <= int(a) < rank]
    if not axes or len(set(valid)) != len(axes):
        raise refusal("bad-option", f"axis is {brief(axis)}, but a row has {count(rank, 'axis')}")
    return tuple(valid)


def varying_axes(column: Ragged, findings: Findings) -> tuple[int, ...]:
    """The axes on which the rows differ. An empty row differs on the first."""
    if column.rank == 0:
        return ()
    if column.rank == 1:
        return (0,) if column.shortest != column.longest else ()
    sound = [row for at, row in enumerate(column.rows) if at not in findings.refused]
    filled = [row for row in sound if any(row.shape)]
    if any(map(has_holes, filled)):
        return tuple(range(column.rank))
    axes = [axis for axis in range(column.rank) if len({row.shape[axis] for row in filled}) > 1]
    if not axes and len(filled) < len(sound):
        return (0,)
    return tuple(axes)


def shape_of_most(column: Ragged) -> tuple[int, ...]:
    """The shape of rows that do not differ. A row that was refused is empty, and has no say."""
    if column.rank == 1:
        return (column.longest,)
    return max((tuple(row.shape) for row in column.rows), key=sum)


def is_resized(column: Ragged, axis: Axis) -> bool:
    """Whether these widths would change rows that do not differ, along any of their axes."""
    return any(axis.changes(size) for size in shape_of_most(column))


def assume_time_axis(column: Ragged, findings: Findings) -> int:
    """The axis to pad when it matters and the rows do not tell. The user is warned."""
    along = likely_time_axis(shape_of_most(column))
    detail = f"{describe_equal_rows(column)}; axis {along} was taken for time"
    findings.add("time-axis-unknown", column.name, None, detail)
    return along


def likely_time_axis(shape: Iterable[int]) -> int:
    """The first whose size is not 1, since torchaudio puts a channel axis before the samples."""
    return next((along for along, size in enumerate(shape) if size != 1), 0)


def describe_equal_rows(column: Ragged) -> str:
    rows = "the one row has" if len(column) == 1 else "every row has"
    return f"{rows} shape {shape_of_most(column)}"


def fix_other_axes(column: Ragged, padded: Sequence[int], findings: Findings) -> Ragged:
    """Require that the rows agree on each axis that is not padded."""
    fixed = dict.fromkeys(along for along in range(column.rank) if along not in padded)
    if not fixed:
        return column
    if any(holes := list(map(has_holes, column.rows))):
        column.flag(findings, "wrong-size", np.array(holes), "its inner lists differ in length")
    return fix_sizes(column, fixed, findings)
