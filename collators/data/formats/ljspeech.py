"""LJSpeech's layout: `id|text|normalised text` with no header, and the clips in wavs/."""

from __future__ import annotations

import os
import re
from array import array
from difflib import SequenceMatcher
from functools import partial
from itertools import dropwhile

from collators.data.formats.files import bad_file
from collators.data.formats.headers import ROWS_SAMPLED
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import Texts
from collators.data.paths import is_audio_name
from collators.diagnostics.wording import count, listing
from collators.padding.columns import commonest, majority

_ID = re.compile(r"LJ\d{3}-\d{4}")
_FOLDERS = ("wavs", "wav", "")


def looks_like(request: Request) -> bool:
    """Whether its first row names a clip, where a table would name a column."""
    names = [cells[0].strip() for cells in _first_rows(request)]
    if not names:
        return False
    if _ID.fullmatch(names[0]) or _is_one_path(names[0]):
        return True
    is_like_an_id = bool(re.search("[0-9]", names[0]))  # Its own clip may be missing.
    return _clips_folder(request, names if is_like_an_id else names[:1]) is not None


def read_ljspeech(request: Request) -> Manifest:
    """`text` is the normalised one, in which numbers are spelt out as they are spoken."""
    path, first = request.path, _first_rows(request)
    width = commonest([len(cells) for cells in first] or [2])
    if width > 3 or (width == 3 and not _has_text_twice(first)):
        detail = f"it has no header, and its columns could mean anything: {listing(first[0], 4)}"
        raise bad_file(path, None, detail, "add a first line such as: path|speaker|text")
    folder = _clips_folder(request, [cells[0].strip() for cells in first])
    rows, numbers = Texts(partial(_row, _FOLDERS[0] if folder is None else folder)), array("I")
    body = dropwhile(lambda each: _is_title(each[1]), request.file.filled_lines())
    for number, line in body:
        cells = line.count("|") + 1
        if 2 <= cells <= width:  # Where nothing needs normalising, some leave that cell out.
            rows.append(line)
            numbers.append(number)
        else:
            detail = f"it has {count(cells, 'cell')}, and most lines have {width}"
            request.account.flaw(path, number, detail, "write it as id|text, with no | in the text")
    return Manifest(rows, path, numbers)


def _first_rows(request: Request) -> list[list[str]]:
    lines = [line for line in request.file.head if line.strip()][:ROWS_SAMPLED]
    rows = [line.split("|") for line in lines if "|" in line]
    return rows if 2 * len(rows) >= len(lines) else []


def _is_one_path(name: str) -> bool:
    return is_audio_name(name) and not re.search('[,;\t"]', name)


def _is_title(line: str) -> bool:
    first_word = line.split(maxsplit=1)[0]
    return "|" not in line and not re.search("[0-9]", first_word)


def _has_text_twice(rows: list[list[str]]) -> bool:
    """Other recipes put a speaker before the text, or after it."""
    pairs = [cells[1:3] for cells in rows if len(cells) > 2 and cells[2].strip()]
    likeness = (SequenceMatcher(None, a[:100].lower(), b[:100].lower()).ratio() for a, b in pairs)
    return not pairs or majority(each > 0.5 for each in likeness)


def _clips_folder(request: Request, names: list[str]) -> str | None:
    home = request.root or request.path.parent
    for folder in _FOLDERS:
        if any(os.path.isfile(os.path.join(home, folder, _file_name(name))) for name in names):
            return folder
    return None


def _file_name(name: str) -> str:
    return name if is_audio_name(name) else f"{name}.wav"


def _row(folder: str, line: str) -> dict[str, str]:
    name, written, *normalised = (cell.strip() for cell in line.split("|"))
    audio = name if "/" in name and is_audio_name(name) else os.path.join(folder, _file_name(name))
    text = "".join(normalised) or written
    return {"id": name, "audio": audio, "text": text, "original_text": written}
