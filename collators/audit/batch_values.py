"""Whether a row has the same mask, targets and length in its batch as it has alone."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from collators.audit.leaves import key_of, name_of
from collators.audit.locating import Column, Fit, Place, Places, describe_cut, is_cut, is_same
from collators.audit.own_values import describe_targets
from collators.conventions import IGNORE, LOSS_MASKS
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array

_MASKS = ("attention_mask", "padding_mask")
_FROM_THE_START = (
    "build each row's labels before padding, and pad them on the same side as the ids; "
    "with padding on the left, a prompt does not start at position 0"
)


def check_values(
    column: Column, lead: Column, places: Places, columns: Collection[Column], findings: Findings
) -> None:
    """Check one of the batch's `columns` as a mask, as targets or as lengths, whichever it is."""
    if len(column.slots) != len(lead.slots) or column.axis is None:
        return
    key, is_aligned = key_of(column.path), _is_aligned(column, lead)
    for row, place in places.items():
        if key == "mask" or key.endswith(_MASKS):
            if is_aligned and place.fit == Fit.WHOLE:
                _check_mask(column, lead, row, place, findings)
        elif is_aligned and _says_what_is_learnt(column):
            _check_targets(column, lead, row, place, findings)
        elif column.slots.ndim == 1:
            _check_length(column, columns, row, place, findings)
        elif "label" in key and is_cut(column.alone[row], column.slots[place.slot, None]):
            findings.add("row-cut", name_of(column.path), row, describe_cut(column, row))


def _check_mask(column: Column, lead: Column, row: int, place: Place, findings: Findings) -> None:
    slot, start, _ = place
    alone, mask = column.alone[row], column.slots[slot]
    padding = len(mask) - len(alone)
    starts = [each.start for each in lead.places_in(slot, row)]
    if key_of(column.path).endswith("key_padding_mask") and alone.dtype == bool and alone.all():
        detail = "it is True at every real position, and torch ignores those that are True"
        fix = "invert it, as in ids == pad_id"
    elif padding and (mask == mask[0]).all():
        detail = f"it shows {count(padding, 'position')} of padding"
        fix = "build the mask from each row's length before padding"
    elif not any(is_same(alone, mask[at : at + len(alone)]) for at in starts):
        wrong = np.count_nonzero(alone != mask[start : start + len(alone)])
        detail = f"it is wrong at {count(int(wrong), 'position')} of the row's own"
        fix = "pad the mask on the same side as the input"
    else:
        return
    if len(lead.twins_of(slot)) == 1:
        findings.add("bad-mask", name_of(column.path), row, detail, fix)


def _check_targets(
    column: Column, lead: Column, row: int, place: Place, findings: Findings
) -> None:
    alone = column.alone[row]

    def at(where: Place) -> Array:
        return np.asarray(column.slots[where.slot, where.start : where.start + len(alone)])

    # Nothing predicts a row's first token, so its label may be left out or not.
    if is_same(alone[1:], at(place)[1:]):
        return
    if any(is_same(alone[1:], at(other)[1:]) for other in lead.best_places(row)):
        return
    is_mask = key_of(column.path) in LOSS_MASKS
    own, found = (each != (0 if is_mask else IGNORE) for each in (alone, at(place)))
    detail = f"alone it has {describe_targets(own)}, and in the batch {describe_targets(found)}"
    if is_same(own, found):
        detail = "its targets are other tokens in the batch than when it is alone"
    fix = _FROM_THE_START if place.start else ""
    findings.add("labels-changed", name_of(column.path), row, detail, fix)


def _check_length(
    column: Column, columns: Collection[Column], row: int, place: Place, findings: Findings
) -> None:
    """Lengths that were taken after padding are all the width of the array that they measure."""
    own, found = column.alone[row], column.slots[place.slot]
    if own == found or column.slots.dtype.kind not in "iu":
        return
    if (column.slots != found).any():
        return
    for measured in columns:
        is_its_length = all(column.alone[r] in each.shape for r, each in measured.alone.items())
        if is_its_length and found in measured.slots.shape[1:]:
            detail = f"it is {found}, the width of {measured.name}; the row has {own}"
            findings.add("wrong-length", name_of(column.path), row, detail)


def _is_aligned(column: Column, lead: Column) -> bool:
    """Whether it has a value for each position of the input."""
    sizes = [(entry.shape, lead.alone[row].shape[:1]) for row, entry in column.alone.items()]
    is_as_wide = column.slots.ndim == 2 and column.slots.shape == lead.slots.shape[:2]
    return is_as_wide and all(own == other for own, other in sizes)


def _says_what_is_learnt(column: Column) -> bool:
    return key_of(column.path) in ("labels", *LOSS_MASKS) or bool((column.slots == IGNORE).any())
