"""`.source` and `.target` files, which pair by line. They are indexed by offset, not loaded."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from collators.audio.sources import Bytes, map_file
from collators.data.fetching import RowSequence
from collators.data.formats.text import Request, bad_file, wide_encoding
from collators.data.manifest import Manifest
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count, listing

_BLOCK = 2**24
_CONTENT = re.compile(rb"[^\s\x1a]")


class Lines(RowSequence):
    """A text file's lines, split on LF only. One that is not UTF-8 is held in memory."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        data: Bytes = map_file(str(path))
        if encoding or wide_encoding(data) or not _is_plain_utf8(data):
            data = Request(path, None, encoding).text().encode(errors="surrogatepass")
        self._data = data
        breaks = [
            np.flatnonzero(np.frombuffer(data[at : at + _BLOCK], np.uint8) == 10) + at + 1
            for at in range(0, len(data), _BLOCK)
        ]
        first = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
        self._edges = np.concatenate([[first], *breaks, [len(data)]])
        while len(self._edges) > 1 and not _CONTENT.search(data, *self._edges[-2:].tolist()):
            self._edges = self._edges[:-1]  # Blank lines at the very end pair with nothing.

    def __reduce__(self) -> tuple[Any, ...]:
        return Lines, (self.path, self._encoding)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitems__(self, indices: Sequence[int]) -> list[str]:
        spans = (slice(self._edges[at], self._edges[at + 1]) for at in self._positions(indices))
        return [self._data[span].decode(errors="surrogatepass").rstrip("\r\n") for span in spans]

    def blank(self, most: int | None = None) -> list[int]:
        """The numbers, from 1, of the blank ones among the first lines."""
        numbered = zip(range(1, (len(self) if most is None else most) + 1), self, strict=False)
        return [number for number, line in numbered if not line.strip()]


class Pairs(RowSequence):
    """Rows of `source` and `target`, from the files that `stem` has those suffixes for."""

    def __init__(self, stem: Path, encoding: str | None = None) -> None:
        self.source, self.target = (
            Lines(stem.with_name(f"{stem.name}.{side}"), encoding) for side in ("source", "target")
        )
        if len(self.source) != len(self.target):
            short, long = sorted((self.source, self.target), key=len)
            blank = f"; its blank lines are {listing(long.blank())}" if long.blank() else ""
            detail = (
                f"it has {count(len(long), 'line')}, and {short.path.name} has {len(short):,}, so "
                f"nothing pairs with it from here{blank}"
            )
            fix = "find the line that was split or lost, so that both files have equally many"
            raise bad_file(long.path, len(short) + 1, detail, fix)

    def __len__(self) -> int:
        return len(self.source)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, str]]:
        sides = zip(
            self.source.__getitems__(indices), self.target.__getitems__(indices), strict=True
        )
        return [{"source": source, "target": target} for source, target in sides]

    def refuse_blank_lines(self, most: int | None) -> None:
        found = [(side.path, side.blank(most)) for side in (self.source, self.target)]
        if seen := [f"{path} is blank on line {listing(lines)}" for path, lines in found if lines]:
            raise refusal("bad-file", "; ".join(seen), fix="remove those lines from both files")


def read_pairs(request: Request) -> Manifest:
    path = request.path
    pairs = Pairs(path.with_suffix("") if path.suffix else path, request.encoding)
    return Manifest(pairs, path.with_suffix(".*"), range(1, len(pairs) + 1))


def _is_plain_utf8(data: Bytes) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for at in range(0, len(data), _BLOCK):
            decoder.decode(data[at : at + _BLOCK], final=at + _BLOCK >= len(data))
    except UnicodeDecodeError:
        return False
    has_only_cr = data.find(b"\n", 0, len(data) - 1) < 0 <= data.find(b"\r")
    return not has_only_cr and data.find(b"\0") < 0
