"""Text files as people save them: any usual encoding, and any line ending."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TextIO

from collators.data.account import Account
from collators.data.formats.files import bad_file
from collators.diagnostics.errors import refusal

LONGEST_LINE = 2**27
TOO_LONG = f"it is longer than the limit of {LONGEST_LINE:,} characters", "cut it into rows"
_HEAD = 2**18
_LINES_COMPARED = 1_000
_UNICODE = (
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# Allowed all that it knows, chardet takes "don't" with a curly quote for a Mac's code page.
_CODE_PAGES = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "koi8-u"),
    *("cp932", "euc-jp", "cp949", "gb18030", "big5"),
)
_SAVE_AS_UTF8 = "save it as UTF-8, or name its encoding with encoding= (--encoding)"
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_ASCII = re.compile("[^\0-\x7f]")


class TextFile:
    """A file's bytes, which are decoded a line at a time, so that it is held only once."""

    def __init__(self, path: Path, data: bytes, encoding: str | None, account: Account) -> None:
        self.path, self.account, self._data = path, account, data
        self._encoding = encoding or _detected(data)
        self._newline: str | None = "\n"
        with self.stream() as stream:
            start = stream.read(_HEAD)
        # A lone CR ends a line only where nothing else does, as on old Macs.
        if "\n" not in start.rstrip("\x1a").rstrip() and "\r" in start.rstrip():
            self._newline = None
        if not encoding and not self._encoding.startswith(("ascii", "utf")):
            self._show_guess()

    @contextmanager
    def stream(self) -> Iterator[TextIO]:
        """A byte that cannot be decoded comes through, for `fault_in` to name with its line."""
        try:
            stream = io.TextIOWrapper(
                io.BytesIO(self._data), self._encoding, "surrogateescape", self._newline
            )
        except LookupError:
            detail = f"encoding is {self._encoding!r}, which Python does not know"
            raise refusal("bad-option", detail) from None
        try:
            yield stream
        except UnicodeError:
            detail = f"it is not valid {self._encoding}"
            raise bad_file(self.path, None, detail, _SAVE_AS_UTF8) from None

    @cached_property
    def head(self) -> list[str]:
        """The first lines, to tell the format by. A very long one is cut."""
        with self.stream() as stream:
            text = stream.read(_HEAD)
        lines = text.removeprefix("\ufeff").rstrip("\x1a").split("\n")
        if len(text) == _HEAD and len(lines) > 1:
            del lines[-1]
        return [line.rstrip("\r") for line in lines]

    def lines(self, in_step: bool = False) -> Iterator[tuple[int, str]]:
        """Each line with its number. One that is no text is noted as a flaw, and passed over.

        Args:
            in_step: Its lines pair with those of another file, so none can be passed over.
        """
        with self.stream() as stream:
            number = 0
            while line := stream.readline(LONGEST_LINE):
                number += 1
                if len(line) == LONGEST_LINE:
                    raise bad_file(self.path, number, *TOO_LONG)
                if fault := self.fault_in(line):
                    if in_step:
                        raise bad_file(self.path, number, *fault)
                    self.account.flaw(self.path, number, *fault)
                    continue
                if number == 1:
                    line = line.removeprefix("\ufeff")
                # DOS ends a file with Ctrl-Z.
                yield number, line.rstrip("\r\n" if line.endswith("\n") else "\r\x1a")

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in self.lines() if line and not line.isspace())

    def text(self) -> str:
        """The whole file, with LF for its line endings."""
        return "\n".join(line for _, line in self.lines(in_step=True))

    def fault_in(self, text: str) -> tuple[str, str] | None:
        """Why it is no text, and the fix."""
        if "\0" in text:
            return "it has a NUL byte, so it is no text", _SAVE_AS_UTF8
        if not text.isascii() and _UNDECODED.search(text):
            return f"it is not valid {self._encoding}", _SAVE_AS_UTF8
        return None

    def _show_guess(self) -> None:
        """The line with the most kinds of letter, since two code pages may differ in only a few."""
        lines = islice((each for each in self.lines() if not each[1].isascii()), _LINES_COMPARED)
        excerpts = [(number, _excerpt(line)) for number, line in lines]
        if excerpts:
            number, text = max(excerpts, key=lambda each: len(set(_NOT_ASCII.findall(each[1]))))
            seen = f"{self.path} was read as {self._encoding}, and its line {number} has {text!r}"
            self.account.guessed(self._encoding, self.path, seen)


def _excerpt(line: str) -> str:
    first = _NOT_ASCII.search(line)
    start = max(first.start() - 30, 0) if first else 0
    return line[start : start + 80]


def _detected(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False
    )
    # It names no encoding for text with control characters.
    return found["encoding"] or "utf-8"
