"""Many rows in a few buffers.

A million dicts take ten times their file's size, and a forked worker copies each that it reads,
since reading changes its reference count. So rows are kept as text, and parsed when asked for.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from collators.data.fetching import RowSequence

GAP = "\0"  # Between the fields of a row. No text that is read holds one.


class Blobs(RowSequence):
    """A list of byte strings."""

    def __init__(self) -> None:
        self._data, self._edges = bytearray(), array("I", [0])

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        data, edges = self._data, self._edges
        return [bytes(data[edges[at] : edges[at + 1]]) for at in self._positions(indices)]

    def append(self, blob: bytes) -> None:
        self._data += blob
        if len(self._data) >= 2**32 and self._edges.typecode == "I":
            self._edges = array("q", self._edges)
        self._edges.append(len(self._data))


class Texts(RowSequence):
    """A list of strings, or of what `parse` makes of them. For workers, `parse` must pickle."""

    def __init__(self, parse: Callable[[str], Any] = str) -> None:
        self.parse, self._blobs = parse, Blobs()

    def __len__(self) -> int:
        return len(self._blobs)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        blobs = self._blobs.__getitems__(indices)
        return [self.parse(blob.decode(errors="surrogatepass")) for blob in blobs]

    def then(self, step: Callable[[Any], Any]) -> None:
        """Pass whatever is parsed through one more step."""
        self.parse = partial(_in_turn, self.parse, step)

    def append(self, text: str) -> None:
        self._blobs.append(text.encode(errors="surrogatepass"))


def _in_turn(parse: Callable[[str], Any], step: Callable[[Any], Any], text: str) -> Any:
    return step(parse(text))


def named_fields(names: Sequence[str], text: str) -> dict[str, Any]:
    return dict(zip(names, text.split(GAP), strict=False))


class Places(RowSequence):
    """Where rows are from, such as "text, line 12", for rows of several files."""

    def __init__(self) -> None:
        self._numbers = array("I")
        self._starts: list[int] = []
        self._prefixes: list[str] = []

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitems__(self, indices: Sequence[int]) -> list[str]:
        return [
            f"{self._prefixes[bisect_right(self._starts, at) - 1]} {self._numbers[at]}"
            for at in self._positions(indices)
        ]

    def append(self, prefix: str, number: int) -> None:
        if self._prefixes[-1:] != [prefix]:
            self._starts.append(len(self._numbers))
            self._prefixes.append(prefix)
        self._numbers.append(number)


class Chain(RowSequence):
    """Sequences end to end."""

    def __init__(self, parts: Sequence[Sequence[Any]]) -> None:
        self._parts, self._starts = parts, [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return [part[at] for part, at in map(self.find, self._positions(indices))]

    def find(self, position: int) -> tuple[Any, int]:
        """The part that holds a position, and the position within it."""
        number = bisect_right(self._starts, position) - 1
        return self._parts[number], position - self._starts[number]


class Computed(RowSequence):
    """A function of each position."""

    def __init__(self, function: Callable[[int], Any], size: int) -> None:
        self._function, self._size = function, size

    def __len__(self) -> int:
        return self._size

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return list(map(self._function, self._positions(indices)))
