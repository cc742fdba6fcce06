"""`Field`: what one column holds, and how a schema of fields is read and padded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.engine.randomness import Randomness, bind, steps_of
from collators.padding.arrays import to_dtype
from collators.padding.columns import check_aligned, fix_sizes, read_column
from collators.padding.fill import Layout, like
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, fit


@dataclass(frozen=True)
class Field:
    """One column of a batch.

    Args:
        shape: A row's axes. A name is a ragged axis, which is padded, and axes of one name must
            agree within a row. A number is a fixed size. `()` is a single number.
        dtype: What to cast to, if nothing is lost. By default, what the rows have.
        pad_value: What the padding holds.
        mask: The key under which to add a mask, with 1 at real cells.
        lengths: The key under which to add each row's length.
        column: The column to read, if it is not the field's own key.
        transform: A callable, or several in order, that turn a row's raw value into its array.
            One with an `rng` parameter is an augmentation: it is given a seeded NumPy generator,
            and is left out in evaluation.
        finite: Whether to refuse NaN and infinity.
    """

    shape: Sequence[str | int]
    dtype: Any = None
    pad_value: Any = 0
    mask: str | None = None
    lengths: str | None = None
    column: str | None = None
    transform: Callable[..., Any] | Sequence[Callable[..., Any]] = ()
    finite: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.shape, (tuple, list)):
            detail = f'shape is {brief(self.shape)}; it takes a tuple, such as ("frames", 80)'
            raise refusal("bad-option", detail)
        for size in self.shape:
            if not isinstance(size, str):
                check_count("a size in shape", -1 if size is None else size, least=0)
        object.__setattr__(self, "shape", tuple(self.shape))
        steps_of(self.transform)
        if self.dtype is not None:
            object.__setattr__(self, "dtype", to_dtype(self.dtype))
        if (self.mask or self.lengths) and not self.ragged:
            raise refusal("bad-option", "a mask or lengths needs a named axis in shape")

    @property
    def ragged(self) -> dict[int, str]:
        return {along: size for along, size in enumerate(self.shape) if isinstance(size, str)}

    def read(self, name: str, values: Sequence[Any], findings: Findings) -> Ragged:
        fixed = {along: size for along, size in enumerate(self.shape) if not isinstance(size, str)}
        column = read_column(
            name,
            values,
            findings,
            dtype=self.dtype,
            rank=len(self.shape),
            finite=self.finite,
            holes=not fixed,
        )
        return fix_sizes(column, fixed, findings)


def each_value(
    step: Callable[[Any], Any], name: str, values: Sequence[Any], findings: Findings
) -> list[Any]:
    """Apply a step to every value. A value that it fails on is reported, and becomes None."""
    results: list[Any] = [None] * len(values)
    for row, value in enumerate(values):
        if value is None:
            findings.add("missing-value", name, row, "found None")
        else:
            with findings.blaming(name, row):
                results[row] = step(value)
    return results


def read_fields(
    draft: Draft,
    fields: Mapping[str, Field],
    axes: Mapping[str, Axis],
    randomness: Randomness | None,
) -> None:
    """Read every field into the draft. Without `randomness`, augmentations are left out."""
    findings = draft.findings
    leads: dict[str, tuple[Ragged, int]] = {}
    for key, field in fields.items():
        name = field.column or key
        if name not in draft.keys:
            raise draft.missing(name, [name])
        values = draft.values(name)
        for step in bind(steps_of(field.transform), randomness):
            values = each_value(step, name, values, findings)
        column = field.read(name, values, findings)
        # Alignment is checked before truncation, which could hide a mismatch.
        for along, axis in field.ragged.items():
            lead, lead_along = leads.setdefault(axis, (column, along))
            check_aligned(column, lead, findings, (along, lead_along))
        for along, axis in field.ragged.items():
            column = fit(column, along, axes[axis], findings)
            if draft.lengths is None:
                draft.lengths = np.array(column.sizes(along))
        draft.columns[key] = column


def pad_fields(
    draft: Draft, fields: Mapping[str, Field], axes: Mapping[str, Axis]
) -> dict[str, Any]:
    batch = {}
    for key, field in fields.items():
        column = draft.columns[key]
        layout = Layout(column, {along: axes[name] for along, name in field.ragged.items()})
        batch[key] = layout.pad(column, field.pad_value)
        if field.mask:
            batch[field.mask] = like(layout.mask(np.int64), batch[key])
        if field.lengths:
            batch[field.lengths] = like(layout.lengths(), batch[key])
    return batch
