"""Accounts for a row's columns: each is read, or is harmless, or is reported."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from collators.conventions import words_of
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, listing
from collators.engine.rows import NAMING_COLUMNS

Row = Mapping[Any, Any]


class Concern(NamedTuple):
    """A kind of column that would change the batch if it were read.

    Attributes:
        is_named: Whether a column of this name could be one.
        matters: Given its value and the values that were read from its row, whether it is one.
    """

    is_named: Callable[[Any], bool]
    matters: Callable[[Any, Mapping[Any, Any]], bool]
    fix: str
    code: str = "column-unused"


class Ledger:
    """What became of each column in one call.

    Attributes:
        used: Read, or the business of a processor that chose not to read it.
        harmless: Known to come with what was read, and to mean nothing for the batch.
        named: Named in an option, by that option's name.
        labels_sought: If no labels were found, the names that were tried.
    """

    def __init__(self) -> None:
        self.used: set[Any] = set()
        self.harmless: list[Any] = []
        self.named: dict[str, str] = {}
        self.labels_sought: Sequence[str] = ()
        self.concerns: list[Concern] = []

    def unused(self, keys: Iterable[Any]) -> list[Any]:
        left = [key for key in keys if key not in self.used]
        return [key for key in left if key not in self.harmless and key not in NAMING_COLUMNS]

    def could_matter(self, name: Any) -> bool:
        """Whether a column was read, or would be reported if it held certain values."""
        if name in self.used:
            return True
        return name not in self.harmless and bool(self._concerns_about(name))

    def report_naming(self, rows: Sequence[Row], keys: Iterable[Any], findings: Findings) -> None:
        """A column that names its row is usually no more than that, but may be an input too."""
        if not self.concerns:
            return
        for name in keys:
            if name in NAMING_COLUMNS and name not in self.used:
                self._report_column(name, rows, findings)

    def report(self, rows: Sequence[Row], unused: Sequence[Any], findings: Findings) -> None:
        reported = [name for name in unused if self._report_column(name, rows, findings)]
        if self.labels_sought and (left := [name for name in unused if name not in reported]):
            detail = f"looked for {listing(self.labels_sought)}; the rows also have {listing(left)}"
            findings.add("labels-not-found", None, None, detail)

    def _concerns_about(self, name: Any) -> list[Concern]:
        return [each for each in (*self.concerns, *_ANY_TASK) if each.is_named(name)]

    def _report_column(self, name: Any, rows: Sequence[Row], findings: Findings) -> bool:
        if not (concerns := self._concerns_about(name)):
            return False
        is_reported = False
        for index, row in enumerate(rows):
            if (value := row.get(name)) is None:
                continue
            read = {key: row[key] for key in self.used if key in row}
            if concern := next((each for each in concerns if each.matters(value, read)), None):
                findings.add(concern.code, str(name), index, f"found {brief(value)}", concern.fix)
                is_reported = True
        return is_reported


def holds_anything(value: Any, read: Row) -> bool:
    if isinstance(value, str):
        return value.strip() not in ("", "[]", "{}", "null")
    return not isinstance(value, (list, tuple, Mapping)) or len(value) > 0


def _is_weight(name: Any) -> bool:
    words = words_of(name)
    is_of_loss = set(words[:-1]) <= {"sample", "example", "instance", "loss", "label", "token"}
    return words[-1:] in (("weight",), ("weights",)) and is_of_loss


def _is_mask(name: Any) -> bool:
    words = words_of(name)
    return words[-1:] in (("mask",), ("masks",)) and "attention" not in words


def _is_not_all_ones(value: Any, read: Row) -> bool:
    try:
        return bool((np.asarray(value, float) != 1).any())
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return False


_ANY_TASK = (
    Concern(_is_weight, _is_not_all_ones, "pass it on with keep=, and apply it in your own loss"),
    Concern(
        _is_mask, _is_not_all_ones, "set the labels that it hides to -100, or pass it on with keep="
    ),
)
