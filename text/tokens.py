"""Token ids with the columns that align to them, which are cut and padded as one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array
from collators.padding.columns import check_aligned
from collators.padding.fill import Layout
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, too_long


class Tokens:
    """One sequence a row.

    Attributes:
        columns: The ids, then each column that has a value for every token, by its batch key.
        came_padded: The rows' lengths before their padding was removed. The batch keeps that width.
    """

    def __init__(self, key: str, ids: Ragged) -> None:
        self.columns = {key: ids}
        self.came_padded: Array | None = None
        self._key = key

    @property
    def ids(self) -> Ragged:
        return self.columns[self._key]

    def add(self, key: str, column: Ragged, findings: Findings, fix: str = "") -> Ragged:
        """Add a column. A misaligned row is reported, and blanked so that rules can go on."""
        if not check_aligned(column, self.ids, findings, fix=fix):
            rows = [
                row if len(row) == size else np.zeros((size, *row.shape[1:]), row.dtype)
                for row, size in zip(column.rows, self.ids.sizes(0), strict=True)
            ]
            column = Ragged.of(column.name, rows)
        self.columns[key] = column
        return column

    def compress(self, cells: Array) -> None:
        self.columns = {key: column.compress(cells) for key, column in self.columns.items()}

    def strip_padding(self, real: Array, leading: bool = True) -> Array:
        """Remove the ends of each row where `real` is false, and return what is left of it."""
        ids = self.ids
        seen = np.append(0, np.cumsum(real))
        before, total = (
            np.repeat(seen[at], ids.lengths) for at in (ids.offsets[:-1], ids.offsets[1:])
        )
        kept = seen[:-1] < total
        if leading:
            kept &= seen[1:] > before
        self.came_padded = ids.lengths
        self.compress(kept)
        return np.asarray(real[kept])

    def fit(self, axis: Axis, kept: Array | int, findings: Findings, fix: str = "") -> None:
        """Report rows that are too long, or cut them and spare the `kept` outermost tokens."""
        ids, limit = self.ids, axis.limit
        if limit is None or not (over := ids.lengths > limit).any():
            return
        if not axis.truncate:
            ids.flag(findings, "too-long", over, lambda row: too_long(ids.lengths[row], limit), fix)
            return
        from_start = ids.positions()
        from_end = np.repeat(ids.lengths, ids.lengths) - 1 - from_start
        if axis.truncate == "left":
            from_start, from_end = from_end, from_start
        spared = np.repeat(np.minimum(kept * over, limit - 1), ids.lengths)
        self.compress((from_start < limit - spared) | (from_end < spared))

    def layout(self, axis: Axis, ceiling: int | None) -> Layout:
        if (
            self.came_padded is not None
            and (least := int(self.came_padded.max())) > axis.min_length
        ):
            axis = replace(axis, min_length=min(least, axis.limit or least))
        return Layout(self.ids, {0: axis}, ceiling)

    def pad(self, layout: Layout, values: Mapping[str, Any]) -> dict[str, Any]:
        """Every column, padded with its entry in `values`, or with 0."""
        return {key: layout.pad(column, values.get(key, 0)) for key, column in self.columns.items()}


def special_run(ids: Ragged, special: tuple[int, ...], most: int, at_start: bool) -> Array:
    """How many special tokens, up to `most`, each row ends or starts with."""
    run, unbroken = np.zeros(len(ids), np.int64), np.ones(len(ids), bool)
    for step in range(most):
        unbroken &= np.isin(ids.at(step if at_start else ~step), special)
        run += unbroken
    return run
