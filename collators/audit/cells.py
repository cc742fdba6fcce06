"""Masks over the cells of a padded batch."""

from __future__ import annotations

import numpy as np

from collators.diagnostics.codes import Entry
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array


def flag(
    findings: Findings, code: str | Entry, name: str, found: Array, what: str, fix: str = ""
) -> None:
    """Report the rows that have any of the cells in `found`. `what` has a {} for their number."""
    cells = found.sum(axis=1)
    for row in np.flatnonzero(cells).tolist():
        findings.add(code, name, row, what.format(count(cells[row], "position")), fix)


def trailing(cells: Array) -> Array:
    """The run of true cells that each row ends with."""
    return np.asarray(np.logical_and.accumulate(cells[:, ::-1], axis=1)[:, ::-1])


def cut(padded: Array, real: Array) -> list[Array]:
    """Each row's real cells."""
    return [row[cells] for row, cells in zip(padded, real, strict=True)]


def is_shaped_like(array: Array, key: str, lead: Array, lead_key: str, findings: Findings) -> bool:
    """Whether it has the shape of the array that it belongs to. If not, that is reported."""
    if array.shape != lead.shape:
        detail = f'its shape is {array.shape}, and that of "{lead_key}" is {lead.shape}'
        findings.add("misaligned", key, None, detail)
    return array.shape == lead.shape
