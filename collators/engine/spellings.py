"""One column under several names, as when rows of different corpora share a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from collators.conventions import is_missing, is_missing_or_empty
from collators.diagnostics.errors import CollationError
from collators.diagnostics.findings import Findings

Layout = tuple[str, ...]  # Columns that are read together, such as a premise and its hypothesis.
# A row takes its layout from the first tier that it has values for.
Tiers = Sequence[Sequence[Layout]]
Rows = Sequence[Mapping[str, Any]]


def group_by_layout(
    rows: Rows,
    tiers: Tiers,
    findings: Findings,
    ambiguity: Callable[[list[Layout]], CollationError],
) -> dict[Layout, list[int]]:
    """The rows of each layout that is in use. A row that fits none joins the first."""
    groups: dict[Layout, list[int]] = {layout: [] for tier in tiers for layout in tier}
    if len(groups) == 1:
        return {layout: list(range(len(rows))) for layout in groups}
    choices = [_layouts_in(row, tiers) for row in rows]
    if all(len(layouts) > 1 for layouts in choices):
        raise ambiguity(choices[0])
    in_use = {layouts[0] for layouts in choices if layouts}
    first = next((layout for layout in groups if layout in in_use), next(iter(groups)))
    for index, layouts in enumerate(choices):
        if len(layouts) > 1:
            findings.blame(ambiguity(layouts), None, index)
        groups[layouts[0] if layouts else first].append(index)
    return {layout: members for layout, members in groups.items() if members}


def respelt(rows: Rows, groups: Mapping[Layout, Sequence[int]]) -> list[Mapping[str, Any]]:
    """The rows, each with its values under the names of the first layout too."""
    first, *others = groups
    alike = list(rows)
    for layout in others:
        for index in groups[layout]:
            row = rows[index]
            alike[index] = {**row, **{a: row[b] for a, b in zip(first, layout, strict=True)}}
    return alike


def _layouts_in(row: Mapping[str, Any], tiers: Tiers) -> list[Layout]:
    """Joining tables leaves gaps in the columns of the other corpus, and those do not count."""
    for is_gap in (is_missing_or_empty, is_missing):
        for tier in tiers:
            found = [each for each in tier if not any(is_gap(row.get(name)) for name in each)]
            if found:
                first, *others = found
                return [first, *(each for each in others if not _is_copy(row, each, first))]
    return []


def _is_copy(row: Mapping[str, Any], layout: Layout, original: Layout) -> bool:
    """The same text or path under two names leaves nothing to choose."""
    pairs = [(row[a], row[b]) for a, b in zip(layout, original, strict=False)]
    are_equal = all(isinstance(a, str) and isinstance(b, str) and a == b for a, b in pairs)
    return are_equal and len(layout) == len(original)
