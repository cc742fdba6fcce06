"""Collects problems row by row, and groups them into diagnostics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from collators.diagnostics.catalogue import CATALOGUE
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, error_from, headline
from collators.diagnostics.wording import count, describe_error

DETAILS_KEPT = 20


class Findings:
    """The problems found so far. Rules add to it, and never raise, so all are reported at once."""

    def __init__(self) -> None:
        self.refused: set[int] = set()
        self.has_errors = False
        self._groups: dict[tuple[str, str | None, str], dict[int | None, str]] = {}
        self._failed: set[tuple[int | None, str | None]] = set()

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(
        self, code: str, field: str | None, row: int | None, detail: str, fix: str = ""
    ) -> None:
        """Record a problem. A `row` of None stands for the batch as a whole."""
        if (row, field) in self._failed or (row is not None and (row, None) in self._failed):
            return  # A consequence of what is already reported.
        entry = CATALOGUE[code]
        self._groups.setdefault((code, field, fix or entry.fix), {}).setdefault(row, detail)
        if entry.severity == "error":
            self.has_errors = True
            if row is not None:
                self.refused.add(row)
                self._failed.add((row, field))

    def excuse(self, field: str | None, row: int) -> None:
        """Report nothing about this field of a row that is refused for another reason."""
        self._failed.add((row, field))

    def absorb(self, found: Sequence[Diagnostic], field: str | None, row: int | None) -> None:
        """Attribute problems with a single value to the row and field that it came from."""
        for each in found:
            self.add(each.code, field or each.field, row, "; ".join(each.details), each.fix)

    def adopt(self, other: Findings, owners: Sequence[int]) -> None:
        """Take over what was found in parts of rows. `owners` is the row of each part."""
        for (code, field, fix), seen in other._groups.items():
            for part, detail in seen.items():
                self.add(code, field, None if part is None else owners[part], detail, fix)

    def blame(self, error: Exception, field: str | None, row: int | None) -> None:
        """Record whatever went wrong while one value was processed."""
        if isinstance(error, CollationError) and error.diagnostics:
            self.absorb(error.diagnostics, field, row)
        else:
            self.add("step-failed", field, row, describe_error(error))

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

        def line(row: int, detail: str) -> str:
            name = name_of(row)
            if name and detail.startswith(f"{(path := name.rpartition(', ')[2])} is "):
                detail = "it" + detail.removeprefix(path)
            return f"row {number(row)}{f' ({name})' if name else ''}: {detail}"

        found = []
        for (code, field, fix), seen in self._groups.items():
            entry = CATALOGUE[code]
            rows = sorted(row for row in seen if row is not None)
            if entry.severity == "warning":
                rows = [row for row in rows if row not in self.refused]
            details = [line(row, seen[row]) for row in rows[:DETAILS_KEPT]]
            if not rows and None not in seen:
                continue
            found.append(
                Diagnostic(
                    code,
                    entry.severity,
                    field,
                    tuple(map(number, rows)),
                    message_for(code, field, len(rows)),
                    fix,
                    entry.cause,
                    tuple(details or [seen[None]]),
                )
            )
        return sorted(found, key=lambda each: each.severity)

    def raise_errors(self, place: str | None = None) -> None:
        if self.has_errors:
            raise error_from([d for d in self.diagnostics() if d.severity == "error"], place)


def message_for(code: str, field: str | None, rows: int) -> str:
    return headline(code, field) + (f" in {count(rows, 'row')}" if rows else "")
