"""CSV and TSV. Text stays text: only columns that are numbers by name are converted."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from collators.data.formats import delimited, numbers
from collators.data.formats.headers import (
    ROWS_SAMPLED,
    Record,
    could_be_names,
    header_at,
    names_in,
    repeats_header,
    usual_names,
)
from collators.data.formats.request import Request
from collators.data.formats.text import TextFile
from collators.data.manifest import Manifest
from collators.data.packed import GAP, Texts, named_fields
from collators.diagnostics.wording import count


def read_table(request: Request) -> Manifest:
    dialect = delimited.dialect_with(request.file, delimited.separator_of(request.file))
    on_flaw = partial(request.account.flaw, request.path)
    records = delimited.records(request.file.lines(), dialect, on_flaw)
    return table_of(records, request, dialect.separator, delimited.QUOTE_IT)


def header_of(file: TextFile) -> list[str]:
    first = delimited.first_records(file, delimited.Dialect(delimited.separator_of(file), True))
    return first[0].cells if first else []


def looks_like(file: TextFile) -> bool:
    """Whether a .txt is a table. Prose has commas too, and may start with the word "text"."""
    separator = delimited.separator_of(file)
    first = delimited.first_records(file, delimited.Dialect(separator, separator != "\t"))
    if not first or len(header := first[0].cells) < 2 or not (usual := usual_names(header)):
        return False
    if separator == "\t":
        return True
    is_regular = 2 * sum(len(cells) == len(header) for _, cells in first) > len(first)
    return is_regular and (len(usual) == len(header) or could_be_names(header))


def table_of(records: Iterator[Record], request: Request, separator: str, fix: str) -> Manifest:
    """`fix` is for a row that has too many cells, or too few."""
    first = list(islice(records, ROWS_SAMPLED))
    if not first:
        return Manifest([])
    first = first[header_at(first) :]
    names = names_in(first, request.path)
    width = max(at for at, name in enumerate(names) if name) + 1
    kinds: dict[int, numbers.Kinds] = {
        at: Counter() for at, name in enumerate(names) if name in numbers.NUMBERS
    }
    rows, lines = Texts(), array("I")
    for line, cells in chain(first[1:], records):
        if repeats_header(cells, names):
            continue
        if not delimited.fits(cells, width):
            detail = f"it has {count(len(cells), 'cell')}, and the header names {width}"
            request.account.flaw(request.path, line, detail, fix)
            continue
        for at, seen in kinds.items():
            seen[numbers.kind_of(cells[at])] += 1
        rows.append(GAP.join(cells))
        lines.append(line)
    converters = numbers.converters({names[at]: seen for at, seen in kinds.items()}, separator)
    rows.parse = partial(_row, names[:width], converters)
    return Manifest(rows, request.path, lines, _audio_folders(request.path.parent, names))


def _row(
    names: list[str], converters: Mapping[str, Callable[[str], Any]], text: str
) -> dict[str, Any]:
    row = named_fields(names, text)
    row.pop("", None)
    for name, convert in converters.items():
        row[name] = convert(row[name])
    return row


def _audio_folders(home: Path, names: list[str]) -> list[Path]:
    """Common Voice keeps its audio in clips/."""
    if "client_id" in names:
        return [home / "clips", home]
    return [home, home / "clips"] if (home / "clips").is_dir() else [home]
