"""Collects problems row by row, and groups them into diagnostics."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from collators.diagnostics.catalogue import CATALOGUE
from collators.diagnostics.codes import Entry
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, error_from, raise_if_shortage
from collators.diagnostics.wording import count, describe_error, where_raised

DETAILS_KEPT = 20


class Finding(NamedTuple):
    """One problem in one row, as `Findings.add` takes it."""

    entry: Entry
    field: str | None
    row: int | None
    detail: str
    fix: str


class Findings:
    """The problems found so far. Rules add to it, and never raise, so all are reported at once.

    Attributes:
        refused: The rows that have an error.
        abridged: The rows with a text so long that only its ends were read.
        cause: The first exception that a step raised, kept for its traceback.
    """

    def __init__(self) -> None:
        self.refused: set[int] = set()
        self.abridged: set[int] = set()
        self.has_errors = False
        self.cause: Exception | None = None
        self._groups: dict[tuple[Entry, str | None, str], dict[int | None, str]] = {}
        self._failed: set[tuple[int | None, str | None]] = set()

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(
        self, code: str | Entry, field: str | None, row: int | None, detail: str, fix: str = ""
    ) -> None:
        """Record a problem. A `row` of None stands for the batch as a whole."""
        if (row, field) in self._failed or (row, None) in self._failed:
            return  # A consequence of what is already reported.
        entry = CATALOGUE[code] if isinstance(code, str) else code
        self._groups.setdefault((entry, field, fix or entry.fix), {}).setdefault(row, detail)
        if entry.severity == "error":
            self.has_errors = True
            if row is not None:
                self.refused.add(row)
                self._failed.add((row, field))

    @property
    def codes(self) -> set[str]:
        return {entry.code for entry, _, _ in self._groups}

    def items(self) -> Iterator[Finding]:
        for (entry, field, fix), seen in self._groups.items():
            for row, detail in seen.items():
                yield Finding(entry, field, row, detail, fix)

    def excuse(self, field: str | None, row: int) -> None:
        """Report nothing more about this field of a row, or with None about the whole row."""
        self._failed.add((row, field))

    def is_sound(self, row: int) -> bool:
        """Whether a row was read whole, and has no error."""
        return row not in self.refused and (row, None) not in self._failed

    def absorb(self, found: Sequence[Diagnostic], field: str | None, row: int | None) -> None:
        """Attribute problems with a single value to the row and field that it came from."""
        for each in found:
            self.add(_entry_of(each), field or each.field, row, "; ".join(each.details), each.fix)

    def adopt(self, other: Findings, owners: Sequence[int], ignore: Collection[str] = ()) -> None:
        """Take over what was found in parts of rows. `owners` is the row of each part."""
        self.cause = self.cause or other.cause
        for entry, field, part, detail, fix in other.items():
            if entry.code not in ignore:
                self.add(entry, field, None if part is None else owners[part], detail, fix)

    def without(self, codes: Collection[str]) -> Findings:
        kept = Findings()
        kept.cause = self.cause
        for each in self.items():
            if each.entry.code not in codes:
                kept.add(*each)
        return kept

    def blame(self, error: Exception, field: str | None, row: int | None) -> None:
        """Record whatever went wrong while one value was processed."""
        raise_if_shortage(error)
        if isinstance(error, CollationError) and error.diagnostics:
            self.absorb(error.diagnostics, field, row)
        else:
            self.cause = self.cause or error
            self.add("step-failed", field, row, describe_error(error) + where_raised(error))

    @contextmanager
    def blaming(self, field: str | None, row: int | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.blame(error, field, row)

    def diagnostics(
        self,
        positions: Sequence[int] | None = None,
        name_of: Callable[[int], str | None] = lambda row: None,
    ) -> list[Diagnostic]:
        """Errors first. `positions` renumbers the rows, and `name_of` identifies one."""

        def number(row: int) -> int:
            return row if positions is None else int(positions[row])

        found = []
        for (entry, field, fix), seen in self._groups.items():
            rows = sorted(row for row in seen if row is not None)
            if entry.severity == "warning":
                rows = [row for row in rows if row not in self.refused]
            if not rows and None not in seen:
                continue
            details = [_line(number(row), name_of(row), seen[row]) for row in rows[:DETAILS_KEPT]]
            found.append(
                Diagnostic(
                    entry.code,
                    entry.severity,
                    field,
                    tuple(map(number, rows)),
                    entry.about(field) + in_rows(len(rows)),
                    fix,
                    entry.cause,
                    tuple(details or [seen[None]]),
                )
            )
        return sorted(found, key=lambda each: each.severity)

    def raise_errors(
        self, place: str | None = None, name_of: Callable[[int], str | None] = lambda row: None
    ) -> None:
        if self.has_errors:
            errors = [each for each in self.diagnostics(None, name_of) if each.severity == "error"]
            raise error_from(errors, place, self.cause)


def _line(number: int, name: str | None, detail: str) -> str:
    if not name:
        return f"row {number}: {detail}"
    path = name.rpartition(", ")[2]
    if detail.startswith(f"{path} is "):  # Once is enough.
        detail = "it" + detail.removeprefix(path)
    return f"row {number} ({name}): {detail}"


def in_rows(rows: int) -> str:
    """How a diagnostic's message ends."""
    return f" in {count(rows, 'row')}" if rows else ""


def headline_of(diagnostic: Diagnostic) -> str:
    return diagnostic.message.removesuffix(in_rows(len(diagnostic.rows)))


def _entry_of(diagnostic: Diagnostic) -> Entry:
    """From the catalogue, or else as the user's rule worded it."""
    if diagnostic.code in CATALOGUE:
        return CATALOGUE[diagnostic.code]
    headline = headline_of(diagnostic)
    return Entry(diagnostic.code, diagnostic.severity, headline, diagnostic.cause, diagnostic.fix)
