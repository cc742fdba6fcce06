"""What one reading could not put into rows, and what it had to guess."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, error_from, problem, warn
from collators.diagnostics.findings import DETAILS_KEPT
from collators.diagnostics.wording import count, listing

MOST_FLAWS = 10_000  # Beyond that, it is the file that is wrong.


class Flaw(NamedTuple):
    """A line that gives no row."""

    path: Path
    line: int
    detail: str
    fix: str


class Malformed(Exception):
    """Raised with a detail, and perhaps a fix, about the line that is being read."""


class Account:
    """Collects the malformed lines, the guesses and the files left out, until `settle`.

    Attributes:
        files: Those that were read.
    """

    def __init__(self) -> None:
        self.files: set[Path] = set()
        self._flaws: dict[tuple[Path, int], Flaw] = {}
        self._guesses: dict[str, dict[Path, str]] = {}
        self._left_out: list[Diagnostic] = []

    @property
    def flaws(self) -> list[Flaw]:
        return sorted(self._flaws.values())

    @property
    def warnings(self) -> list[Diagnostic]:
        if not self._guesses:
            return self._left_out
        details = []
        for first, *others in (list(files.values()) for files in self._guesses.values()):
            more = f" (and {count(len(others), 'more file')})" if others else ""
            details.append(first + more)
        return [replace(problem("encoding-guessed", ""), details=tuple(details)), *self._left_out]

    def flaw(self, path: Path, line: int, detail: str, fix: str = "") -> None:
        self._flaws.setdefault((path, line), Flaw(path, line, detail, fix))
        if len(self._flaws) > MOST_FLAWS:
            raise self.refusal()

    @contextmanager
    def line(self, path: Path, line: int) -> Iterator[None]:
        try:
            yield
        except Malformed as error:
            self.flaw(path, line, *error.args)

    def guessed(self, encoding: str, path: Path, seen: str) -> None:
        self._guesses.setdefault(encoding, {})[path] = seen

    def leave_out(self, names: Iterable[str], noun: str, why: str, fix: str) -> None:
        """Note whatever is in no row, if there is any."""
        if names := list(names):
            detail = f"{count(len(names), noun)} {why}: {listing(names, 5)}"
            self._left_out.append(problem("not-read", detail, fix=fix))

    def refusal(self) -> CollationError:
        flaws = self.flaws
        details = [f"{each.path}, line {each.line}: {each.detail}" for each in flaws[:DETAILS_KEPT]]
        if len(flaws) > 1:
            details[0] += f" (the first of {count(len(flaws), 'such line')})"
        found = problem("bad-file", "", fix=flaws[0].fix)
        return error_from([replace(found, details=tuple(details))])

    def settle(self) -> None:
        """Refuse the malformed lines, and warn of the rest."""
        if self.warnings:
            warn(self.warnings)
        if self._flaws:
            raise self.refusal()
