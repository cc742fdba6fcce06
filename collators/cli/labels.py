"""What a new head's labels are. The whole file decides, so no batch and no format does."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from collators.conventions import are_scores, number_in
from collators.diagnostics.wording import count, listing
from collators.processors.classes import REGRESSION, SINGLE, USUAL
from collators.processors.transcripts import is_like_a_class
from collators.tasks.token_classification import TAG_COLUMNS

_NO_NAME = re.compile(r"\[.*,.*\]|-?\d+(, ?\d+)+")  # A list, or a score with a decimal comma.
_ENOUGH_IDS = 1000  # Of integers in lists, such as tags. More would only slow the command.


class Choice(NamedTuple):
    """Options for the collator, and what to tell the user about them."""

    options: dict[str, Any]
    note: str


def choose(rows: Iterable[Any], column: str | None, is_kind_known: bool) -> Choice | None:
    """None if the collator reads these labels alike in every batch as it is."""
    single: Counter[Any] = Counter()
    listed: Counter[Any] = Counter()
    has_floats = False
    for label in _labels_in(rows, column):
        if isinstance(label, list):
            listed.update(each for each in label if isinstance(each, (str, int, float)))
            if listed.total() > _ENOUGH_IDS and str not in map(type, listed):
                return None
        elif isinstance(label, (str, int, float)):
            single[label.strip() if isinstance(label, str) else label] += 1
            has_floats |= isinstance(_as_number(label), float)
    del single[""]  # A gap, as in a table.
    labels = single + listed
    words = Counter({label: n for label, n in labels.items() if _as_number(label) is None})
    has_codes = any(word.isdecimal() for word in words)  # Beside "01", "10" is a name too.
    if has_codes or 2 * words.total() > labels.total():
        return None if _are_free_text(words) else _by_name(labels)
    if is_kind_known or listed or not has_floats:
        return None
    return _by_value([n for n in map(_as_number, single.elements()) if n is not None])


def _labels_in(rows: Iterable[Any], column: str | None) -> Iterator[Any]:
    names = (column,) if column else (*USUAL, *TAG_COLUMNS)
    for row in rows:
        if isinstance(row, Mapping):
            yield next((row[name] for name in names if row.get(name) is not None), None)


def _as_number(label: str | float) -> float | None:
    return number_in(label.strip()) if isinstance(label, str) else label


def _are_free_text(words: Counter[str]) -> bool:
    """Answers or summaries under "label" would each become a class, and so would lists."""
    sentences = [label for label, n in words.items() if n == 1 and not is_like_a_class(label)]
    return 2 * len(sentences) > words.total() or any(map(_NO_NAME.fullmatch, words))


def _by_name(labels: Iterable[Any]) -> Choice:
    names = sorted(label for label in labels if isinstance(label, str))
    note = (
        f"The labels name {count(len(names), 'class')}: {listing(names)}. "
        "To number them alike in every split, pass --option 'label_names=[...]'"
    )
    return Choice({"label_names": names}, note)


def _by_value(numbers: list[float]) -> Choice:
    if are_scores(numbers):
        return Choice(
            {"problem_type": REGRESSION}, "The labels have fractions, so they are read as scores."
        )
    note = (
        "The labels are whole numbers, so they are read as class ids. "
        "For scores, pass --option problem_type=regression"
    )
    return Choice({"problem_type": SINGLE}, note)
