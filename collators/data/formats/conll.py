"""CoNLL: a word and its tags on each line, and a blank line after each sentence."""

from __future__ import annotations

import re
from itertools import groupby

from collators.data.formats.text import Request, bad_file
from collators.data.manifest import Manifest
from collators.diagnostics.wording import count
from collators.padding.columns import commonest

_UNIVERSAL_COLUMNS = 10
_TAGGED = re.compile(r"\S+(\s+\S+){0,3}\s+(O|[BIES]-\S+)\s*")


def looks_like(lines: list[str]) -> bool:
    filled = [line for line in lines if line.strip()]
    return bool(filled) and all(map(_TAGGED.fullmatch, filled))


def read_conll(request: Request) -> Manifest:
    """The word is the first column and the tag the last; in CoNLL-U, FORM and UPOS."""
    lines = [
        (number, _cells(line))
        for number, line in enumerate(request.text().split("\n"), 1)
        if not _is_comment(line)
    ]
    width = commonest([len(cells) for _, cells in lines if cells] or [0])
    rows, places = [], []
    for filled, group in groupby(lines, key=lambda line: bool(line[1])):
        sentence = list(group) if filled else []
        for number, cells in sentence:
            if len(cells) != width:
                detail = f"it has {count(len(cells), 'column')}, and most lines have {width}"
                raise bad_file(request.path, number, detail)
        words = [cells for _, cells in sentence]
        if width == _UNIVERSAL_COLUMNS:
            # Ids such as 1-2 and 1.1 mark contractions and empty nodes, which have no tag.
            words = [[cells[1], cells[3]] for cells in words if cells[0].isdigit()]
        if words:
            tags = {"tags": [cells[-1] for cells in words]} if width > 1 else {}
            rows.append({"tokens": [cells[0] for cells in words], **tags})
            places.append(sentence[0][0])
    return Manifest(rows, request.path, places)


def _cells(line: str) -> list[str]:
    if line.startswith("-DOCSTART-"):
        return []
    cells = line.split("\t") if "\t" in line.strip() else line.strip("\t").split(" ")
    return [cell.strip(" ") for cell in cells if cell.strip(" ")]


def _is_comment(line: str) -> bool:
    """A "#" that has a tag is a word."""
    return line.startswith("# ") and "\t" not in line.strip() and not _TAGGED.fullmatch(line)
