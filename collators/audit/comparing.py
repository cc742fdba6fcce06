"""Compares a batch with its rows. Batch mates may add padding to a row, and nothing else.

A collator may do anything to a row, so the standard is what it makes of that row alone. Only what
is positively seen is reported: a value that merely cannot be traced is no fault.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from collators.audit.cells import trailing
from collators.audit.leaves import Arrays, Path, arrays_in, key_of, name_of
from collators.audit.locating import Column, Fit, Place, fits
from collators.audit.own_values import check_own_values, describe_targets
from collators.audit.trial import attempt
from collators.conventions import IGNORE, LOSS_MASKS, MODEL_INPUTS
from collators.diagnostics.catalogue import reworded
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count, listing
from collators.padding.arrays import Array

_MASKS = ("attention_mask", "padding_mask")
_SCATTERED = reworded(
    "rows-mixed",
    headline="{field} is spread over several rows of the batch",
    cause="each row gets sequences of other rows, as a question gets another's choices",
)
_FROM_THE_START = (
    "build each row's labels before padding, and pad them on the same side as the ids; "
    "with padding on the left, a prompt does not start at position 0"
)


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
        array = self.alone.get(-1 if row is None else row, {}).get(path)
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
            path for one, other in pairs for path in one if not _same(one[path], other.get(path))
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
        self._check_all_are_there(lead)
        others = [each for each in steady.values() if each is not lead]
        if not any(map(self._tells_the_order, others)):
            # Labels say most, and one array that is out of order is enough to show the cause.
            for column in sorted(others, key=lambda each: "label" not in key_of(each.path)):
                if not self.findings.has_errors:
                    self._check_order(column, lead)
        if self.findings:
            return
        for column in others:
            self._check_values(column, lead)
        # Our collators cut a row or change its labels only when they are asked to.
        if self.findings or self._reaches_ours:
            return
        for row in self.alone:
            named = {key_of(path): column.alone[row] for path, column in steady.items()}
            check_own_values(self._collator, self.rows[row], named, row, self.findings)

    def _check_all_are_there(self, lead: Column) -> None:
        name, slots = name_of(lead.path), range(len(lead.slots))
        is_one_each = all(place.fit == Fit.WHOLE for place in self.places.values())
        free = set(slots) - {place.slot for place in self.places.values()}
        # A free slot that holds none of the rows may hold a missing one, in a form of its own.
        is_full = all(any(lead.holds(slot, row) for row in self.places) for slot in free)
        for row in [row for row in lead.alone if row not in self.places]:
            if _is_cut(lead.alone[row], lead.slots):
                self.findings.add("row-cut", name, row, _describe_cut(lead, row))
            elif len(spread := _slots_with_its_lines(lead, row)) > 1:
                detail = f"its sequences lie at the indices {listing(spread)} of the batch"
                fix = "flatten the sequences row by row, before you pad and reshape them"
                self.findings.add(_SCATTERED, name, row, detail, fix)
            elif self.places and is_one_each and is_full:
                detail = f"none of the batch's {count(len(slots), 'row')} holds it"
                self.findings.add("row-lost", name, row, detail)

    def _tells_the_order(self, column: Column) -> bool:
        """Some batches say how they were sorted, so that the model can undo that."""
        slots = [self.places[row].slot for row in sorted(self.places)]
        is_index = all(entry.ndim == 0 and entry == 0 for entry in column.alone.values())
        return is_index and column.slots.tolist() in (slots, np.argsort(slots).tolist())

    def _check_order(self, column: Column, lead: Column) -> None:
        if column.axis is None:
            self._check_order_end_to_end(column, lead)
            return
        if len(column.slots) != len(lead.slots):
            return
        details = {}
        for row, place in self.places.items():
            if column.holds(place.slot, row):
                continue
            if any(column.holds(slot, row) for slot in _could_be_in(lead, place, row)):
                continue
            other = next((each for each in column.alone if column.holds(place.slot, each)), None)
            went_to = [slot for slot in range(len(column.slots)) if column.holds(slot, row)]
            if other is None or not went_to:
                return  # It is no reordering.
            details[row] = (
                f"its {lead.name} is at index {place.slot} of the batch, "
                f"and its {column.name} at index {went_to[0]}"
            )
        for row, detail in details.items():
            self.findings.add("rows-mixed", name_of(column.path), row, detail)

    def _check_order_end_to_end(self, column: Column, lead: Column) -> None:
        """As the targets of `CTCLoss` may be."""
        in_batch = sorted(self.places, key=lambda row: self.places[row])
        as_given = sorted(self.places)
        if len(as_given) < len(self.rows):
            return
        joined = [
            np.concatenate([column.alone[r] for r in order]) for order in (in_batch, as_given)
        ]
        if _same(column.slots[0], joined[0]) or not _same(column.slots[0], joined[1]):
            return
        if all(len(lead.twins_of(place.slot)) == 1 for place in self.places.values()):
            detail = f"{lead.name} was reordered, and this is joined in the order given"
            for row in [row for row, other in zip(as_given, in_batch, strict=True) if row != other]:
                self.findings.add("rows-mixed", name_of(column.path), row, detail)

    def _check_values(self, column: Column, lead: Column) -> None:
        if len(column.slots) != len(lead.slots) or column.axis is None:
            return
        key, is_aligned = key_of(column.path), _is_aligned(column, lead)
        for row, place in self.places.items():
            if key == "mask" or key.endswith(_MASKS):
                if is_aligned and place.fit == Fit.WHOLE:
                    self._check_mask(column, lead, row)
            elif is_aligned and _says_what_is_learnt(column):
                self._check_targets(column, lead, row)
            elif column.slots.ndim == 1:
                self._check_length(column, row)
            elif "label" in key and _is_cut(column.alone[row], column.slots[place.slot, None]):
                self.findings.add("row-cut", name_of(column.path), row, _describe_cut(column, row))

    def _check_mask(self, column: Column, lead: Column, row: int) -> None:
        slot, start, _ = self.places[row]
        alone, mask = column.alone[row], column.slots[slot]
        padding = len(mask) - len(alone)
        starts = [each.start for each in lead.places_in(slot, row)]
        if key_of(column.path).endswith("key_padding_mask") and alone.dtype == bool and alone.all():
            detail = "it is True at every real position, and torch ignores those that are True"
            fix = "invert it, as in ids == pad_id"
        elif padding and (mask == mask[0]).all():
            detail = f"it shows {count(padding, 'position')} of padding"
            fix = "build the mask from each row's length before padding"
        elif not any(_same(alone, mask[at : at + len(alone)]) for at in starts):
            wrong = np.count_nonzero(alone != mask[start : start + len(alone)])
            detail = f"it is wrong at {count(int(wrong), 'position')} of the row's own"
            fix = "pad the mask on the same side as the input"
        else:
            return
        if len(lead.twins_of(slot)) == 1:
            self.findings.add("bad-mask", name_of(column.path), row, detail, fix)

    def _check_targets(self, column: Column, lead: Column, row: int) -> None:
        alone, place = column.alone[row], self.places[row]

        def at(where: Place) -> Array:
            return np.asarray(column.slots[where.slot, where.start : where.start + len(alone)])

        # Nothing predicts a row's first token, so its label may be left out or not.
        if _same(alone[1:], at(place)[1:]):
            return
        if any(_same(alone[1:], at(other)[1:]) for other in lead.best_places(row)):
            return
        is_mask = key_of(column.path) in LOSS_MASKS
        own, found = (each != (0 if is_mask else IGNORE) for each in (alone, at(place)))
        detail = f"alone it has {describe_targets(own)}, and in the batch {describe_targets(found)}"
        if _same(own, found):
            detail = "its targets are other tokens in the batch than when it is alone"
        fix = _FROM_THE_START if place.start else ""
        self.findings.add("labels-changed", name_of(column.path), row, detail, fix)

    def _check_length(self, column: Column, row: int) -> None:
        own, found = column.alone[row], column.slots[self.places[row].slot]
        if own == found or column.slots.dtype.kind not in "iu":
            return
        for measured in self.columns.values():
            is_its_length = all(column.alone[r] in each.shape for r, each in measured.alone.items())
            if (
                is_its_length
                and (column.slots == found).all()
                and found in measured.slots.shape[1:]
            ):
                detail = f"it is {found}, the width of {measured.name}; the row has {own}"
                self.findings.add("wrong-length", name_of(column.path), row, detail)


def _could_be_in(lead: Column, place: Place, row: int) -> list[int]:
    if place.fit == Fit.WHOLE:
        return lead.twins_of(place.slot)
    return [each.slot for each in lead.best_places(row)]


def _same(one: Array, other: Array | None) -> bool:
    return other is not None and np.array_equal(one, other, equal_nan=one.dtype.kind == "f")


def _how_telling(column: Column) -> tuple[bool, bool, int]:
    size = sum(each.size for each in column.alone.values())
    return key_of(column.path) in MODEL_INPUTS, _varies(column), size


def _varies(column: Column) -> bool:
    return any(each.size > 1 and each.min() != each.max() for each in column.alone.values())


def _slots_with_its_lines(lead: Column, row: int) -> list[int]:
    """For a row of several sequences that no slot holds: where they went, if all are found."""
    entry = lead.alone[row]
    if entry.ndim != 2 or lead.slots.ndim != 3 or entry.dtype.kind not in "iu":
        return []
    found = []
    for line in entry:
        tokens = line[~trailing(line[None] == line[-1])[0]]  # Without its padding.
        slots = (
            at for at, slot in enumerate(lead.slots) if any(fits(tokens, each) for each in slot)
        )
        found.append(next(slots, None))
    return [] if None in found else sorted({slot for slot in found if slot is not None})


def _is_aligned(column: Column, lead: Column) -> bool:
    """Whether it has a value for each position of the input."""
    sizes = [(entry.shape, lead.alone[row].shape[:1]) for row, entry in column.alone.items()]
    is_as_wide = column.slots.ndim == 2 and column.slots.shape == lead.slots.shape[:2]
    return is_as_wide and all(own == other for own, other in sizes)


def _says_what_is_learnt(column: Column) -> bool:
    return key_of(column.path) in ("labels", *LOSS_MASKS) or bool((column.slots == IGNORE).any())


def _is_cut(entry: Array, slots: Array) -> bool:
    is_narrower = entry.ndim == slots.ndim - 1 and np.prod(slots.shape[1:]) < entry.size
    return bool(is_narrower) and any(fits(slot, entry) for slot in slots)


def _describe_cut(column: Column, row: int) -> str:
    alone, found = column.alone[row].shape, column.slots.shape[1:]
    return f"alone its shape is {alone}, and in the batch {found}"
