"""LJSpeech's layout: `id|text|normalised text` with no header, and the clips in wavs/."""

from __future__ import annotations

import os
import re
from array import array
from difflib import SequenceMatcher
from functools import partial
from itertools import dropwhile, islice

from collators.data.formats import delimited
from collators.data.formats.files import bad_file
from collators.data.formats.headers import ROWS_SAMPLED, usual_names
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import GAP, Texts
from collators.data.paths import is_audio_name
from collators.diagnostics.wording import count, listing
from collators.padding.columns import commonest, majority

_ID = re.compile(r"LJ\d{3}-\d{4}", re.IGNORECASE)
_FOLDERS = ("wavs", "wav", "")


def looks_like(request: Request) -> bool:
    return _separator_in(request) is not None


def read_ljspeech(request: Request) -> Manifest:
    """`text` is the normalised one, in which numbers are spelt out as they are spoken."""
    path, separator = request.path, _separator_in(request) or "|"
    dialect = delimited.dialect_with(request.file, separator)
    records = delimited.records(request.file.lines(), dialect, partial(request.account.flaw, path))
    first = _first_rows(request, dialect)
    width = commonest([len(cells) for cells in first] or [2])
    if width > 3 or (width == 3 and not _has_text_twice(first)):
        detail = f"it has no header, and its columns could mean anything: {listing(first[0], 4)}"
        raise bad_file(path, None, detail, "add a first line such as: path|speaker|text")
    folder = _clips_folder(request, [cells[0].strip() for cells in first])
    rows, lines = Texts(partial(_row, _FOLDERS[0] if folder is None else folder)), array("I")
    for line, cells in dropwhile(lambda each: _is_title(each.cells), records):
        # Where nothing needs normalising, some leave that cell out.
        if len(cells) == 2 or delimited.fits(cells, width):
            rows.append(GAP.join(cells))
            lines.append(line)
        else:
            detail = f"it has {count(len(cells), 'cell')}, and most lines have {width}"
            request.account.flaw(path, line, detail, "write it as id|text, with no | in the text")
    return Manifest(rows, path, lines)


def _separator_in(request: Request) -> str | None:
    """The one by which the first row names a clip, where a table would name a column."""
    for separator in "|\t;,":
        rows = _first_rows(request, delimited.Dialect(separator, is_quoted=False))
        if not rows or usual_names(rows[0][:1]):
            continue
        names = [cells[0].strip(' "') for cells in rows]
        if _ID.fullmatch(names[0]):
            return separator
        if separator != "|":
            continue  # In any other table, what follows a clip may as well be a class.
        if is_audio_name(names[0]) and not re.search("[,;\t]", names[0]):
            return separator
        is_like_an_id = bool(re.search("[0-9]", names[0]))  # Its own clip may be missing.
        if _clips_folder(request, names if is_like_an_id else names[:1]) is not None:
            return separator
    return None


def _first_rows(request: Request, dialect: delimited.Dialect) -> list[list[str]]:
    """Those with a text, if they are most."""
    records = delimited.records(enumerate(request.file.head, 1), dialect, lambda *flaw: None)
    lines = [_filled(cells) for _, cells in islice(records, ROWS_SAMPLED)]
    rows = [cells for cells in lines if len(cells) > 1]
    return rows if 2 * len(rows) >= len(lines) else []


def _filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return list(dropwhile(lambda cell: not cell.strip(), cells[::-1]))[::-1]


def _is_title(cells: list[str]) -> bool:
    if len(_filled(cells)) > 1:
        return False
    first_word = cells[0].split(maxsplit=1)[0]
    return not re.search("[0-9]", first_word)


def _has_text_twice(rows: list[list[str]]) -> bool:
    """Other recipes put a speaker before the text, or after it."""
    pairs = [cells[1:3] for cells in rows if len(cells) > 2]
    likeness = (SequenceMatcher(None, a[:100].lower(), b[:100].lower()).ratio() for a, b in pairs)
    return majority(each > 0.5 for each in likeness)


def _clips_folder(request: Request, names: list[str]) -> str | None:
    home = request.root or request.path.parent
    for folder in _FOLDERS:
        if any(os.path.isfile(os.path.join(home, folder, _file_name(name))) for name in names):
            return folder
    return None


def _file_name(name: str) -> str:
    return name if is_audio_name(name) else f"{name}.wav"


def _row(folder: str, text: str) -> dict[str, str]:
    name, written, *normalised = (cell.strip() for cell in text.split(GAP))
    audio = name if "/" in name and is_audio_name(name) else os.path.join(folder, _file_name(name))
    spoken = "".join(normalised) or written
    return {"id": name, "audio": audio, "text": spoken, "original_text": written}
