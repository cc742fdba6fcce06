"""What each shard records of its writer's input, so that shards of unlike inputs are refused."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from collators.data.fetching import fetch
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.wording import count
from collators.protocols import as_mapping

_ROWS_SAMPLED = 32
_ITEMS_SAMPLED = 8


class Input:
    """The number of all rows that a writer was given, and marks of some of them."""

    def __init__(self, shard: tuple[int, int], is_stream: bool) -> None:
        self.rows = 0
        self._shard, self._is_stream = [int(each) for each in shard], is_stream
        self._marks: dict[str, list[str]] = {}

    def note_next(self, row: Any) -> None:
        """A stream's next row. Its first rows are marked, and then ever fewer."""
        self.rows += 1
        if self.rows <= _ROWS_SAMPLED or self.rows.bit_count() == 1:
            self._mark(row)

    def note_all(self, dataset: Any) -> None:
        self.rows = len(dataset)
        step = -(-self.rows // _ROWS_SAMPLED) or 1
        for number in range(0, self.rows, step):
            try:
                self._mark(fetch(dataset, [number])[0])
            except Exception:  # Another writer's row, whose file may be on another machine.
                self._marks.clear()
                return

    def _mark(self, row: Any) -> None:
        for name, value in (as_mapping(row) or {"": row}).items():
            with suppress(Exception):  # What cannot be marked is for the writer to judge.
                for kind, mark in _marks_of(value):
                    self._marks.setdefault(f"{name}:{kind}", []).append(mark)

    def describe(self) -> dict[str, Any]:
        marks = {
            name: zlib.crc32(ascii(values).encode())
            for name, values in self._marks.items()
            if len(set(values)) > 1  # One that is the same in every row says nothing of order.
        }
        return {"shard": self._shard, "rows": self.rows, "stream": self._is_stream, "marks": marks}


def _marks_of(value: Any) -> Iterator[tuple[str, str]]:
    """What of a value stays the same on another machine, where folders and last digits differ."""
    if isinstance(value, (str, os.PathLike)):
        yield "text", os.path.basename(value)[-200:]
    elif isinstance(value, Integral):
        yield "number", str(int(value))
    elif isinstance(value, Real):
        yield "number", f"{float(value):.3g}"
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from ((f"{key}:{kind}", mark) for kind, mark in _marks_of(part))
    else:
        yield "length", str(len(value))
        if isinstance(value[0], Integral):
            yield "start", str([int(item) for item in value[:_ITEMS_SAMPLED]])


def check_inputs(files: Sequence[tuple[Path, Any]]) -> None:
    """Each of a folder's files comes with its record. Version 0.1.0 wrote none."""
    known = [
        (number, path, record)
        for number, (path, record) in enumerate(files)
        if record and record["shard"][1] == len(files) > 1
    ]
    for number, path, record in known:
        _, first_path, first = known[0]
        if record["shard"][0] != number:
            raise _unlike(f"{path} was written as shard {record['shard'][0]}")
        if record["rows"] != first["rows"]:
            raise _unlike(
                f"the writer of {path} was given {count(record['rows'], 'row')}, "
                f"and that of {first_path.name} {first['rows']:,}"
            )
        if record["stream"] != first["stream"]:
            raise _unlike(
                f"of {path} and {first_path.name}, one was written from a stream and one from "
                "a dataset, which are divided differently"
            )
        # One mark in common is enough, since a column may be augmented at random.
        shared = record["marks"].keys() & first["marks"].keys()
        if shared and all(record["marks"][name] != first["marks"][name] for name in shared):
            raise _unlike(
                f"the writers of {path} and {first_path.name} were given other rows, "
                "or the same in another order"
            )


def _unlike(detail: str) -> CollationError:
    fix = "write all shards again, and give every writer the same rows in the same order"
    return refusal("bad-file", f"{detail}, so rows are missing or there twice", fix=fix)
