"""Tells the user of each fault once, on standard error, and of its further rows at the end."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from collators.diagnostics.codes import spoken_name
from collators.diagnostics.codes.audit import FAULTS_OF_THE_COLLATOR
from collators.diagnostics.diagnostic import Diagnostic, render, row_numbers
from collators.diagnostics.terminal import say
from collators.diagnostics.wording import count, describe_error


class Teller:
    """Remembers which faults have been told, and in which rows each was seen.

    Args:
        holds_failures: Keep the cause of an exception back, so that it stands below the traceback.
    """

    def __init__(self, ignored: Collection[str], holds_failures: bool) -> None:
        self._ignored, self._holds_failures = ignored, holds_failures
        self._rows: dict[tuple[str, str, str | None], set[int]] = {}
        self._told: set[tuple[str, str]] = set()
        self._held: list[str] = []
        self._has_gone_on = False
        #: The loaders that could not be checked.
        self.given_up: set[str] = set()

    @property
    def has_told(self) -> bool:
        return bool(self._rows)

    def of_findings(self, loader: str, batch: str, found: Sequence[Diagnostic]) -> None:
        self._hold(loader, batch, found)
        self.go_on()

    def of_failure(self, loader: str, batch: str, found: Sequence[Diagnostic]) -> None:
        self._hold(loader, batch, found)
        if not self._holds_failures:
            self._release()

    def _hold(self, loader: str, batch: str, found: Sequence[Diagnostic]) -> None:
        new = []
        for each in found:
            if each.code not in self._ignored:
                key = loader, f"{each.severity}[{each.code}]", each.field
                is_known = (
                    each.code in FAULTS_OF_THE_COLLATOR and (each.code, each.fix) in self._told
                )
                self._told.add((each.code, each.fix))
                if key not in self._rows and not is_known:
                    new.append(each)
                self._rows.setdefault(key, set()).update(each.rows)
        if new:
            self._held.append(render(new, f"{batch} of {loader}"))

    def go_on(self) -> None:
        """The program has not stopped at what was found."""
        self._has_gone_on = self.has_told
        self._release()

    def _release(self) -> None:
        while self._held:
            tell(self._held.pop(0))

    def sum_up(self) -> None:
        """A line for each fault, since a long log buries the first word of it."""
        self._release()
        lines = ["faults that are explained above"]
        for (loader, code, field), rows in self._rows.items():
            seen = f", seen in {count(len(rows), 'row')}: {row_numbers(sorted(rows), 40)}"
            named = "" if field is None else f" in {spoken_name(field)}"
            lines.append(f"  {code}{named} of {loader}{seen if rows else ''}")
        if self._has_gone_on:
            tell("\n".join(lines))

    @contextmanager
    def guarding(self, loader: str) -> Iterator[None]:
        """Whatever goes wrong in our checks must not end the user's training."""
        try:
            yield
        except Exception as error:
            if loader not in self.given_up:
                self.given_up.add(loader)
                tell(f"the batches of {loader} cannot be checked ({describe_error(error)})")


def tell(text: str) -> None:
    rank = f" (rank {os.environ['RANK']})" if "RANK" in os.environ else ""
    say(f"\ncollators{rank}: {text}\n", sys.stderr)
