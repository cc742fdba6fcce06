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
_USUAL_PLACE = "wavs/{}.wav"
_PLACES = tuple(
    f"{folder}{{}}{suffix}"
    for suffix in (".wav", ".flac", ".mp3", ".ogg")
    for folder in ("wavs/", "wav/", "audio/", "clips/", "")
)


def looks_like(request: Request) -> bool:
    return _separator_in(request) is not None


def read_ljspeech(request: Request) -> Manifest:
    """`text` is the normalised one, in which numbers are spelt out as they are spoken."""
    path, separator = request.path, _separator_in(request) or "|"
    dialect = delimited.dialect_with(request.file, separator)
    records = delimited.records(request.file.lines(), dialect, partial(request.account.flaw, path))
    first = _first_rows(request, dialect)
    width = commonest([len(cells) for cells in first] or [2])
    has_classes = majority(cells[-1].strip().isdecimal() for cells in first)
    if width > 3 or has_classes or (width == 3 and not _has_text_twice(first)):
        detail = f"it has no header, and its columns could mean anything: {listing(first[0], 4)}"
        raise bad_file(path, None, detail, "add a first line such as: path|speaker|text")
    place = _place_of_clips(request, [cells[0].strip() for cells in first]) or _USUAL_PLACE
    rows, lines = Texts(partial(_row, place)), array("I")
    for line, cells in dropwhile(lambda each: _is_title(request, each.cells), records):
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
        if _place_of_clips(request, names if is_like_an_id else names[:1]):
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


def _is_title(request: Request, cells: list[str]) -> bool:
    if len(_filled(cells)) > 1:
        return False
    first_word = cells[0].split(maxsplit=1)[0]
    return not (re.search("[0-9]", first_word) or _place_of_clips(request, [first_word]))


def _has_text_twice(rows: list[list[str]]) -> bool:
    """Other recipes put a speaker before the text, or after it."""
    pairs = [cells[1:3] for cells in rows if len(cells) > 2]
    likeness = (SequenceMatcher(None, a[:100].lower(), b[:100].lower()).ratio() for a, b in pairs)
    return majority(each > 0.5 for each in likeness)


def _place_of_clips(request: Request, names: list[str]) -> str | None:
    """The pattern that leads from a name to its file, for any of these."""
    home = request.root or request.path.parent
    for place in _PLACES:
        if any(os.path.isfile(os.path.join(home, _path(place, name))) for name in names[:8]):
            return place
    return None


def _path(place: str, name: str) -> str:
    name = name.replace("\\", "/")
    if not is_audio_name(name):
        return place.format(name)
    return name if "/" in name else os.path.join(os.path.dirname(place), name)


def _row(place: str, text: str) -> dict[str, str]:
    name, written, *normalised = (cell.strip() for cell in text.split(GAP))
    spoken = "".join(normalised) or written
    return {"id": name, "audio": _path(place, name), "text": spoken, "original_text": written}
