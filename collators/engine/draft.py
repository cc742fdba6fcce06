"""A batch in the making. All that one call to a collator knows and finds is kept here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np

from collators.conventions import MODEL_INPUTS, time_columns
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, listing
from collators.engine.accounting import Ledger
from collators.engine.forms import Forms
from collators.engine.randomness import Randomness
from collators.engine.rows import gather, mapping_of, name_of
from collators.engine.spellings import Layout, Tiers, group_by_layout, respelt

T = TypeVar("T")

# "review" is for rows that were taken out of a finished batch.
Purpose = Literal["train", "evaluate", "prepare", "inspect", "review"]
FOR_A_MODEL = ("train", "evaluate")
# Called with the function that pads one column's `Values` into the form that was asked for.
Build = Callable[[Callable[[Any], Any]], Any]


class Kept(NamedTuple):
    """A column that is passed on as it is. `was_read` says whether the task used it too."""

    build: Build
    was_read: bool


@dataclass
class Call:
    """One call to a collator. It has a draft for each attempt, if rows are skipped.

    Attributes:
        stops_at_errors: Whether any error ends the call, so that further work would be wasted.
        is_thorough: Whether to run the dear checks too.
        foresees_training: Whether it is a check of rows that will be augmented later.
        is_mild: Whether steps that change a row's length do the least that they can.
        has_stretched: Whether such a step was drawn at random.
        field_columns: Gives the columns that the collator reads as plain numbers.
        numbers: The rows' numbers in their dataset, if they are known.
        batch_key: What the random draws follow from, if anything.
        locate: Gives the file and line of a row, by its number.
    """

    purpose: Purpose
    randomness: Randomness
    id_column: str | None = None
    stops_at_errors: bool = False
    is_thorough: bool = False
    foresees_training: bool = False
    is_mild: bool = False
    has_stretched: bool = False
    field_columns: Callable[[], Collection[str]] = tuple
    numbers: Sequence[int] | None = None
    batch_key: Sequence[int] = ()
    locate: Callable[[int], str | None] | None = None

    @cached_property
    def rng(self) -> np.random.Generator:
        return self.randomness.generator(self.batch_key)


class NothingToRead(Exception):
    """Ends a task's `read` early. The findings say why."""


class Draft:
    """The rows of one call, with the problems found so far. A task passes it to its processors.

    Attributes:
        rows: The rows, each a mapping.
        keys: The columns that any row has.
    """

    def __init__(self, rows: list[Any], call: Call, keep: Iterable[str] = ()) -> None:
        self.rows = rows
        self.call = call
        self.keys: dict[Any, None] = {}
        self.findings = Findings()
        #: What the task has read, or None if it could not.
        self.parts: Any = None
        #: Columns to pass on that no part has claimed. Once the rows are read, they are in `kept`.
        self.keep = list(keep)
        self.kept: dict[str, Kept] = {}
        #: The draft of the batch's own rows, if each row that was given makes several.
        self.expanded: Draft | None = None
        #: How often each character outside the vocabulary was seen.
        self.unknown: Counter[str] = Counter()
        #: Whether the rows came with a record of the settings that prepared them.
        self.has_records = False
        self.forms = Forms()
        self.ledger = Ledger()
        self._shared: dict[Hashable, object] = {}
        self._are_dicts = False
        self._offered: list[str] = []

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def training(self) -> bool:
        """False in evaluation, `prepare` and checks, where nothing may be augmented."""
        return self.call.purpose == "train"

    @property
    def rng(self) -> np.random.Generator:
        """The generator for anything random. It differs by worker, epoch and rank."""
        return self.call.rng

    @property
    def is_finished(self) -> bool:
        """Whether the rows come from a finished batch, where nothing can be mended any more."""
        return self.call.purpose == "review"

    @property
    def is_inspected(self) -> bool:
        """Whether the rows' forms are wanted, to compare them with those of other rows."""
        return self.call.purpose == "inspect"

    @property
    def checks_preparation(self) -> bool:
        """Whether to look in prepared rows for the work of options that act only on raw ones."""
        return self.call.is_thorough and not self.has_records

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """A value that all processors of this call share, made by the first that asks for it."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(T, self._shared[key])

    def require_mappings(self) -> None:
        """View every row as a mapping, and learn the keys of all of them."""
        self._are_dicts = set(map(type, self.rows)) == {dict}
        if not self._are_dicts:
            self.rows = [mapping_of(row, at, self.findings) for at, row in enumerate(self.rows)]
        self.keys = dict.fromkeys(chain.from_iterable(self.rows))

    def values(self, name: Any) -> list[Any]:
        """A column's value in each row. A row that lacks it is refused, and gives None."""
        self.ledger.used.add(name)
        self.forms.present.setdefault(name, True)
        if self._are_dicts:
            try:
                return list(map(itemgetter(name), self.rows))
            except KeyError:
                pass
        if name not in self.keys:
            raise self.missing(name, [name])
        return gather(self.rows, name, str(name), self.findings)

    def descriptions(self) -> Sequence[Mapping[Any, Any]]:
        """The rows, as far as they describe their audio. A start that is a target cuts nothing."""
        times = {each.name for each in time_columns(tuple(self.keys))} - {"offset", "duration"}
        if not (times and (targets := times.intersection(self.call.field_columns()))):
            return self.rows
        return [{key: row[key] for key in row if key not in targets} for row in self.rows]

    def each(self, name: str, step: Callable[[Any], Any]) -> list[Any]:
        """`step` of each value in a column. A row that it fails on is refused, and gives None."""
        return each_value(step, name, self.values(name), self.findings)

    def find(self, option: str, named: str | None, *usual: Sequence[str]) -> str | None:
        """The column that the user named, or else each row's only one with a usual name.

        Of several lists of names, an earlier one wins.
        """
        if named is not None:
            if named not in self.keys:
                raise self.missing(named, [named])
            return named
        tiers = [[(name,) for name in names if name in self.keys] for names in usual]
        if not any(tiers):
            return None
        name = self.unify(option, self.group(option, tiers))[0]
        self.forms.roles[name] = f"{option} {usual[0][0]}"
        return name

    def group(self, option: str, tiers: Tiers) -> dict[Layout, list[int]]:
        """The rows of each layout in use. One that fits two is refused, for `option` to settle."""
        return group_by_layout(self.rows, tiers, self.findings, partial(_ambiguity, option))

    def unify(self, option: str, groups: dict[Layout, list[int]]) -> Layout:
        """The names under which every row's values can now be read."""
        layouts = list(groups)
        if len(layouts) > 1:
            if len(set(map(len, layouts))) > 1:
                raise _ambiguity(option, layouts)
            self.rows = respelt(self.rows, groups)
            self.set_aside(chain.from_iterable(layouts))
        return layouts[0]

    def first(self, *names: str | None) -> str | None:
        """The first of these columns that the rows have."""
        for name in names:
            if name is not None and name in self.keys:
                return name
        return None

    def find_labels(
        self, named: str | None, *usual: Sequence[str], key: str = "labels"
    ) -> str | None:
        """The named column, or else `key`, which `prepare` makes of it, or else a usual one."""
        if named in self.keys and not (self.is_finished and key in self.keys):
            return named
        if key in self.keys and self.first(*MODEL_INPUTS):
            named = None
        return self.find("label_column", named, (key,), *usual)

    def missing(self, field: str, usual: Iterable[str]) -> Exception:
        detail = f"looked for {listing(usual)}; the rows have {listing(self.keys)}"
        return refusal("missing-column", detail, field=field)

    def is_blank(self, name: Any) -> bool:
        """Whether a column is None in every row, as the labels of a test split are."""
        blank = self.rows[0].get(name) is None and all(row.get(name) is None for row in self.rows)
        if blank:
            self.ledger.used.add(name)
            self.forms.present[name] = False
        return blank

    def is_filled(self, name: Any) -> bool:
        """Whether any row has a value there. Asking does not count as reading it."""
        return name in self.keys and any(row.get(name) is not None for row in self.rows)

    def has_values(self, name: Any) -> bool:
        return name in self.keys and not self.is_blank(name)

    def set_aside(self, names: Iterable[str]) -> None:
        """Say that these columns are one processor's business, whether it reads them or not."""
        self.ledger.used.update(names)

    def report_unused(self, index: int, column: str, fix: str) -> None:
        """Say that a row's column could change the batch, unless it is passed on or read."""
        if column not in self.keep and column not in self.call.field_columns():
            detail = f"found {brief(self.rows[index][column])}"
            self.findings.add("column-unused", column, index, detail, fix)

    def has_read(self, name: Any) -> bool:
        return name in self.ledger.used

    def overlook(self, names: Iterable[str]) -> None:
        """Say that these columns often come with what was read, and mean nothing for the batch."""
        self.ledger.harmless += names

    def unused(self) -> list[Any]:
        passed_on = (*self.keep, *self._offered, self.call.id_column)
        return [key for key in self.ledger.unused(self.keys) if key not in passed_on]

    def claim(self, name: str) -> None:
        """Say that a part passes this column on, if it is one to keep."""
        self.keep = [each for each in self.keep if each != name]

    def offer(self, name: str) -> None:
        """Pass on a column that the model takes, unless a processor reads it."""
        self._offered.append(name)

    def expect_labels(self, usual: Sequence[str]) -> None:
        """Say that no labels were found. That is reported if an unused column could hold them."""
        self.ledger.labels_sought = usual

    def close(self) -> None:
        """Account for the columns that the task did not read."""
        ledger = self.ledger
        for name in self._offered:
            if name not in ledger.used and name not in self.keep:
                self.keep.append(name)
                # Nobody asked for it, so a key of the task's own comes first.
                ledger.used.add(name)
        for name, option in ledger.named.items():
            if name not in ledger.used:
                detail = f'{option} names "{name}", which this task has no place for'
                raise refusal("bad-option", detail, fix="join the columns that belong together")
        if self.is_finished:
            return
        if unused := self.unused():
            ledger.report(self.rows, unused, self.findings)
        ledger.report_naming(self.rows, self.keys.keys() - self.keep, self.findings)

    @contextmanager
    def split(self, entries: list[Any], owners: list[int]) -> Iterator[Draft]:
        """A draft for rows that each give several entries, such as choices or windows.

        What is found in an entry is reported for its row, which `owners` names.
        """
        if not entries:
            raise NothingToRead
        inner = Draft(entries, self.call)
        inner.require_mappings()
        yield inner
        self.findings.adopt(inner.findings, owners)
        self.ledger.used |= inner.ledger.used
        self.ledger.concerns += inner.ledger.concerns

    def name_of(self, index: int) -> str | None:
        return name_of(self.rows[index], self.call.id_column)

    def diagnostics(self, positions: Sequence[int] | None = None) -> list[Diagnostic]:
        """The findings, with the rows renumbered as `positions` says."""

        def name_and_place(index: int) -> str:
            locate = self.call.locate
            place = locate(positions[index]) if locate and positions else None
            return ", ".join(filter(None, (place, self.name_of(index))))

        return self.findings.diagnostics(positions, name_and_place)


def _ambiguity(option: str, layouts: list[Layout]) -> CollationError:
    choices = [names[0] if len(names) == 1 else names for names in layouts]
    fix = f"choose, as in {option}={choices[0]!r}"
    if option == "text_column":
        fix += "; join columns that belong together"
    return refusal("ambiguous-column", f"found {listing(choices)}", fix=fix)


def each_value(
    step: Callable[[Any], Any], name: str, values: Sequence[Any], findings: Findings
) -> list[Any]:
    """Apply a step to every value. A value that it fails on is reported, and becomes None."""
    results: list[Any] = [None] * len(values)
    for row, value in enumerate(values):
        if value is None:
            findings.add("missing-value", name, row, "found None")
        else:
            with findings.blaming(name, row):
                results[row] = step(value)
    return results
