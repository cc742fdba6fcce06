"""`Tokens`: token ids with the columns that align to them, which are cut and padded as one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.findings import Findings
from collators.engine.parts import Part
from collators.padding.arrays import Array, on_host
from collators.padding.columns import check_aligned
from collators.padding.fill import Layout
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, too_long
from collators.text.shifting import Shift


@dataclass(frozen=True)
class Padding:
    """How tokens go into a batch.

    Attributes:
        ceiling: The model's last position, which rounding a width up must not pass.
        values: What pads each column that does not take the usual value.
        mask_key: The key of a mask to add, unless the rows brought theirs.
        first_position: Where `position_ids` count from, if padding on the left needs them.
        shift: Makes `decoder_input_ids`, unless the rows brought theirs.
        model_shifts: Whether a causal model moves its labels one position to the left itself.
        ignored: What stands in the labels wherever the loss should not count.
    """

    axis: Axis = field(default_factory=Axis)
    ceiling: int | None = None
    values: Mapping[str, int] = field(default_factory=dict)
    mask_key: str | None = None
    first_position: int | None = None
    shift: Shift | None = None
    model_shifts: bool = True
    ignored: int = IGNORE

    def value_for(self, key: str) -> int:
        if key in self.values:
            return self.values[key]
        if key.endswith(("labels", "tags")):
            return IGNORE
        return {"special_tokens_mask": 1, "word_ids": -1}.get(key, 0)


class Tokens(Part):
    """The token ids of each row, with the columns that have a value for each token."""

    def __init__(self, key: str, ids: Ragged, padding: Padding | None = None) -> None:
        self.key = key
        #: The ids, then each column that has a value for every token, by its key in the batch.
        self.columns = {key: ids}
        self.padding = padding or Padding()
        #: The rows' lengths before their padding was removed. The batch keeps that width.
        self.came_padded: Array | None = None
        #: For speech, each row's transcript where its ids alone would not spell it out.
        self.transcripts: dict[int, str] = {}

    @property
    def ids(self) -> Ragged:
        return self.columns[self.key]

    @property
    def name(self) -> str | None:
        return self.ids.name

    @property
    def lengths(self) -> Array:
        """Each row's number of tokens."""
        return self.ids.lengths

    @property
    def rows(self) -> list[Array]:
        """Each row's ids."""
        return self.ids.rows

    @property
    def widths(self) -> Array:
        if self.came_padded is None:
            return self.lengths
        return np.asarray(np.minimum(self.came_padded, self.padding.axis.limit or self.came_padded))

    def column(self, key: str) -> list[Array] | None:
        """Each row's values of a column that goes with the ids, such as `"labels"`, or None."""
        return self.columns[key].rows if key in self.columns else None

    def add(self, key: str, column: Ragged, findings: Findings, fix: str = "") -> Ragged:
        """Add a column. A misaligned row is reported, and blanked so that rules can go on."""
        if not check_aligned(column, self.ids, findings, fix=fix):
            rows = [
                row if len(row) == size else np.zeros((size, *row.shape[1:]), on_host(row).dtype)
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
        seen = np.append(0, np.cumsum(real))  # The real cells before each cell.
        before_row = np.repeat(seen[ids.offsets[:-1]], ids.lengths)
        through_row = np.repeat(seen[ids.offsets[1:]], ids.lengths)
        kept = seen[:-1] < through_row
        if leading:
            kept &= seen[1:] > before_row
        self.came_padded = ids.lengths
        self.compress(kept)
        return np.asarray(real[kept])

    def fit(self, kept: Array | int, findings: Findings, fix: str = "") -> None:
        """Report rows that are too long, or cut them and spare the `kept` outermost tokens."""
        ids, axis = self.ids, self.padding.axis
        limit = axis.limit
        if limit is None or not (over := ids.lengths > limit).any():
            return
        if not axis.truncate:

            def detail(row: int) -> str:
                if row in findings.abridged:
                    return f"its length is far over the limit of {limit:,}"
                return too_long(ids.lengths[row], limit)

            ids.flag(findings, "too-long", over, detail, fix)
            return
        from_start = ids.positions()
        from_end = np.repeat(ids.lengths, ids.lengths) - 1 - from_start
        if axis.truncate == "left":
            from_start, from_end = from_end, from_start
        spared = np.repeat(np.minimum(kept * over, limit - 1), ids.lengths)
        self.compress((from_start < limit - spared) | (from_end < spared))

    def pad(self) -> dict[str, Any]:
        padding, layout = self.padding, self._layout()
        batch = {
            key: layout.pad(column, padding.value_for(key)) for key, column in self.columns.items()
        }
        if padding.mask_key and padding.mask_key not in batch:
            batch[padding.mask_key] = layout.mask(np.int64)
        if layout.left and padding.first_position is not None and "position_ids" not in batch:
            positions = self.ids.positions() + padding.first_position
            batch["position_ids"] = layout.pad(self.ids.with_flat(positions))
        if padding.shift and "decoder_input_ids" not in batch:
            # Label smoothing takes the labels away before the model could shift them.
            batch["decoder_input_ids"] = padding.shift(batch["labels"])
        if padding.ignored != IGNORE and "labels" in batch:
            batch["labels"][batch["labels"] == IGNORE] = padding.ignored
        return batch

    def unpadded(self) -> Mapping[str, Sequence[Any]]:
        return {key: column.rows for key, column in self.columns.items()}

    def _layout(self) -> Layout:
        axis = self.padding.axis
        if self.came_padded is not None:
            axis = replace(axis, min_length=max(axis.min_length, int(self.widths.max())))
        return Layout(self.ids, {0: axis}, self.padding.ceiling)


def special_run(ids: Ragged, special: tuple[int, ...], most: int, at_start: bool) -> Array:
    """How many special tokens, up to `most`, each row ends or starts with."""
    run, unbroken = np.zeros(len(ids), np.int64), np.ones(len(ids), bool)
    for step in range(most):
        unbroken &= np.isin(ids.at(step if at_start else -1 - step), special)
        run += unbroken
    return run


def interleave(pieces: Sequence[tuple[Tokens, Sequence[int]]]) -> Tokens:
    """One part from several, each with the places of its rows. Absent labels are the ids."""
    first = pieces[0][0]
    order = np.argsort(np.concatenate([places for _, places in pieces]))
    joined = Tokens(first.key, first.ids, first.padding)
    for key in dict.fromkeys(key for tokens, _ in pieces for key in tokens.columns):
        rows: list[Any] = []
        for tokens, _ in pieces:
            stand_in = tokens.ids.flat if key == "labels" else np.zeros_like(tokens.ids.flat)
            rows += tokens.column(key) or tokens.ids.with_flat(stand_in).rows
        joined.columns[key] = Ragged.of(first.name, [rows[at] for at in order])
    return joined
