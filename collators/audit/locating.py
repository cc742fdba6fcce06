"""Finds where in a batch each row went, by what the collator makes of that row alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from collators.audit.leaves import Path, name_of
from collators.diagnostics.codes import spoken_name
from collators.padding.arrays import Array

_CELLS_COMPARED = 256  # On each axis of floats. So many tell one clip from another.
_LEAST_CORRELATION = 0.99


class Fit(IntEnum):
    """How surely a slot holds a row."""

    NONE = 0
    ALIKE = 1  # In other units, as when it was normalised after padding.
    WITHIN = 2  # Beside something else, as when rows are joined.
    WHOLE = 3  # With nothing but padding.


class Place(NamedTuple):
    """A slot of the batch, and the first of the row's positions there."""

    slot: int
    start: int
    fit: Fit


Places = Mapping[int, Place]  # By row, for the rows that were recognised.


@dataclass
class Column:
    """One array of a batch, beside what it holds when each row is collated alone.

    Attributes:
        slots: The array, with the axis of the rows first.
        alone: By row, without that axis. A row that makes no batch alone is missing.
        axis: Which axis of the batch's own array is that of the rows. None if it has none, since
            their entries lie end to end.
    """

    path: Path
    slots: Array
    alone: dict[int, Array]
    axis: int | None

    @classmethod
    def of(
        cls, path: Path, together: Array, alone: Mapping[int, Array], rows: int
    ) -> Column | None:
        """None if no axis of it counts rows."""
        if not (alone and together.ndim and together.size):
            return None
        ranks = {each.ndim for each in alone.values()}
        if ranks == {together.ndim - 1}:  # The collator squeezes its arrays.
            return cls(path, together, dict(alone), 0)
        if ranks != {together.ndim}:
            return None
        axes = [at for at in range(together.ndim) if all(x.shape[at] == 1 for x in alone.values())]
        if not axes:
            return cls(path, together[None], dict(alone), None) if together.ndim == 1 else None
        axis = next((at for at in axes if together.shape[at] == rows), axes[0])
        entries = {row: each.squeeze(axis) for row, each in alone.items()}
        return cls(path, np.moveaxis(together, axis, 0), entries, axis)

    @property
    def name(self) -> str:
        return spoken_name(name_of(self.path))

    def places_in(self, slot: int, row: int) -> list[Place]:
        found = fits(self.alone[row], self.slots[slot])
        return [Place(slot, start, fit) for start, fit in found]

    def holds(self, slot: int, row: int) -> bool:
        """Whether the slot is that row's entry, padded."""
        return any(place.fit == Fit.WHOLE for place in self.places_in(slot, row))

    def best_places(self, row: int) -> list[Place]:
        places = [each for slot in range(len(self.slots)) for each in self.places_in(slot, row)]
        best = max((each.fit for each in places), default=Fit.NONE)
        return [each for each in places if each.fit == best]

    def locate(self) -> dict[int, Place]:
        """Each row that can be found. Equal rows get different slots."""
        located: dict[int, Place] = {}
        filled: set[int] = set()
        # Longest first, since the end of a long row can pass for the padding of a shorter one.
        for row in sorted(self.alone, key=lambda row: -self.alone[row].size):
            own = self.places_in(row, row) if row < len(self.slots) and row not in filled else []
            places = [each for each in own if each.fit == Fit.WHOLE] or self.best_places(row)
            free = [each for each in places if each.slot not in filled]
            if places and not free and places[0].fit == Fit.WHOLE:
                return {}  # Two rows claim one slot, so one of them was mistaken.
            if free:
                located[row] = min(free, key=lambda each: each.slot != row)
                if located[row].fit == Fit.WHOLE:
                    filled.add(located[row].slot)
        return dict(sorted(located.items()))

    def twins_of(self, slot: int) -> list[int]:
        """The slots that cannot be told from this one, itself among them."""
        equal = [np.array_equal(each, self.slots[slot]) for each in self.slots]
        return [other for other, is_equal in enumerate(equal) if is_equal or other == slot]


def fits(entry: Array, slot: Array) -> list[tuple[int, Fit]]:
    """Where an entry starts in a slot, and how surely.

    >>> [(start, fit.name) for start, fit in fits(np.array([5, 6]), np.array([0, 0, 5, 6]))]
    [(2, 'WHOLE')]
    """
    if entry.ndim != slot.ndim or np.greater(entry.shape, slot.shape).any() or not entry.size:
        return []
    if not entry.ndim:
        return [(0, Fit.WHOLE)] if _likeness(entry, slot) == Fit.WITHIN else []
    found = []
    for corner in _corners(entry, slot):
        cells = tuple(slice(at, at + size) for at, size in zip(corner, entry.shape, strict=True))
        fit = _likeness(entry, slot[cells])
        if fit == Fit.WITHIN and _is_padding_around(cells, slot):
            fit = Fit.WHOLE
        if fit:
            found.append((max(corner), fit))
    return found


def _corners(entry: Array, slot: Array) -> list[tuple[int, ...]]:
    """Tokens may lie anywhere in a slot. Anything else is padded on one side."""
    spare = tuple(np.subtract(slot.shape, entry.shape).tolist())
    if entry.ndim == 1 and entry.dtype.kind in "iu" and entry.min() != entry.max():
        starts = np.arange(spare[0] + 1)
        could_be = (slot[starts] == entry[0]) & (slot[starts + len(entry) - 1] == entry[-1])
        return [(start,) for start in starts[could_be].tolist()]
    return list(dict.fromkeys([(0,) * entry.ndim, spare]))


def _likeness(entry: Array, cells: Array) -> Fit:
    if entry.dtype.kind != "f" and cells.dtype.kind != "f":
        return Fit.WITHIN if np.array_equal(entry, cells) else Fit.NONE
    some = tuple(slice(None, None, 1 + size // _CELLS_COMPARED) for size in entry.shape)
    one, other = (np.ravel(each[some]).astype(float) for each in (entry, cells))
    if np.allclose(one, other, rtol=1e-6, atol=1e-7, equal_nan=True):
        return Fit.WITHIN
    if one.size < _CELLS_COMPARED // 4:
        return Fit.NONE
    with np.errstate(all="ignore"):
        return Fit.ALIKE if np.corrcoef(one, other)[0, 1] > _LEAST_CORRELATION else Fit.NONE


def _is_padding_around(cells: tuple[slice, ...], slot: Array) -> bool:
    is_outside = np.ones(slot.shape, bool)
    is_outside[cells] = False
    rest = slot[is_outside]
    return bool((rest == rest[:1]).all())


def is_same(one: Array, other: Array | None) -> bool:
    return other is not None and np.array_equal(one, other, equal_nan=one.dtype.kind == "f")


def is_cut(entry: Array, slots: Array) -> bool:
    """Whether the slots are too narrow for the entry, and one of them holds a part of it."""
    is_narrower = entry.ndim == slots.ndim - 1 and np.prod(slots.shape[1:]) < entry.size
    return bool(is_narrower) and any(fits(slot, entry) for slot in slots)


def describe_cut(column: Column, row: int) -> str:
    alone, found = column.alone[row].shape, column.slots.shape[1:]
    return f"alone its shape is {alone}, and in the batch {found}"
