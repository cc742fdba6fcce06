"""Text files as people save them: any usual encoding, and any line ending."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import NamedTuple

from collators.audio.sources import Bytes, map_file
from collators.data.manifest import Manifest
from collators.diagnostics.errors import CollationError, refusal
from collators.padding.limits import check_size

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAVE_AS_UTF8 = "save it as UTF-8, or name its encoding with encoding= (--encoding)"
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
# What other code pages look like when read as Windows-1252: words of nothing but accented
# letters, a symbol within a word, or a capital within one.
_NOT_WESTERN = re.compile(
    "[\xc0-\xff]{4}|[^\x00-\x7f]{6}|[a-z][\xa1-\xac\xaf\xb1\xb3\xb9\xbc-\xbf\u2020\u2021\u02c6][a-z]"
    "|[a-z][\xc0-\xd6\xd8-\xde\u0152\u0160\u0178\u017d\u0192]"
)


class Request(NamedTuple):
    """What the user asked to read."""

    path: Path
    split: str | None = None
    encoding: str | None = None

    def text(self, path: Path | None = None) -> str:
        """A whole file, with LF for its line endings."""
        path = path or self.path
        data = map_file(str(path))
        check_size((len(data),), 1, path.name)
        text = _decode(data[:], path, self.encoding).removeprefix("\ufeff").rstrip("\x1a")
        if (at := text.find("\0")) >= 0:
            line = text.count("\n", 0, at) + 1
            raise bad_file(path, line, "it has a NUL byte, so it is no text", _SAVE_AS_UTF8)
        # A lone CR ends a line only where nothing else does, as on old Macs.
        ending = "\r+\n" if "\n" in text.rstrip() else "\r\n?"
        return re.sub(ending, "\n", text) if "\r" in text else text

    def lines(self, path: Path | None = None) -> list[tuple[int, str]]:
        """The lines that are not blank, each with its number."""
        lines = enumerate(self.text(path).split("\n"), 1)
        return [(number, line) for number, line in lines if line.strip()]


def read_lines(request: Request) -> Manifest:
    lines = request.lines()
    return Manifest([{"text": line} for _, line in lines], request.path, [n for n, _ in lines])


def bad_file(path: Path, line: int | None, detail: str, fix: str = "") -> CollationError:
    return refusal("bad-file", f"{path}{f', line {line}' if line else ''}: {detail}", fix=fix)


def wide_encoding(data: Bytes) -> str | None:
    """UTF-16 or UTF-32, if the file is in one of them."""
    head = data[:512]
    if marked := next((name for mark, name in _MARKS if head.startswith(mark)), None):
        return marked
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) <= max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _decode(data: bytes, path: Path, encoding: str | None) -> str:
    known = encoding or wide_encoding(data)
    try:
        return data.decode(known or "utf-8")
    except LookupError:
        raise refusal(
            "bad-option", f"encoding is {encoding!r}, which Python does not know"
        ) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
    if known:
        raise bad_file(path, line, f"it is not valid {known}", _SAVE_AS_UTF8)
    if _UTF8_CHARACTER.search(data):
        detail = "this line is not UTF-8, though other text in the file seems to be"
        raise bad_file(path, line, detail, _SAVE_AS_UTF8)
    text = data.decode("cp1252", "replace")
    if "\ufffd" in text or _NOT_WESTERN.search(text):
        raise bad_file(path, line, "its encoding is neither UTF-8 nor Windows-1252", _SAVE_AS_UTF8)
    return text
