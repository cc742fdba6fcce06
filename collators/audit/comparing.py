"""Compares a batch with its rows. Batch mates may add padding to a row, and nothing else.

A collator may do anything to a row, so the standard is what it makes of that row alone. Only what
is positively seen is reported: a value that merely cannot be traced is no fault.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

from collators.audit.batch_order import check_all_are_there, check_order
from collators.audit.batch_values import check_values
from collators.audit.leaves import Arrays, Path, arrays_in, key_of
from collators.audit.locating import Column, Fit, Place, is_same
from collators.audit.own_values import check_own_values
from collators.audit.trial import attempt
from collators.conventions import MODEL_INPUTS
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array


class Comparison:
    """A batch, with each of its rows as the same collator gives it alone.

    Attributes:
        together, alone: The arrays of the batch, and of each row that makes a batch by itself.
        lead: The model's input, by which rows are recognised.
        places: Where each row that was recognised lies.
    """

    def __init__(self, collator: Any, rows: list[Any], batch: Any) -> None:
        self._collator, self.rows = collator, rows
        self.together = arrays_in(batch)
        self.alone = self._collated_alone()
        self.columns = self._columns_by_row()
        self._compare(random=set())
        exact = [place for place in self.places.values() if place.fit > Fit.ALIKE]
        if (self.findings or len(exact) < len(self.alone)) and self.random_paths:
            self._compare(self.random_paths)

    @property
    def owners(self) -> list[int | None]:
        """The row in each slot, where it holds just one."""
        if self.lead is None:
            return list(range(len(self.rows)))
        owners: list[int | None] = [None] * len(self.lead.slots)
        shared = Counter(place.slot for place in self.places.values())
        for row, place in self.places.items():
            owners[place.slot] = row if shared[place.slot] == 1 else None
        if len(owners) == len(self.rows):  # Those that were not recognised keep their order.
            left = (row for row in range(len(owners)) if row not in owners)
            return [next(left) if owner is None else owner for owner in owners]
        return owners

    def share_of(self, path: Path, row: int) -> Array:
        """A row's entries of an array that is stacked by clip or image. Of any other, the whole."""
        whole, order = self.together[path], self.owners
        if not self._is_stacked(path) or None in order:
            return whole
        start = sum(self._entries(path, each) for each in order[: order.index(row)])
        return whole[start : start + self._entries(path, row)]

    def _entries(self, path: Path, row: int | None) -> int:
        array = None if row is None else self.alone.get(row, {}).get(path)
        return len(array) if array is not None and array.ndim else 0

    def _is_stacked(self, path: Path) -> bool:
        """Whether rows of one prompt each have other numbers of entries there, end to end."""
        rows = range(len(self.rows))
        has_prompts = all(self._entries(("input_ids",), row) == 1 for row in rows)
        entries = [self._entries(path, row) for row in rows]
        is_whole = self.together[path].shape[:1] == (sum(entries),)
        return has_prompts and is_whole and set(entries) != {1}

    def _collated_alone(self) -> dict[int, Arrays]:
        tried = [attempt(self._collator, [row]) for row in self.rows]
        self._reaches_ours = any(each.sightings for each in tried)
        arrays = {row: arrays_in(each.batch) for row, each in enumerate(tried) if not each.error}
        return {row: each for row, each in arrays.items() if each}

    @cached_property
    def random_paths(self) -> set[Path]:
        """The arrays that come out otherwise from the same rows, as masked tokens do."""
        pairs = []
        for _ in range(2):
            pairs.append((self.together, arrays_in(attempt(self._collator, self.rows).batch)))
            again = self._collated_alone()
            pairs += [(arrays, again.get(row, {})) for row, arrays in self.alone.items()]
        return {
            path for one, other in pairs for path in one if not is_same(one[path], other.get(path))
        }

    def _columns_by_row(self) -> dict[Path, Column]:
        """The arrays that have a slot for each row, and that every row gives alone too."""
        columns = {}
        for path, together in self.together.items():
            alone = {row: each[path] for row, each in self.alone.items() if path in each}
            column = Column.of(path, together, alone, len(self.rows))
            if column is not None and len(alone) == len(self.alone) and not self._is_stacked(path):
                columns[path] = column
        return columns

    def _compare(self, random: set[Path]) -> None:
        self.findings = Findings()
        steady = {path: column for path, column in self.columns.items() if path not in random}
        # Beside a random input, its labels may still tell the rows apart.
        telling = [each for each in steady.values() if not random or _varies(each)]
        self.lead = lead = max(telling, key=_how_telling, default=None)
        self.places: dict[int, Place] = {}
        if lead is None:
            return
        self.places = lead.locate()
        others = [each for each in steady.values() if each is not lead]
        check_all_are_there(lead, self.places, self.findings)
        check_order(others, lead, self.places, len(self.rows), self.findings)
        if self.findings:
            return
        for column in others:
            check_values(column, lead, self.places, self.columns.values(), self.findings)
        # Our collators cut a row or change its labels only when they are asked to.
        if self.findings or self._reaches_ours:
            return
        for row in self.alone:
            named = {key_of(path): column.alone[row] for path, column in steady.items()}
            check_own_values(self._collator, self.rows[row], named, row, self.findings)


def _how_telling(column: Column) -> tuple[bool, bool, int]:
    size = sum(each.size for each in column.alone.values())
    return key_of(column.path) in MODEL_INPUTS, _varies(column), size


def _varies(column: Column) -> bool:
    return any(each.size > 1 and each.min() != each.max() for each in column.alone.values())
