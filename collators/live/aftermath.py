"""Faults that only a plain model or its loss shows: what torch was given is traced to a row."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from collators.audit.leaves import arrays_in, name_of
from collators.audit.pasted import for_any_collator
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import listing
from collators.live.reviewing import Case, compared
from collators.padding.arrays import Array, on_host
from collators.padding.ragged import Ragged
from collators.text.ctc import check_feasible


class Rejected(NamedTuple):
    """The integers that one of torch's functions was given, and those that it cannot take."""

    given: Array
    bad: Array
    code: str
    reason: str
    fix: str


def _by_embedding(arguments: Mapping[str, Any]) -> Rejected:
    ids, size = on_host(arguments["input"]), len(arguments["weight"])
    fix = "make the embedding larger, or map these ids to the unknown token"
    bad = ids[(ids < 0) | (ids >= size)]
    return Rejected(ids, bad, "id-out-of-range", f"the embedding has {size:,} entries", fix)


def _by_loss(arguments: Mapping[str, Any]) -> Rejected:
    labels, size = on_host(arguments["target"]), arguments["input"].shape[1]
    bad = labels[((labels < 0) | (labels >= size)) & (labels != arguments["ignore_index"])]
    fix = "number the classes from 0, and give the model an output for each"
    return Rejected(labels, bad, "label-out-of-range", f"classes run from 0 to {size - 1}", fix)


def _by_packing(arguments: Mapping[str, Any]) -> Rejected:
    lengths = on_host(arguments["lengths"])
    reason, fix = "an empty row cannot be packed", "filter out empty rows"
    return Rejected(lengths, lengths[lengths <= 0], "no-tokens", reason, fix)


_READERS: dict[str, Callable[[Mapping[str, Any]], Rejected]] = {
    "embedding": _by_embedding,
    "cross_entropy": _by_loss,
    "nll_loss": _by_loss,
    "pack_padded_sequence": _by_packing,
}


def trace_crash(error: BaseException, case: Case) -> list[Diagnostic]:
    """The rows of this batch, if any, that hold what the error's last call rejected."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    reader = _READERS.get(frame.f_code.co_name)
    if reader is None or not frame.f_globals["__name__"].startswith("torch."):
        return []
    rejected, findings = reader(frame.f_locals), Findings()
    arrays = arrays_in(case.batch)
    holders = [path for path, each in arrays.items() if np.isin(rejected.given, each).all()]
    if not (holders and rejected.bad.size):
        return []
    # The loop may have shifted or flattened the array, which leaves its size about the same.
    path = min(holders, key=lambda path: abs(arrays[path].size - rejected.given.size))
    for row, alone in compared(case).alone.items():
        if path in alone and (bad := np.intersect1d(alone[path], rejected.bad).tolist()):
            detail = f"found {listing(bad, 5)}; {rejected.reason}"
            findings.add(rejected.code, name_of(path), row, detail, rejected.fix)
    return case.diagnostics(findings)


def infeasible_targets(targets: Any, frames: Any, lengths: Any) -> Findings:
    """By their places in the batch, from the arguments of `ctc_loss`."""
    findings = Findings()
    frames, lengths = np.atleast_1d(on_host(frames), on_host(lengths))
    if (frames >= 2 * lengths).all():  # Then no repeats can matter.
        return findings
    if (targets := on_host(targets)).ndim == 1:
        rows = np.split(targets, np.cumsum(lengths)[:-1])
    else:
        rows = [row[:length] for row, length in zip(targets, lengths, strict=True)]
    check_feasible(Ragged.of("targets", rows), frames, lambda slot: "its input", findings)
    return findings


def holds(case: Case, values: Iterable[Any]) -> bool:
    arrays = arrays_in(case.batch).values()
    return any(np.array_equal(on_host(one), other) for one in values for other in arrays)


def by_row(case: Case, by_slot: Findings) -> list[Diagnostic]:
    owners, findings = dict(enumerate(compared(case).owners)), Findings()
    for entry, field, slot, detail, fix in by_slot.items():
        findings.add(entry, field, owners.get(slot or 0), detail, for_any_collator(fix))
    return case.diagnostics(findings)
