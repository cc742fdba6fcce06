"""From the lines of a CSV or TSV file to its cells: the separator, and what quotes mean."""

from __future__ import annotations

import csv
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from collators.conventions import DECIMAL
from collators.data.formats.files import suffix_of
from collators.data.formats.headers import ROWS_SAMPLED, Record, header_at, usual_names
from collators.data.formats.text import LONGEST_LINE, TextFile
from collators.data.paths import is_audio_name

QUOTE_IT = "put quotes around a cell that holds the separator, and double the quotes within it"
_SEPARATORS = (",", ";", "\t", "|")
_MOST_CELLS = 2**20
_STATED = re.compile(r'"?sep=([^"\n])"?[,;]*')  # Excel's way to name the separator.
_QUOTED = re.compile(r'"[^"]*(""[^"]*)*"')
_MOST_LINES_IN_A_ROW = 2**17
_MOST_CLASSES = 1_000

Lines = Iterable[tuple[int, str]]
OnFlaw = Callable[[int, str, str], object]  # Takes a line's number, a detail and a fix.


class Dialect(NamedTuple):
    """`is_spaced` says that a space follows each separator, as people type it."""

    separator: str
    is_quoted: bool
    is_spaced: bool = False


def separator_of(file: TextFile) -> str:
    if stated := _STATED.fullmatch(file.head[0]):
        return stated[1]
    separators = _SEPARATORS if suffix_of(file.path) == ".csv" else _SEPARATORS[::-1]
    return max(separators, key=lambda each: _plausibility(file, each))


def dialect_with(file: TextFile, separator: str) -> Dialect:
    if separator in ",;":
        return _quoted_dialect(file, separator)
    return Dialect(separator, _quotes_wrap_cells(file, separator))


def first_records(file: TextFile, dialect: Dialect) -> list[Record]:
    """The header and some rows. Nothing, if a quote goes wrong before the header."""
    flaws: list[int] = []
    found = records(enumerate(file.head, 1), dialect, lambda line, *rest: flaws.append(line))
    first = list(islice(found, ROWS_SAMPLED))
    first = first[header_at(first) :]
    return [] if first and flaws and flaws[0] < first[0].line else first


def records(lines: Lines, dialect: Dialect, on_flaw: OnFlaw) -> Iterator[Record]:
    """The records that are not blank."""
    lines = (each for each in lines if each[0] > 1 or not _STATED.fullmatch(each[1]))
    for record in _Splitter(lines, dialect, on_flaw):
        if any(map(str.strip, record.cells)):
            yield record


def fits(cells: list[str], width: int) -> bool:
    """Spreadsheets leave empty cells after the last column."""
    return len(cells) == width or (len(cells) > width and not any(map(str.strip, cells[width:])))


class _Splitter:
    """A quote that goes wrong costs its own line: those that it took in are read again."""

    def __init__(self, lines: Lines, dialect: Dialect, on_flaw: OnFlaw) -> None:
        self._lines, self._dialect, self._on_flaw = iter(lines), dialect, on_flaw
        self._again: deque[tuple[int, str]] = deque()
        self._edge_cells: set[str] = set()  # Of the first and the last column.
        # The module's limit is global, and at 131,072 characters too low for a document.
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))

    def __iter__(self) -> Iterator[Record]:
        for number, line in self._lines:
            yield from self._split(number, line, self._lines)
            while self._again:
                # Each alone, or a file full of stray quotes would take quadratic time.
                yield from self._split(*self._again.popleft(), iter(()))

    def _split(self, number: int, line: str, more: Iterator[tuple[int, str]]) -> list[Record]:
        separator, is_quoted, is_spaced = self._dialect
        if len(line) > _MOST_CELLS and line.count(separator) > _MOST_CELLS:
            self._on_flaw(number, f"it has over {_MOST_CELLS:,} separators", "cut it into rows")
            return []
        if is_quoted and '"' in line:
            return self._split_quoted(number, line, more)
        cells = line.split(separator)
        if is_spaced:
            cells = [cell.lstrip(" ") for cell in cells]
        if len(self._edge_cells) < _MOST_CLASSES:
            self._edge_cells |= {cells[0], cells[-1]} - {""}
        return [Record(number, cells)]

    def _split_quoted(
        self, number: int, line: str, more: Iterator[tuple[int, str]]
    ) -> list[Record]:
        taken: list[tuple[int, str]] = []

        def lines() -> Iterator[str]:
            yield f"{line}\n"
            for each in islice(more, _MOST_LINES_IN_A_ROW):
                taken.append(each)
                yield f"{each[1]}\n"

        separator, _, is_spaced = self._dialect
        reader = csv.reader(lines(), delimiter=separator, strict=True, skipinitialspace=is_spaced)
        try:
            cells = next(reader)
            if taken and self._swallows_rows(cells):
                raise csv.Error(f"it takes in the rows up to line {taken[-1][0]}")
        except csv.Error as error:
            self._on_flaw(number, f"a quote is stray or not closed ({error})", QUOTE_IT)
            self._again += taken
            return []
        return [Record(number, cells)]

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether the lines of a record have cells like its own, in the same columns."""
        separator = self._dialect.separator
        rows = [line.split(separator) for line in separator.join(cells).split("\n") if line]
        long = [at for at, cell in enumerate(cells) if "\n" in cell]
        # Columns before the long cell count from the left, and those after it from the right.
        for at in (*range(long[0]), *range(long[-1] + 1 - len(cells), 0)):
            column = [row[at] for row in rows if len(row) >= len(cells)]
            if is_audio_name(cells[at]) and sum(map(is_audio_name, column)) > 1:
                return True
            if len(column) == len(rows) > 1 and self._are_alike(column):
                return True
        return False

    def _are_alike(self, column: list[str]) -> bool:
        """Numbers, ids of one shape, or classes that other rows have."""
        if all(map(DECIMAL.fullmatch, column)):
            return True
        shapes = {re.sub("[0-9]+", "0", cell) for cell in column}
        if len(shapes) == 1 and "0" in shapes.pop():
            return True
        return all(cell in self._edge_cells and cell[0] != " " for cell in column)


def _quoted_dialect(file: TextFile, separator: str) -> Dialect:
    head = [line.split(separator) for line in file.head[:ROWS_SAMPLED]]
    header = next(filter(usual_names, head), head[0])
    is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    return Dialect(separator, True, is_spaced and separator in ",;")


def _plausibility(file: TextFile, separator: str) -> tuple[float, ...]:
    scores = []
    for dialect in (_quoted_dialect(file, separator), Dialect(separator, False)):
        if first := first_records(file, dialect):
            header, *body = (cells for _, cells in first)
            regular = sum(len(cells) == len(header) for cells in body) / max(len(body), 1)
            usual, is_split = len(usual_names(header)), len(header) > 1
            # A reading that explains every line beats one that has to call some a title.
            is_whole = is_split and regular == 1 and len(body) > 1 and first[0].line == 1
            scores.append((is_whole, usual, is_split, round(regular, 1), len(header)))
    return max(scores, default=())


def _quotes_wrap_cells(file: TextFile, separator: str) -> bool:
    """In most TSV files, such as Common Voice's, quotes are just text."""
    plain, quoted = Dialect(separator, False), Dialect(separator, True)
    if not any('"' in line for _, line in file.lines()):
        return False
    # Cells that span lines or hold the separator explain a ragged file, or else nothing does.
    if (misfits := _misfits(file, plain)) and misfits != (with_quotes := _misfits(file, quoted)):
        return with_quotes < misfits
    first = first_records(file, plain)
    return bool(first) and _were_added_by_a_writer(file, plain, first[0])


def _misfits(file: TextFile, dialect: Dialect) -> float:
    if not (first := first_records(file, dialect)):
        return math.inf
    flaws: list[int] = []
    width = len(first[0].cells)
    found = records(file.lines(), dialect, lambda line, *rest: flaws.append(line))
    odd = sum(len(cells) != width for _, cells in found)
    return odd + len(flaws)


def _were_added_by_a_writer(file: TextFile, plain: Dialect, header: Record) -> bool:
    """A writer quotes every cell, or those that hold a quote or, in Excel, a comma."""
    are_needed, is_doubled = True, False
    lines = (each for each in file.lines() if each[0] >= header.line and '"' in each[1])
    for _, cells in records(lines, plain, lambda *flaw: None):
        for cell in (each for each in cells if '"' in each):
            if not _QUOTED.fullmatch(cell):
                return False
            are_needed &= '"' in cell[1:-1] or "," in cell
            is_doubled |= '""' in cell[1:-1]
    is_common_voice = "client_id" in header.cells
    return header.cells[-1].startswith('"') or is_doubled or (are_needed and not is_common_voice)
