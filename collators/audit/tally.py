"""What some rows of a dataset showed. Tallies of chunks, workers and shards add up."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from collators.audit.clashes import find_clashes
from collators.audit.corpus import TRAITS, Corpus, find_in_corpus
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.findings import DETAILS_KEPT, headline_of, in_rows
from collators.engine.forms import Form
from collators.padding.arrays import Array


def _numbers() -> array[int]:
    return array("q")


@dataclass
class Tally:
    """A few numbers for each row, and the wording of only the first rows of each problem."""

    rows: array[int] = field(default_factory=_numbers)
    lengths: array[int] = field(default_factory=_numbers)
    #: A `corpus.TRAITS` record for each row.
    traits: bytearray = field(default_factory=bytearray)
    sampling_rate: int | None = None
    unstated_rate: int | None = None
    #: The seconds that the model pads every clip to, if it does.
    window: float | None = None
    ignored_codes: set[str] = field(default_factory=set)
    #: What was done beside the rules, such as asking a model, and how that went.
    remarks: dict[str, str] = field(default_factory=dict)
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

    def count(
        self, rows: Sequence[int], lengths: Array | None = None, traits: Array | None = None
    ) -> None:
        self.rows.extend(rows)
        self.lengths.extend([0] * len(rows) if lengths is None else lengths.tolist())
        self.traits += (np.zeros(len(rows), TRAITS) if traits is None else traits).tobytes()

    def note_form(self, form: Form, rows: Sequence[int]) -> None:
        self.forms.setdefault(form, _numbers()).extend(rows)

    def add(self, other: Tally) -> None:
        self.rows.extend(other.rows)
        self.lengths.extend(other.lengths)
        self.traits += other.traits
        self.ignored_codes |= other.ignored_codes
        self.sampling_rate = self.sampling_rate or other.sampling_rate
        self.unstated_rate = self.unstated_rate or other.unstated_rate
        self.window = self.window or other.window
        self.remarks |= other.remarks
        self.unknown.update(other.unknown)
        for form, rows in other.forms.items():
            self.note_form(form, rows)
        for first, rows in other.problems.values():
            self.note([first], rows)

    def diagnostics(self, locate: Callable[[int], str | None]) -> list[Diagnostic]:
        """Errors first, then whatever affects most rows."""
        whole = Tally()
        whole.add(Tally(problems=self.problems))
        whole.note(find_clashes(self.forms).diagnostics(name_of=locate))
        in_corpus = find_in_corpus(self.corpus(whole._sound_rows(self.rows))).diagnostics(
            name_of=locate
        )
        whole.note(each for each in in_corpus if each.code not in self.ignored_codes)
        found = []
        for first, seen in whole.problems.values():
            rows = tuple(np.unique(np.array(seen, np.int64)).tolist())
            message = first.message + in_rows(len(rows))
            found.append(replace(first, rows=rows, message=message))
        return sorted(found, key=lambda each: (each.severity, -len(each.rows), each.rows[:1]))

    def lengths_by_row(self) -> Array:
        return self._by_row(np.array(self.lengths, np.int64))

    def traits_by_row(self) -> Array:
        return self._by_row(np.frombuffer(bytes(self.traits), TRAITS))

    def _by_row(self, values: Array) -> Array:
        rows = np.array(self.rows, np.int64)
        ordered = np.zeros(rows.max(initial=-1) + 1, values.dtype)
        ordered[rows] = values
        return ordered

    def _sound_rows(self, rows: Sequence[int]) -> Array:
        numbers = np.unique(np.array(rows, np.int64))
        for first, seen in self.problems.values():
            if first.severity == "error":
                numbers = numbers[~np.isin(numbers, np.array(seen, np.int64))]
        return numbers

    def corpus(self, numbers: Array) -> Corpus:
        lengths, traits = self.lengths_by_row(), self.traits_by_row()
        rate = self.sampling_rate or self.unstated_rate
        return Corpus(numbers, lengths[numbers], traits[numbers], rate)
