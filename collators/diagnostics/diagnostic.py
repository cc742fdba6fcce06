"""One problem, and how it is written out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from collators.diagnostics.codes import Severity
from collators.diagnostics.wording import count, printable

ROWS_SHOWN = 5


@dataclass(frozen=True)
class Diagnostic:
    """One kind of problem in one field, with every row that has it.

    Attributes:
        code: A slug from the catalogue, such as `"ctc-target-too-long"`.
        severity: `"error"` or `"warning"`.
        field: The column's name in the user's row, or None for the row or batch as a whole.
        rows: Every offending row, counted from 0.
        message: What is wrong, in one line.
        fix: What to do about it.
        cause: Why it happens, or why it matters.
        details: What was seen, a line for each of the first rows.
    """

    code: str
    severity: Severity
    field: str | None
    rows: tuple[int, ...]
    message: str
    fix: str
    cause: str = ""
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        shown, covered = self.details[:ROWS_SHOWN], ROWS_SHOWN
        seen = {re.sub(r"^row \d+: ", "", detail) for detail in self.details}
        if len(seen) == 1 and len(self.details) > 1:
            covered = len(self.details)
            shown = (f"rows {row_numbers(self.rows[:covered])}: {seen.pop()}",)
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        lines += [f"  {detail}" for detail in shown]
        if hidden := self.rows[covered:]:
            lines.append(f"  and {count(len(hidden), 'more row')}: {row_numbers(hidden)}")
        lines += [f"  cause: {self.cause}", f"  fix:   {self.fix}"]
        return "\n".join(map(printable, lines))


def row_numbers(rows: Sequence[int], most: int = 12) -> str:
    return ", ".join(map(str, rows[:most])) + (f", ..., {rows[-1]}" if len(rows) > most else "")


def render(diagnostics: Sequence[Diagnostic], place: str | None = None) -> str:
    """The text of an error or warning. It must stand alone: only text leaves a worker."""
    heading = count(len(diagnostics), "problem") + (f" in {place}" if place else "")
    return "\n\n".join([printable(heading), *map(str, diagnostics)])
