"""An Excel workbook, as the table that its sheet would be as a CSV file."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from collators.data.formats.files import bad_file, contents
from collators.data.formats.headers import ROWS_SAMPLED, Record, usual_names
from collators.data.formats.request import Request
from collators.data.formats.tables import table_of
from collators.data.manifest import Manifest
from collators.data.splits import has_words
from collators.diagnostics.errors import (
    CollationError,
    raise_if_shortage,
    refusal,
    without_warnings,
)
from collators.diagnostics.wording import describe_error, listing
from collators.padding.limits import check_size


def read_workbook(request: Request) -> Manifest:
    import openpyxl

    path, data = request.path, contents(request.path)
    request.account.files.add(path)
    try:
        with without_warnings():  # About styles and other features that it does not keep.
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            check_size((sum(each.file_size for each in members),), 1, path.name)
            # One view has the results that were saved, and the other tells which are formulas.
            shown, typed = (
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results)
                for results in (True, False)
            )
            name = _sheet_name(shown, request)
            records = _records(shown[name], typed[name], request)
            return table_of(records, request, "", "give that column a name, or empty it")
    except CollationError:
        raise
    except Exception as error:
        raise_if_shortage(error)
        detail = f"it is no whole .xlsx workbook ({describe_error(error)})"
        raise bad_file(path, None, detail, 'save it again, or as "CSV UTF-8"') from None


def _sheet_name(book: Any, request: Request) -> str:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some writers state a smaller size than the sheet has.
    filled = [sheet for sheet in book.worksheets if _has_values(sheet)] or book.worksheets
    names: list[str] = [sheet.title for sheet in filled]
    visible: list[str] = [sheet.title for sheet in filled if sheet.sheet_state == "visible"]
    if request.split is None and len(visible) == 1:
        return visible[0]
    tables = [name for name in visible if _is_table(book[name])]
    if request.split is None and len(tables) == 1:
        return tables[0]  # The others hold notes.
    wanted = (request.split or "train").lower()
    chosen = [name for name in names if name.lower() == wanted]
    chosen = chosen or [name for name in names if has_words(name, wanted)]
    if len(chosen) != 1:
        detail = f"{request.path} has the sheets {listing(names)}"
        raise refusal("bad-option", detail, fix="name one of them with split= (--split)")
    return chosen[0]


def _is_table(sheet: Any) -> bool:
    """Notes fill one column, and name none."""
    first = islice(sheet.values, ROWS_SAMPLED)
    rows = [[str(value) for value in row if value is not None] for row in first]
    return any(len(cells) > 1 or usual_names(cells) for cells in rows)


def _has_values(sheet: Any) -> bool:
    return any(value is not None for row in sheet.values for value in row)


def _records(shown: Any, typed: Any, request: Request) -> Iterator[Record]:
    typed.reset_dimensions()
    width = 0
    for line, (cells, formulas) in enumerate(zip(shown.rows, typed.rows, strict=True), 1):
        texts = [_as_text(cell.value) for cell in cells]
        if fault := next(filter(None, map(_fault_in, cells, formulas)), None):
            request.account.flaw(request.path, line, *fault)
        elif any(map(str.strip, texts)):
            width = max(width, len(texts))  # A row ends at its last cell that is not empty.
            yield Record(line, texts + [""] * (width - len(texts)))


def _fault_in(cell: Any, formula: Any) -> tuple[str, str] | None:
    if cell.data_type == "e":
        return f"cell {cell.coordinate} shows the error {cell.value}", "type its text again"
    # A formula whose result is empty text has a type of its own.
    if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
        fix = "open the workbook and save it, or store the cell as text"
        return f"cell {formula.coordinate} is a formula whose result was not saved", fix
    return None


def _as_text(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, str):
        return str(unescape(value)).replace("\0", "").replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else str(value)
