"""CSV and TSV. Text stays text: only columns that are numbers by name are converted."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from collators.audio.rows import SUFFIXES
from collators.conventions import AUDIO_COLUMNS, DECIMAL, PATH_COLUMNS, are_scores, number_in
from collators.data.formats.text import Request, bad_file
from collators.data.manifest import Manifest
from collators.diagnostics.wording import brief, count, listing
from collators.padding.columns import commonest

Record = tuple[int, list[str]]  # The line that it starts on, and its cells.

NUMBERS = (
    *("duration", "offset", "sampling_rate", "length", "score"),
    *("label", "labels", "label_id", "up_votes", "down_votes"),
)
SCORES = ("label", "labels", "score")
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
_DELIMITERS = (",", ";", "\t", "|")
_SAMPLE = 50
_LIST = re.compile(r"\[[-0-9., ]*\]")
_NAME = r"""'[^'\\]*'|"[^"\\]*\""""
_NAMES = re.compile(rf"\[(?:(?:{_NAME}),? ?)*\]")  # As pandas writes a list of classes.
_QUOTED = re.compile(r'"([^"]|"")*"')
_QUOTE_IT = "put quotes around a cell that holds the separator, and double the quotes within it"


def read_table(request: Request) -> Manifest:
    path, text = request.path, request.text()
    delimiters = _DELIMITERS[::-1] if path.suffix.lower() != ".csv" else _DELIMITERS
    if stated := re.match(r'"?sep=([^"\n])"?[,;]*(?=\n)', text):  # Excel's way to name it.
        text, delimiter = text[stated.end() :], stated[1]
    else:
        delimiter = max(delimiters, key=lambda each: _plausibility(text, each))
    records = list(_records(text, delimiter, _is_quoted(text, delimiter), path))
    if not records:
        return Manifest([])
    start = _header_at(records[:_SAMPLE])
    names = _names(records[start:][:_SAMPLE], path)
    # Two files joined end to end repeat the header.
    body = [r for r in records[start + 1 :] if len(names) == 1 or not _is_header(r[1], names)]
    _check_widths(body, names, path)
    rows: list[dict[str, Any]] = [
        {name: cell for name, cell in zip(names, cells, strict=False) if name} for _, cells in body
    ]
    for name in set(NUMBERS).intersection(names):
        _convert(rows, name, decimal_comma=delimiter != ",")
    is_common_voice = "client_id" in names or (path.parent / "clips").is_dir()
    folders = [path.parent / "clips", path.parent] if is_common_voice else [path.parent]
    if "client_id" not in names:
        folders.reverse()
    return Manifest(rows, path, [line for line, _ in body], folders)


def column_name(cell: str) -> str:
    """
    >>> column_name(" File Name ")
    'file_name'
    """
    return "_".join(cell.replace("\ufeff", "").lower().split())


def has_usual_name(cells: Iterable[str]) -> bool:
    return not USUAL_NAMES.isdisjoint(column_name(cell.strip('"')) for cell in cells)


def _records(text: str, delimiter: str, quoted: bool, path: Path) -> Iterator[Record]:
    """The records that are not blank."""
    for line, cells in (_quoted_records if quoted else _plain_records)(text, delimiter, path):
        if any(map(str.strip, cells)):
            yield line, cells


def _plain_records(text: str, delimiter: str, path: Path) -> Iterator[Record]:
    return ((n, line.split(delimiter)) for n, line in enumerate(text.split("\n"), 1))


def _quoted_records(text: str, delimiter: str, path: Path) -> Iterator[Record]:
    # The module's limit is global, and at 131,072 characters too low for a document.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    spaced = delimiter in ",;" and _header_is_spaced(text, delimiter)
    lines = io.StringIO(text, newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_rows(cells, delimiter):
                raise csv.Error(f"it takes in the rows up to line {reader.line_num}")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise bad_file(path, line, f"a quote is stray or not closed ({error})", _QUOTE_IT) from None


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether the lines of a record are each a whole row, with a number or a path in one place."""
    rows = [line.split(delimiter) for line in delimiter.join(cells).split("\n")]
    return all(len(row) == len(cells) for row in rows) and any(
        all(DECIMAL.fullmatch(cell) or cell.lower().endswith(SUFFIXES) for cell in column)
        for column in zip(*rows, strict=True)
    )


def _header_is_spaced(text: str, delimiter: str) -> bool:
    """Whether the writer puts a space after each separator, as people do by hand."""
    head = [line.split(delimiter) for line in text[:8192].split("\n")[:_SAMPLE]]
    header = next(filter(has_usual_name, head), head[0])
    return len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])


def _sample(text: str, delimiter: str, quoted: bool) -> list[Record]:
    records: list[Record] = []
    with suppress(ValueError):
        records.extend(islice(_records(text[: 2**18], delimiter, quoted, Path()), _SAMPLE))
    return records


def _plausibility(text: str, delimiter: str) -> tuple[Any, ...]:
    scores = []
    for quoted in (True, False):
        if records := _sample(text, delimiter, quoted):
            header, *body = (cells for _, cells in records[_header_at(records) :])
            regular = sum(len(cells) == len(header) for cells in body) / max(len(body), 1)
            usual = len(USUAL_NAMES.intersection(map(column_name, header)))
            scores.append((usual, len(header) > 1, round(regular, 1), len(header)))
    return max(scores, default=())


def _is_quoted(text: str, delimiter: str) -> bool:
    """Whether quotes wrap cells. In most TSV files, such as Common Voice's, they are just text."""
    if delimiter in ",;" or '"' not in text:
        return delimiter in ",;"
    plain = [cells for _, cells in _records(text, delimiter, False, Path())]
    plain = plain[_header_at(list(enumerate(plain[:_SAMPLE]))) :]
    if any(len(cells) != len(plain[0]) for cells in plain):
        # Cells that span lines or hold the separator explain it, or else nothing does.
        with suppress(ValueError):
            parsed = list(_records(text, delimiter, True, Path()))
            return len({len(cells) for _, cells in parsed[_header_at(parsed[:_SAMPLE]) :]}) == 1
        return False
    cells = [cell for row in plain for cell in row if '"' in cell]
    if not all(map(_QUOTED.fullmatch, cells)):
        return False
    # A writer quotes every cell, or those that hold a quote or, in Excel, a comma.
    needed = all('"' in cell[1:-1] or "," in cell for cell in cells)
    doubled = any('""' in cell[1:-1] for cell in cells)
    return plain[0][-1].startswith('"') or doubled or (needed and "client_id" not in plain[0])


def _header_at(records: Sequence[Record]) -> int:
    """The header's position, past any title."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    if not filled:
        return 0
    least = min(commonest(filled[::-1]), 2)
    wide = [at for at, cells in enumerate(filled) if cells >= least]
    named = [at for at in wide[:5] if has_usual_name(records[at][1]) and filled[at] == max(filled)]
    # A cell further down that merely says "text" is data.
    if named and (named[0] == wide[0] or least == 1 or filled[wide[0]] < max(filled)):
        return named[0]
    return next((at for at in wide[:5] if has_usual_name(records[at][1])), wide[0])


def _is_header(cells: list[str], names: list[str]) -> bool:
    return len(cells) == len(names) and all(
        column_name(c) == n for c, n in zip(cells, names, strict=True)
    )


def _is_data(cell: str, below: list[str]) -> bool:
    """Whether the top cell of a column looks like the rest of it, and not like its name."""
    digitless = [re.sub("[0-9]", "0", each) for each in (cell, *below[:1])]
    is_like_an_id = "000" in digitless[0] and digitless[1:] == digitless[:1]
    is_value = cell.lower().endswith(SUFFIXES) or DECIMAL.fullmatch(cell) or len(cell.split()) > 5
    return bool(cell and (is_value or is_like_an_id or cell in below))


def _names(records: list[Record], path: Path) -> list[str]:
    (line, cells), *body = records
    names = list(map(column_name, cells))
    columns = ([each[at] for _, each in body if len(each) > at] for at in range(len(cells)))
    if not has_usual_name(cells) and any(map(_is_data, cells, columns)):
        fix = "add a first line that names the columns, such as: path,text"
        raise bad_file(path, line, f"it has no header; it starts with {listing(cells, 3)}", fix)
    if not any(names):
        raise bad_file(path, line, "its header names no column")
    if twice := [name for at, name in enumerate(names) if name and name in names[:at]]:
        raise bad_file(path, line, f"two columns are named {brief(twice[0])}", "rename one of them")
    return names


def _check_widths(body: list[Record], names: list[str], path: Path) -> None:
    width = max(at for at, name in enumerate(names) if name) + 1
    odd = [r for r in body if len(r[1]) < width or any(map(str.strip, r[1][width:]))]
    if odd:
        line, cells = odd[0]
        others = f"; see also lines {listing(n for n, _ in odd[1:])}" if odd[1:] else ""
        detail = f"it has {count(len(cells), 'cell')}, and the header names {width}{others}"
        raise bad_file(path, line, detail, _QUOTE_IT)


def _convert(rows: list[dict[str, Any]], name: str, decimal_comma: bool) -> None:
    """Turn a column into numbers if most of it is. The other cells stay, for the rules to name."""
    cells = [row[name].strip() for row in rows]
    if name.startswith("label") and all(_LIST.fullmatch(cell) for cell in cells if cell):
        for row, cell in zip(rows, cells, strict=True):  # As pandas writes a multi-hot vector.
            row[name] = list(map(number_in, re.findall(r"[-0-9.]+", cell))) if cell else None
        return
    if name.startswith("label") and all(_NAMES.fullmatch(cell) for cell in cells if cell):
        for row, cell in zip(rows, cells, strict=True):
            row[name] = [found[1:-1] for found in re.findall(_NAME, cell)] if cell else None
        return
    # "1,2" is a pair of classes in a label column. Beside "0.5", "1,200" is no decimal either.
    comma = decimal_comma and not name.startswith("label") and not any("." in c for c in cells)
    numbers = [number_in(cell.replace(",", ".") if comma else cell) for cell in cells]
    is_numeric = 2 * sum(number is not None for number in numbers) > sum(map(bool, cells))
    if name.startswith("label") and any(re.fullmatch("0[0-9]+", cell) for cell in cells):
        is_numeric = False  # Codes such as "007".
    if name.startswith("label") and all(number % 1 == 0 for number in numbers if number):
        # pandas writes 1.0 for 1 once a column has a gap, which would turn classes into scores.
        numbers = [None if number is None else int(number) for number in numbers]
    for row, cell, number in zip(rows, cells, numbers, strict=True):
        row[name] = number if is_numeric and number is not None else cell or None
    if name in SCORES:
        make_scores_alike(rows, name)


def make_scores_alike(rows: Sequence[Any], name: str) -> None:
    """Beside 3.8, a 5 is a score too. As an integer, it would pass for a class."""
    holders = [row for row in rows if isinstance(row, dict) and type(row.get(name)) in (int, float)]
    if are_scores([row[name] for row in holders]):
        for row in holders:
            row[name] = float(row[name]) if abs(row[name]) < 2**53 else row[name]
