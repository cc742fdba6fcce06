"""The values in a JSON file, one at a time, so that no more than one is held as objects."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from collators.data.account import Malformed
from collators.data.formats.files import bad_file, suffix_of
from collators.data.formats.text import LONGEST_LINE, TOO_LONG, TextFile
from collators.diagnostics.wording import listing

_BLOCK = 2**16
_SPACE = re.compile(r"[\s\ufeff\x1a]*")


class Value(NamedTuple):
    """A value, with the line that it starts on and its text."""

    line: int
    value: Any
    text: str


def is_array(file: TextFile) -> bool:
    """Whether the file is one array, and not an array on each line."""
    head = "\n".join(file.head)
    is_one = suffix_of(file.path) == ".json" or not re.search(r"\][^\S\n]*\n\s*\[", head)
    return head.lstrip().startswith("[") and is_one


def values_in(file: TextFile) -> Iterator[Value]:
    """The items of an array, or else the values that follow one another."""
    with file.stream() as stream:
        scanner = _Scanner(file, stream)
        yield from scanner.items() if is_array(file) else scanner.sequence()


def members_in(file: TextFile) -> Iterator[tuple[str, Value]]:
    """The keys and values of a file that is one object."""
    with file.stream() as stream:
        yield from _Scanner(file, stream).members()


def only_value_in(file: TextFile) -> Any:
    with file.stream() as stream:
        scanner = _Scanner(file, stream)
        whole = scanner.required(any_size=True)
        scanner.expect("", "there is more after its JSON value")
        return whole.value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"a key occurs twice among {listing(keys)}")
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


class _Scanner:
    """Holds a window of the text, which grows until the next value lies within it."""

    def __init__(self, file: TextFile, stream: TextIO) -> None:
        self._file, self._stream = file, stream
        self._text, self._at, self._line = "", 0, 1
        self._line_of_error = 1

    def sequence(self) -> Iterator[Value]:
        """A line that is no JSON costs only itself, unless it opens a value of many lines."""
        any_size = suffix_of(self._file.path) == ".json"  # The first value may be the whole file.
        while self._peek():
            try:
                yield self._value(any_size)
            except Malformed as error:
                line = self._line
                if self._rest_of_line().strip() in ("{", "["):
                    raise bad_file(self._file.path, self._line_of_error, *error.args) from None
                self._file.account.flaw(self._file.path, line, *error.args)
            any_size = False

    def items(self) -> Iterator[Value]:
        for _ in self._entries("[", "]"):
            yield self.required()
        self.expect("", "the array does not end with the file")

    def members(self) -> Iterator[tuple[str, Value]]:
        for _ in self._entries("{", "}"):
            key = self.required()
            self.expect(":", "a colon is missing")
            yield str(key.value), self.required()._replace(line=key.line)
        self.expect("", "the object does not end with the file")

    def required(self, any_size: bool = False) -> Value:
        self._peek()
        try:
            return self._value(any_size)
        except Malformed as error:
            raise bad_file(self._file.path, self._line_of_error, *error.args) from None

    def expect(self, mark: str, complaint: str) -> None:
        if self._peek() != mark:
            raise bad_file(self._file.path, self._line, complaint)
        self._at += len(mark)

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each entry. A comma after the last one is let pass."""
        self.expect(opening, f"it does not start with {opening}")
        while self._peek() != closing:
            yield
            if self._peek() != closing:
                self.expect(",", f"a comma or {closing} is missing")
        self._at += 1

    def _value(self, any_size: bool) -> Value:
        self._line_of_error = self._line
        value, end = self._decoded(any_size)
        found = Value(self._line, value, self._text[self._at : end])
        if fault := self._file.fault_in(found.text):
            raise Malformed(*fault)
        self._move_to(end)
        return found

    def _decoded(self, any_size: bool) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                # Unlike the rest, a number can be cut by the window and still look whole.
                is_whole = type(value) not in (int, float) or end + 2 < len(self._text)
                if is_whole or not self._read_more(any_size):
                    return value, end
            except json.JSONDecodeError as error:
                # No token spans lines, so with a line's end in sight the window is not to blame.
                if self._text.find("\n", error.pos) >= 0 or not self._read_more(any_size):
                    self._line_of_error += self._text.count("\n", self._at, error.pos)
                    detail = f"it is not valid JSON ({error.msg.removesuffix(' at')})"
                    raise Malformed(detail) from None
            except RecursionError:
                raise Malformed("it is nested too deeply") from None
            except ValueError as error:
                if type(error) is not ValueError:  # Not the parser's: the file is refused.
                    raise
                raise Malformed(str(error)) from None

    def _peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _rest_of_line(self) -> str:
        while self._text.find("\n", self._at) < 0 and self._read_more():
            pass
        end = self._text.find("\n", self._at)
        rest = self._text[self._at : end if end >= 0 else None]
        self._at += len(rest)
        return rest

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _read_more(self, any_size: bool = False) -> bool:
        """As much again as is held, so that trying a long value over and over stays linear."""
        held = len(self._text) - self._at
        if held >= LONGEST_LINE and not any_size:
            raise bad_file(self._file.path, self._line, *TOO_LONG)
        if more := self._stream.read(max(_BLOCK, held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
