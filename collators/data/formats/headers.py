"""Which row of a table is its header, and what it calls the columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from collators.conventions import AUDIO_COLUMNS, DECIMAL, PATH_COLUMNS
from collators.data.formats.files import bad_file
from collators.data.formats.numbers import NUMBERS
from collators.data.paths import is_audio_name
from collators.diagnostics.wording import brief, listing
from collators.padding.columns import commonest

USUAL_NAMES = frozenset(
    (
        *AUDIO_COLUMNS,
        *PATH_COLUMNS,
        *NUMBERS,
        *("id", "idx", "text", "sentence", "transcript", "transcription", "language", "content"),
        *("source", "target", "prompt", "completion", "chosen", "rejected", "messages", "tokens"),
        *("question", "context", "answers", "sentence1", "sentence2", "premise", "hypothesis"),
    )
)
ROWS_SAMPLED = 50
_LONGEST_NAME = 1_000
_MOST_TITLES = 5
_NAME = re.compile(r"[^\W\d][\w.-]*( [\w.-]+)?")  # A word or two.
_OF_A_TITLE = re.compile(r"[ \d#]|.*:")


class Record(NamedTuple):
    """A row's cells, and the line that it starts on."""

    line: int
    cells: list[str]


def column_name(cell: str) -> str:
    """
    >>> column_name(" File Name ")
    'file_name'
    """
    if len(cell) > _LONGEST_NAME:
        return cell
    return "_".join(cell.replace("\ufeff", "").lower().split())


def usual_names(cells: Iterable[str]) -> frozenset[str]:
    return USUAL_NAMES.intersection(column_name(cell.strip('"')) for cell in cells)


def header_at(records: Sequence[Record]) -> int:
    """The header's position among the first records. Whatever is above it is a title."""
    filled = [_filled(cells) for _, cells in records]
    least = min(commonest(filled[::-1] or [0]), 2)
    wide = [at for at, cells in enumerate(filled) if cells >= least][:_MOST_TITLES]
    for at in wide[1:]:
        if _displaces(records, at, wide[0]):
            return at
    return wide[0] if wide else 0


def names_in(records: Sequence[Record], path: Path) -> list[str]:
    """The names that the first record gives the columns. One without a name has ""."""
    line, cells = records[0]
    if _is_data(records):
        fix = "add a first line that names the columns, such as: path,text"
        raise bad_file(path, line, f"it has no header; it starts with {listing(cells, 3)}", fix)
    names = list(map(column_name, cells))
    if not any(names):
        raise bad_file(path, line, "its header names no column")
    if twice := [name for name, times in Counter(names).items() if name and times > 1]:
        raise bad_file(path, line, f"two columns are named {brief(twice[0])}", "rename one of them")
    return names


def repeats_header(cells: list[str], names: list[str]) -> bool:
    """Two files that were joined end to end have it twice."""
    if len(cells) != len(names) or len(names) == 1 or column_name(cells[0]) != names[0]:
        return False
    return list(map(column_name, cells)) == names


def could_be_names(cells: Iterable[str]) -> bool:
    return all(_NAME.fullmatch(cell.strip('"')) for cell in cells if cell)


def _filled(cells: list[str]) -> int:
    """pandas leaves the name of its index empty, and that column counts all the same."""
    has_index = len(cells) > 1 and not cells[0].strip() and bool(cells[1].strip())
    return sum(bool(cell.strip()) for cell in cells) + has_index


def _displaces(records: Sequence[Record], at: int, first: int) -> bool:
    """Whether a later record is the header. One cell that says "speech" does not make it so."""
    title, cells = records[first].cells, records[at].cells
    usual, usual_above = usual_names(cells), usual_names(title)
    if not usual or _is_data(records[at:]):
        return False
    is_apart = _is_apart(records, at)
    if len(title) < len(cells) and len(usual) >= len(usual_above):
        return could_be_names(cells) or len(usual) > len(usual_above) or is_apart
    if _filled(title) < _filled(cells):
        return len(usual) > len(usual_above) or is_apart
    if usual_above:
        return len(usual) > len(usual_above) and is_apart
    if is_apart or (len(usual) > 1 and not any(_values_in(records[at:]))):
        return True
    return could_be_names(cell.strip() for cell in cells) and _reads_as_title(records[first:at])


def _is_apart(records: Sequence[Record], at: int) -> bool:
    """Whether an empty line sets it off from what is above, in a table that has no others."""
    if at + 1 == len(records):
        return False
    above, own, below = records[at - 1 : at + 2]
    end_above = above.line + sum(cell.count("\n") for cell in above.cells)
    return own.line > end_above + 1 and below.line == own.line + 1


def _reads_as_title(records: Sequence[Record]) -> bool:
    """A phrase has a space after its comma, and a title may hold a date or a colon."""
    first = records[0].cells
    if len(first) == 1:
        return column_name(first[0]) != first[0]
    return all(any(map(_OF_A_TITLE.match, cells)) for _, cells in records)


def _is_data(records: Sequence[Record]) -> bool:
    """Whether the first record is one more row like those below it."""
    top = records[0].cells
    if any(is_audio_name(cell) or len(cell) > _LONGEST_NAME for cell in top):
        return True
    are_values = _values_in(records)
    usual = [at for at, cell in enumerate(top) if usual_names([cell])]
    if not usual:
        return any(are_values)
    # A class may be called "question", but then it recurs, beside something that is no name.
    others = [cell.strip() for at, cell in enumerate(top) if at not in usual[:1]]
    return len(usual) == 1 and are_values[usual[0]] and not could_be_names(others)


def _values_in(records: Sequence[Record]) -> list[bool]:
    top = records[0].cells
    below = [cells for _, cells in records[1:] if cells != top]
    columns = ([each[at] for each in below if len(each) > at] for at in range(len(top)))
    return [_is_value(cell, column) for cell, column in zip(top, columns, strict=True)]


def _is_value(cell: str, below: list[str]) -> bool:
    """Whether the top cell of a column looks like the rest of it, and not like its name."""
    digitless = [re.sub("[0-9]", "0", each[:_LONGEST_NAME]) for each in (cell, *below[:1])]
    is_like_an_id = re.search("000|[-_]0", digitless[0]) and digitless[1:] == digitless[:1]
    is_value = DECIMAL.fullmatch(cell) or len(cell.split()) > 5
    return bool(cell and (is_value or is_like_an_id or cell in below))
