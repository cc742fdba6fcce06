"""What some rows of a dataset showed. Tallies of chunks, workers and shards add up."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.findings import DETAILS_KEPT, Findings, headline_of, in_rows
from collators.engine.draft import BLANK, SHAPE, UNSTATED
from collators.padding.arrays import Array

Form = tuple[tuple[str, str], ...]  # Each column that a chunk had, and what it held.


def _numbers() -> array[int]:
    return array("q")


@dataclass
class Tally:
    """A few numbers for each row, and the wording of only the first rows of each problem."""

    rows: array[int] = field(default_factory=_numbers)
    lengths: array[int] = field(default_factory=_numbers)
    sampling_rate: int | None = None
    unknown: Counter[str] = field(default_factory=Counter)
    forms: dict[Form, array[int]] = field(default_factory=dict)
    problems: dict[tuple[str, str | None, str], tuple[Diagnostic, array[int]]] = field(
        default_factory=dict
    )

    def note(self, diagnostics: Iterable[Diagnostic], rows: Sequence[int] | None = None) -> None:
        for each in diagnostics:
            key = (each.code, each.field, each.fix)
            if key not in self.problems:
                headline = headline_of(each) if rows is None else each.message
                self.problems[key] = (
                    replace(each, rows=(), details=(), message=headline),
                    _numbers(),
                )
            first, seen = self.problems[key]
            details = first.details + each.details if (each.rows or rows) else each.details
            if len(first.details) < DETAILS_KEPT or each.rows[:1] < first.rows[-1:]:
                # The lowest rows are worded, in whatever order the chunks came.
                lines = sorted(
                    zip((*first.rows, *each.rows[: len(each.details)]), details, strict=False)
                )
                worded = dict(lines[:DETAILS_KEPT])
                first = replace(
                    first, rows=tuple(worded), details=tuple(worded.values()) or details
                )
            seen.extend(each.rows if rows is None else rows)
            self.problems[key] = first, seen

    def note_form(self, form: Form, rows: Sequence[int]) -> None:
        self.forms.setdefault(form, _numbers()).extend(rows)

    def add(self, other: Tally) -> None:
        self.rows.extend(other.rows)
        self.lengths.extend(other.lengths)
        self.sampling_rate = self.sampling_rate or other.sampling_rate
        self.unknown.update(other.unknown)
        for form, rows in other.forms.items():
            self.note_form(form, rows)
        for first, rows in other.problems.values():
            self.note([first], rows)

    def diagnostics(self, locate: Callable[[int], str | None]) -> list[Diagnostic]:
        """Errors first, then whatever affects most rows."""
        whole = Tally()
        whole.add(Tally(problems=self.problems))
        whole.note(self._unlike_forms().diagnostics(name_of=locate))
        found = []
        for first, seen in whole.problems.values():
            rows = tuple(np.unique(np.array(seen, np.int64)).tolist())
            message = first.message + in_rows(len(rows))
            found.append(replace(first, rows=rows, message=message))
        return sorted(found, key=lambda each: (each.severity, -len(each.rows), each.rows[:1]))

    def _unlike_forms(self) -> Findings:
        """Chunks that are each sound, but would be refused once a shuffle mixes their rows."""
        findings = Findings()
        for name in dict.fromkeys(name for form in self.forms for name, _ in form):
            held = {form: dict(form).get(name) for form in self.forms}
            votes: Counter[str] = Counter()
            for form, kind in held.items():
                if kind not in (None, BLANK):
                    votes[str(kind)] += len(self.forms[form])
            stated = [kind for kind, _ in votes.most_common() if kind != UNSTATED]
            for form, kind in held.items() if votes else ():
                if kind is None:
                    code, detail = "missing-key", "the row lacks it"
                elif kind == BLANK:
                    code, detail = "missing-value", "found None"
                elif kind in stated[1:]:
                    code, detail = "bad-row", f"found {kind}; most rows hold {stated[0]}"
                else:
                    continue
                for row in self.forms[form]:
                    findings.add(code, name.removesuffix(SHAPE), row, detail)
        return findings

    def lengths_by_row(self) -> Array:
        rows = np.array(self.rows, np.int64)
        lengths = np.zeros(rows.max(initial=-1) + 1, np.int64)
        lengths[rows] = self.lengths
        return lengths
