"""Processors read rows into parts: checked, unpadded values that pad themselves."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array, on_host
from collators.padding.fill import Layout, like, stack
from collators.padding.padded import with_mask_and_lengths
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis

if TYPE_CHECKING:
    from collators.engine.draft import Draft


class Processor:
    """Reads one modality from the rows. It never changes once built, so threads can share it."""

    #: How its values are cut and padded.
    axis = Axis()
    #: Samples a second, if its lengths count samples.
    sampling_rate: int | None = None

    @property
    def decoding_rate(self) -> int | None:
        """The rate that it decodes audio to, whatever its lengths count."""
        return self.sampling_rate

    @property
    def length_axis(self) -> Axis:
        """How the lengths that it measures are rounded up."""
        return self.axis

    @property
    def window(self) -> float | None:
        """The length that every row costs, whatever its own, if the model's input has one size."""
        return None

    @property
    def settings(self) -> dict[str, Any]:
        """What decides how it prepares raw rows. A store records these."""
        return {}

    @property
    def field_columns(self) -> Collection[str]:
        """The columns that it reads as plain numbers, whatever their names suggest."""
        return ()

    def check_setup(self, findings: Findings) -> None:
        """Report what does not suit the model. This is a dear check."""

    def marks(self) -> dict[str, str]:
        """What its prepared rows need, to be told from raw ones."""
        return {}

    def measure(self, draft: Draft) -> Array | None:
        """Each row's length, if that is known without reading the rows whole."""
        return None


class Part:
    """One entry for each row, or with `owners` several, such as a question's choices.

    Attributes:
        owners: The row that each entry came from.
    """

    owners: Sequence[int] | None = None
    sampling_rate: int | None = None

    @property
    def name(self) -> str | None:
        """The column in the user's rows."""
        raise NotImplementedError

    @property
    def lengths(self) -> Array:
        raise NotImplementedError

    @property
    def widths(self) -> Array:
        """How wide each entry makes a batch."""
        return self.lengths

    def pad(self) -> dict[str, Any]:
        """This part's entries of the batch, as a dict of padded NumPy arrays."""
        raise NotImplementedError

    def unpadded(self) -> Mapping[str, Sequence[Any]]:
        """Its columns of prepared rows."""
        raise NotImplementedError

    def by_row(self, sizes: Array, rows: int) -> Array:
        """For each row, the largest size among its entries."""
        if self.owners is None:
            return sizes
        largest = np.zeros(rows, np.int64)
        np.maximum.at(largest, self.owners, sizes)
        return largest


class Values(Part):
    """A column of numbers that has been read: a class, a score or an array for each row."""

    def __init__(
        self,
        key: str,
        column: Ragged,
        axes: Mapping[int, Axis] | None = None,
        pad_value: Any = 0,
        mask_key: str | None = None,
        lengths_key: str | None = None,
        mask_dtype: Any = np.int64,
    ) -> None:
        self.key = key
        self.column = column
        self.axes = axes or {}
        self._pad_value = pad_value
        self._mask_key = mask_key
        self._lengths_key = lengths_key
        self._mask_dtype = mask_dtype

    @property
    def name(self) -> str | None:
        return self.column.name

    @property
    def lengths(self) -> Array:
        """Each row's size along its first padded axis. A single number counts as 1."""
        return np.array(self.column.sizes(min(self.axes, default=0)))

    @property
    def rows(self) -> list[Any]:
        """An array for each row."""
        return self.column.rows

    @property
    def array(self) -> Array:
        """All rows in one NumPy array, padded if they need it."""
        return on_host(self.padded())

    def padded(self) -> Any:
        if not self.axes:
            return stack(self.column)
        return self._layout().pad(self.column, self._pad_value)

    def output(self, with_lengths: bool) -> Any:
        """The padded array, or a `Padded` if lengths are wanted and a row has an axis."""
        if with_lengths and self.column.rank:
            layout = self._layout()
            return with_mask_and_lengths(layout, layout.pad(self.column, self._pad_value))
        return self.padded()

    def pad(self, with_lengths: bool = False) -> dict[str, Any]:
        if not (self._mask_key or self._lengths_key):
            return {self.key: self.output(with_lengths)}
        layout = self._layout()
        values = layout.pad(self.column, self._pad_value)
        batch = {self.key: with_mask_and_lengths(layout, values) if with_lengths else values}
        if self._mask_key:
            batch[self._mask_key] = like(layout.mask(self._mask_dtype), values)
        if self._lengths_key:
            batch[self._lengths_key] = like(layout.lengths(), values)
        return batch

    def _layout(self) -> Layout:
        # Rows of a fixed size count along their first axis.
        return Layout(self.column, self.axes or {0: Axis()})

    def unpadded(self) -> Mapping[str, Sequence[Any]]:
        return {self.key: self.column.rows}


def parts_in(parts: Any) -> list[Part]:
    """The parts in what a task has read: one part, or a tuple, dict or dataclass of them."""
    if isinstance(parts, Part):
        return [parts]
    if isinstance(parts, (tuple, list)):
        members: Iterable[Any] = parts
    elif isinstance(parts, Mapping):
        members = parts.values()
    else:
        members = getattr(parts, "__dict__", {}).values()
    found = []
    for member in members:
        if isinstance(member, Part):
            found.append(member)
        elif isinstance(member, dict):  # As a `Schema` gives its fields.
            found += [each for each in member.values() if isinstance(each, Part)]
    if not found:
        raise TypeError(f"read must return what its processors read; it returned {parts!r:.60}")
    return found


def merge(columns: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The keys of several parts in one dict. Two outputs never share a key."""
    merged: dict[str, Any] = {}
    for each in columns:
        if not merged.keys().isdisjoint(each):
            key = next(key for key in each if key in merged)
            fix = "give one of them another key, with key= or mask_key= on its processor"
            raise refusal("bad-option", f'two parts of the batch have the key "{key}"', fix=fix)
        merged.update(each)
    return merged
