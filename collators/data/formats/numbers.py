"""The columns of a table that are numbers by name. What a cell means depends on its column."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from collators.conventions import has_fractions, number_in

SCORES = ("label", "labels", "score")
_COUNTS = ("sampling_rate", "up_votes", "down_votes")
NUMBERS = (*SCORES, *_COUNTS, "duration", "offset", "length", "label_id")

Kinds = Counter[str]  # How many cells of a column are of each kind.

_NAME = r"""'[^'\\]*'|"[^"\\]*\""""
_PATTERNS = {
    "empty": re.compile(""),
    "empty list": re.compile(r"\[\]"),
    "vector": re.compile(r"\[[-0-9., ]*\]"),  # As pandas writes a multi-hot vector,
    "names": re.compile(rf"\[(?:(?:{_NAME}),? ?)*\]"),  # and a list of classes.
    "code": re.compile("0[0-9]+"),
    "either comma": re.compile("-?[1-9][0-9]{0,2},[0-9]{3}"),
    "thousands": re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?"),
}
_GROUPED = re.compile(r"-?[0-9]{1,3}([.\s][0-9]{3})+,[0-9]+")
_PLAIN = ("small", "hundreds", "whole float", "fraction")
_LONGEST_CACHED = 24


def kind_of(cell: str) -> str:
    """
    >>> kind_of("2.5"), kind_of("2,5"), kind_of("2,500"), kind_of("2,500,000")
    ('fraction', 'decimal comma', 'either comma', 'thousands')
    """
    return _short_kind_of(cell) if len(cell) <= _LONGEST_CACHED else _kind_of(cell)


def _kind_of(cell: str) -> str:
    cell = _ungrouped(cell)
    number = number_in(cell)
    if isinstance(number, int):
        return "small" if abs(number) < 100 else "hundreds"
    if number is not None:
        return "whole float" if number % 1 == 0 else "fraction"
    for kind, pattern in _PATTERNS.items():
        if pattern.fullmatch(cell):
            return kind
    return "text" if number_in(cell.replace(",", ".")) is None else "decimal comma"


def _ungrouped(cell: str) -> str:
    """Before a decimal comma, points and spaces can only group digits, as in "1.200,5"."""
    cell = cell.strip()
    return re.sub(r"[.\s]", "", cell) if "," in cell and _GROUPED.fullmatch(cell) else cell


_short_kind_of = lru_cache(maxsize=4096)(_kind_of)


def converters(columns: Mapping[str, Kinds], separator: str) -> dict[str, Callable[[str], Any]]:
    """For each column, the function from a cell to its value."""
    groups_digits = any(
        kinds["thousands"] or (name in _COUNTS and kinds["either comma"])
        for name, kinds in columns.items()
        if not name.startswith("label")
    )
    found = {}
    for name, kinds in columns.items():
        if name.startswith("label"):
            found[name] = _for_labels(name, kinds)
        else:
            comma = _comma_in(name, kinds, separator, groups_digits)
            found[name] = _for_numbers(name, kinds, comma)
    return found


def as_score(value: Any) -> Any:
    """Beside 3.8, a 5 is a score too. As an integer, it would pass for a class."""
    return float(value) if type(value) is int and abs(value) < 2**53 else value


def _comma_in(name: str, kinds: Kinds, separator: str, groups_digits: bool) -> str:
    """What stands for a comma: a point, nothing, or itself if that cannot be told."""
    has_points = kinds["fraction"] or kinds["whole float"]
    if kinds["decimal comma"]:
        return "," if has_points else "."
    if groups_digits:
        return ""
    # Beside "0.5" or "950", "1,200" is hardly 1.2.
    could_be_thousands = kinds["hundreds"] or name == "length" or separator == ","
    return "," if has_points or could_be_thousands else "."


def _for_numbers(name: str, kinds: Kinds, comma: str) -> Callable[[str], Any]:
    with_commas = {".": ("decimal comma", "either comma"), "": ("thousands", "either comma")}
    numbers = sum(kinds[kind] for kind in (*_PLAIN, *with_commas.get(comma, ())))
    if not _are_most(numbers, kinds):
        return _text
    fractions = kinds["fraction"]
    if comma == ".":
        fractions += kinds["decimal comma"] + kinds["either comma"]
    is_score = name in SCORES and has_fractions(fractions, numbers)
    return partial(_number, comma, as_score if is_score else _same)


def _for_labels(name: str, kinds: Kinds) -> Callable[[str], Any]:
    """ "1,2" is a pair of classes here, and no decimal."""
    present = set(+kinds) - {"empty", "empty list"}
    if present <= {"vector"}:
        return _vector
    if present <= {"names"}:
        return _names
    numbers = sum(kinds[kind] for kind in _PLAIN)
    if kinds["code"] or not _are_most(numbers, kinds):
        return _text
    if not kinds["fraction"]:
        # pandas writes 1.0 for 1 once a column has a gap, which would turn classes into scores.
        return partial(_number, ",", int)
    is_score = name in SCORES and has_fractions(kinds["fraction"], numbers)
    return partial(_number, ",", as_score if is_score else _same)


def _are_most(numbers: int, kinds: Kinds) -> bool:
    return 2 * numbers > kinds.total() - kinds["empty"]


def _same(number: float) -> float:
    return number


def _text(cell: str) -> str | None:
    return cell.strip() or None


def _number(comma: str, finish: Callable[[Any], Any], cell: str) -> Any:
    """A cell that is none stays as it is, for the rules to name."""
    number = number_in(_ungrouped(cell).replace(",", comma))
    return _text(cell) if number is None else finish(number)


def _vector(cell: str) -> list[Any] | None:
    return list(map(number_in, re.findall(r"[-0-9.]+", cell))) if cell.strip() else None


def _names(cell: str) -> list[str] | None:
    return [found[1:-1] for found in re.findall(_NAME, cell)] if cell.strip() else None
