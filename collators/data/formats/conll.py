"""CoNLL: a word and its tags on each line, and a blank line after each sentence."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import GAP, Texts
from collators.diagnostics.wording import brief, count
from collators.padding.columns import commonest

Sentence = list[tuple[int, str]]  # Its lines, with their numbers.

_UNIVERSAL_COLUMNS = 10
_MOST_COLUMNS = 1_000
_TAG = re.compile(r"O|[BIESLU]-\S+")
_TAGGED = re.compile(r"\S+(\s+\S+){0,3}\s+(O|[BIES]-\S+)\s*")
_NO_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # A contraction or an empty node, which has no tag.


class _Layout(NamedTuple):
    """What the first sentences show. `word` and `tag` are columns, and `tags` those seen."""

    width: int
    word: int
    tag: int | None
    tags: frozenset[str]

    def words_in(self, sentence: Sentence) -> list[tuple[int, list[str]]]:
        """The cells of each line that is no comment."""
        words: list[tuple[int, list[str]]] = []
        for number, line in sentence:
            if not self._is_comment(line, is_within=bool(words)):
                words.append((number, _cells(line)))
        return words

    def _is_comment(self, line: str, is_within: bool) -> bool:
        """A "#" that has a tag is a word. Comments mostly come before their sentence."""
        if self.word:
            return line.startswith("#")
        if not _may_be_comment(line):
            return False
        cells = _cells(line)
        tag = cells[-1]
        is_known = tag in self.tags or tag in ("#", "SYM") or _TAG.fullmatch(tag)
        is_tag = is_known or (is_within and _is_code(tag))
        return not (len(cells) == self.width and is_tag)


def looks_like(lines: list[str]) -> bool:
    filled = [line for line in lines if line.strip() and not _may_be_comment(line)][:500]
    return bool(filled) and all(map(_TAGGED.fullmatch, filled))


def read_conll(request: Request) -> Manifest:
    """The word is the first column and the tag the last, unless the lines are numbered."""
    layout = _layout_of(request.file.head)
    rows, places = Texts(_row), array("I")
    for sentence in _sentences(request.file.lines()):
        lines = layout.words_in(sentence)
        faults = [(number, fault) for number, cells in lines if (fault := _fault(cells, layout))]
        if faults:
            request.account.flaw(request.path, *faults[0])
            continue
        words = [cells for _, cells in lines if not layout.word or cells[0].isdigit()]
        if words:
            columns = [layout.word] if layout.tag is None else [layout.word, layout.tag]
            rows.append("\n".join(GAP.join(cells[at] for cells in words) for at in columns))
            places.append(lines[0][0])
    return Manifest(rows, request.path, places)


def _row(text: str) -> dict[str, list[str]]:
    columns = (column.split(GAP) for column in text.split("\n"))
    return dict(zip(("tokens", "tags"), columns, strict=False))


def _sentences(lines: Iterable[tuple[int, str]]) -> Iterator[Sentence]:
    for is_filled, group in groupby(lines, key=lambda each: _is_filled(each[1])):
        if is_filled:
            yield list(group)


def _is_filled(line: str) -> bool:
    return bool(line.strip(" \t")) and not line.startswith("-DOCSTART-")


def _layout_of(head: list[str]) -> _Layout:
    found = list(_sentences(enumerate(head)))
    unmarked = [[_cells(line) for _, line in each if line[0] != "#"] for each in found]
    sentences = [each for each in unmarked if each]
    if not sentences:
        sentences = [[_cells(line) for _, line in each] for each in found]
    width = commonest([len(cells) for each in sentences for cells in each] or [0])
    words = [cells for each in sentences for cells in each if len(cells) == width]
    last = frozenset(cells[-1] for cells in words)
    numbered = sum(len(each) for each in sentences if _is_numbered(each))
    # A sentence of the one word "1" is numbered by chance.
    is_chance = numbered < len(words) and all(len(s) == 1 for s in filter(_is_numbered, sentences))
    if width < 3 or is_chance or 2 * numbered <= len(words):
        return _Layout(width, 0, width - 1 if width > 1 else None, last)
    if width == _UNIVERSAL_COLUMNS:
        return _Layout(width, 1, 3, last)  # FORM and UPOS.
    # Universal NER and GermEval put other columns after the tag.
    tagged = (at for at in range(2, width) if all(_TAG.fullmatch(cells[at]) for cells in words))
    return _Layout(width, 1, next(tagged, width - 1), last)


def _is_numbered(sentence: list[list[str]]) -> bool:
    ids = [cells[0] for cells in sentence if not _NO_WORD.fullmatch(cells[0])]
    return any(ids == [str(first + at) for at in range(len(ids))] for first in (0, 1))


def _fault(cells: list[str], layout: _Layout) -> str | None:
    if len(cells) != layout.width or len(cells) > _MOST_COLUMNS:
        return f"it has {count(len(cells), 'column')}, and most lines have {layout.width}"
    if layout.word and not (cells[0].isdigit() or _NO_WORD.fullmatch(cells[0])):
        return f"it starts with {brief(cells[0])}, and most lines with a number"
    return None


def _cells(line: str) -> list[str]:
    separator = "\t" if "\t" in line.strip() else " "
    cells = line.strip("\t").split(separator, _MOST_COLUMNS)
    return [cell.strip(" ") for cell in cells if cell.strip(" ")]


def _may_be_comment(line: str) -> bool:
    return line.startswith("# ") and "\t" not in line.strip()


def _is_code(cell: str) -> bool:
    """As parts of speech are: capitals, or a sign."""
    return not any(char.islower() or char.isdigit() for char in cell[:20])
