"""Compares a prepared row with what a collator makes of it alone: is it whole, with its labels?"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from collators.audit.leaves import arrays_in
from collators.audit.locating import fits
from collators.conventions import IGNORE, LABEL_KEYS, LOSS_MASKS
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array
from collators.protocols import as_mapping

Values = Mapping[str, Array]

# A collator may take off a start token, or the last token for a shift.
_SPARED = 1
_IDS_FOR_LABELS = "the row has labels of its own, and the batch has its ids in their place"
_KEEP_THE_LABELS = (
    "pad the rows' own labels, as collators.CausalLMCollator and DataCollatorForSeq2Seq do; "
    "DataCollatorForLanguageModeling makes new ones of the ids"
)


def check_own_values(
    collator: Any, row: Any, given: Values, index: int, findings: Findings
) -> None:
    """`given` is the batch of that one row, without its first axis."""
    if (mapping := as_mapping(row)) is None:
        return
    own = _prepared_values(mapping)
    limits = [size for name, size in getattr(collator, "__dict__", {}).items() if "max" in name]
    ids, made_ids = own.get("input_ids"), given.get("input_ids")
    labels, made_labels = own.get("labels"), given.get("labels")
    if _lost_tokens(ids, made_ids, limits):
        findings.add("row-cut", "input_ids", index, _describe_loss(ids, made_ids))
    elif _has_transcript(own) and _lost_samples(own, given):
        detail = _describe_loss(own["input_values"], given["input_values"])
        findings.add("audio-cut", "input_values", index, detail)
    elif labels is None or made_labels is None:
        return
    elif _are_beside(labels, ids) and _are_beside(made_labels, made_ids):
        _check_beside_ids(own, given, index, findings)
    elif _repeat_the_ids(made_labels, made_ids) and not _repeat_the_ids(labels, ids):
        findings.add("labels-changed", "labels", index, _IDS_FOR_LABELS, _KEEP_THE_LABELS)
    elif labels.ndim == 1 and _lost_tokens(labels[labels >= 0], made_labels, limits):
        detail = _describe_loss(labels[labels >= 0], made_labels)
        findings.add("row-cut", "labels", index, detail)
    elif labels.size == made_labels.size == 1 and np.trunc(labels) == made_labels != labels:
        detail = f"the row has {labels.item():g}, and the batch {made_labels.item():g}"
        findings.add("lossy-cast", "labels", index, detail, "keep scores as floats")


def describe_targets(counted: Array) -> str:
    """
    >>> describe_targets(np.array([False, True, True]))
    '2 targets from position 1'
    """
    if not counted.any():
        return "no target"
    return f"{count(int(counted.sum()), 'target')} from position {counted.argmax()}"


def _prepared_values(row: Mapping[Any, Any]) -> dict[str, Array]:
    """Without the padding that it came with, and with its loss masks worked into its labels."""
    keys = ("input_ids", "input_values", "attention_mask", *LABEL_KEYS, *LOSS_MASKS)
    arrays = {key: arrays_in(row[key]).get(()) for key in keys if key in row}
    own = {key: array for key, array in arrays.items() if array is not None}
    if name := next((key for key in LABEL_KEYS if key in own), None):
        own["labels"] = own.pop(name)
    ids = own.get("input_ids")
    for key in LOSS_MASKS:
        if _are_beside(own.get(key), ids) and _are_beside(own.get("labels", ids), ids):
            own["labels"] = np.where(own[key], own.get("labels", own["input_ids"]), IGNORE)
    if _are_beside(mask := own.get("attention_mask"), ids):
        return {
            key: each[mask != 0] if _are_beside(each, ids) else each for key, each in own.items()
        }
    return own


def _are_beside(values: Array | None, ids: Array | None) -> bool:
    return values is not None and ids is not None and ids.ndim == 1 and values.shape == ids.shape


def _repeat_the_ids(labels: Array, ids: Array | None) -> bool:
    if not _are_beside(labels, ids) or np.count_nonzero(labels >= 0) < 2:
        return False
    return bool(((labels == ids) | (labels < 0)).all())


def _lost_tokens(own: Array | None, made: Array | None, limits: list[Any]) -> bool:
    """Whether they were cut, and not to a length that the collator states."""
    if own is None or made is None or own.ndim != 1 or made.ndim != 1:
        return False
    if len(made) >= len(own) - _SPARED or str(len(made)) in map(str, limits):
        return False
    # The end token may have been put back.
    return bool(fits(made, own) or fits(made[:-1], own))


def _has_transcript(own: Values) -> bool:
    return "labels" in own and own["labels"].size > 1 and own["labels"].max() > 1


def _lost_samples(own: Values, given: Values) -> bool:
    clip, made = own.get("input_values"), given.get("input_values")
    if clip is None or made is None:
        return False
    return made.size < 0.95 * clip.size and bool(fits(made, clip))


def _describe_loss(own: Any, made: Any) -> str:
    return f"the row has {count(len(own), 'position')}, and the batch has {len(made):,} of them"


def _check_beside_ids(own: Values, given: Values, index: int, findings: Findings) -> None:
    ids, labels = own["input_ids"], own["labels"]
    starts = [start for start, _ in fits(ids, given["input_ids"])]
    if not starts or np.array_equal(labels, ids):  # A mere copy leaves the choice to the collator.
        return
    made = given["labels"][starts[0] : starts[0] + len(ids)]
    for key in LOSS_MASKS:
        if _are_beside(given.get(key), given["input_ids"]):
            made = np.where(given[key][starts[0] : starts[0] + len(ids)], made, IGNORE)
    # Dropping a target is reported by the rules for end tokens. Shifting is the model's matter.
    is_new = (made >= 0) & (made != labels)
    if not is_new[1:].any() or ((made[:-1] == labels[1:]) | (made[:-1] < 0)).all():
        return
    if _repeat_the_ids(made, ids):
        wanted, found = describe_targets(labels >= 0), describe_targets(made >= 0)
        detail = f"the row has {wanted}, and the batch {found}"
        if not _repeat_the_ids(labels, ids) and np.count_nonzero(labels >= 0) > 1:
            detail = _IDS_FOR_LABELS
        findings.add("labels-changed", "labels", index, detail, _KEEP_THE_LABELS)
    elif ignored := int(np.count_nonzero(is_new & (labels == IGNORE))):
        detail = f"the batch has a target at {count(ignored, 'position')} that the row ignores"
        fix = "pad the labels as they are, on the same side as the ids"
        findings.add("labels-changed", "labels", index, detail, fix)
