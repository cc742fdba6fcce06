"""Whether every row is in its batch, and all arrays of the batch have the rows in one order."""

from __future__ import annotations

import numpy as np

from collators.audit.cells import trailing
from collators.audit.leaves import key_of, name_of
from collators.audit.locating import Column, Fit, Place, Places, describe_cut, fits, is_cut, is_same
from collators.diagnostics.catalogue import reworded
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count, listing

_SCATTERED = reworded(
    "rows-mixed",
    headline="{field} is spread over several rows of the batch",
    cause="each row gets sequences of other rows, as a question gets another's choices",
)


def check_all_are_there(lead: Column, places: Places, findings: Findings) -> None:
    """Say what became of each row that was not recognised in `lead`, the model's input."""
    name, slots = name_of(lead.path), range(len(lead.slots))
    is_one_each = all(place.fit == Fit.WHOLE for place in places.values())
    free = set(slots) - {place.slot for place in places.values()}
    # A free slot that holds none of the rows may hold a missing one, in a form of its own.
    is_full = all(any(lead.holds(slot, row) for row in places) for slot in free)
    for row in [row for row in lead.alone if row not in places]:
        if is_cut(lead.alone[row], lead.slots):
            findings.add("row-cut", name, row, describe_cut(lead, row))
        elif len(spread := _slots_with_its_lines(lead, row)) > 1:
            detail = f"its sequences lie at the indices {listing(spread)} of the batch"
            fix = "flatten the sequences row by row, before you pad and reshape them"
            findings.add(_SCATTERED, name, row, detail, fix)
        elif places and is_one_each and is_full:
            detail = f"none of the batch's {count(len(slots), 'row')} holds it"
            findings.add("row-lost", name, row, detail)


def check_order(
    others: list[Column], lead: Column, places: Places, rows: int, findings: Findings
) -> None:
    """The `others` must have the rows in the order of `lead`."""
    if any(_tells_the_order(column, places) for column in others):
        return
    # Labels say most, and one array that is out of order is enough to show the cause.
    for column in sorted(others, key=lambda each: "label" not in key_of(each.path)):
        if findings.has_errors:
            return
        if column.axis is None:
            if len(places) == rows:
                _check_end_to_end(column, lead, places, findings)
        elif len(column.slots) == len(lead.slots):
            _check_by_slot(column, lead, places, findings)


def _tells_the_order(column: Column, places: Places) -> bool:
    """Some batches say how they were sorted, so that the model can undo that."""
    slots = [places[row].slot for row in sorted(places)]
    is_index = all(entry.ndim == 0 and entry == 0 for entry in column.alone.values())
    return is_index and column.slots.tolist() in (slots, np.argsort(slots).tolist())


def _check_by_slot(column: Column, lead: Column, places: Places, findings: Findings) -> None:
    details = {}
    for row, place in places.items():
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
        findings.add("rows-mixed", name_of(column.path), row, detail)


def _check_end_to_end(column: Column, lead: Column, places: Places, findings: Findings) -> None:
    """As the targets of `CTCLoss` may be."""
    in_batch = sorted(places, key=lambda row: places[row])
    as_given = sorted(places)
    joined = [np.concatenate([column.alone[r] for r in order]) for order in (in_batch, as_given)]
    if is_same(column.slots[0], joined[0]) or not is_same(column.slots[0], joined[1]):
        return
    if all(len(lead.twins_of(place.slot)) == 1 for place in places.values()):
        detail = f"{lead.name} was reordered, and this is joined in the order given"
        for row in [row for row, other in zip(as_given, in_batch, strict=True) if row != other]:
            findings.add("rows-mixed", name_of(column.path), row, detail)


def _could_be_in(lead: Column, place: Place, row: int) -> list[int]:
    if place.fit == Fit.WHOLE:
        return lead.twins_of(place.slot)
    return [each.slot for each in lead.best_places(row)]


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
