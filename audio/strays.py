"""Columns that look as if they select a part of a row's audio, and that are not followed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from collators.audio.rows import unused_times
from collators.audio.sources import as_number
from collators.conventions import CHANNEL_COLUMNS, number_in, time_columns, words_of

_EDGES = {"start", "begin", "onset", "offset", "from", "end", "stop", "to"}
_SHORT_EDGES = {"tmin", "tmax", "xmin", "xmax", "t0", "t1", "t2", "stime", "etime"}
_SPANS = {"timestamp", "timestamps", "segment", "span", "interval", "times"}
_NOT_OF_AUDIO = {
    *("answer", "char", "text", "token", "word", "line", "page", "positions", "label"),
    *("date", "year", "day", "age", "silence", "id", "ratio"),
}
_NUMBERED_CHANNEL = re.compile(r"ch(an(nel)?)?[ _-]?\d+", re.IGNORECASE)
_CLOSE = 0.1  # The share by which a clip that was cut beforehand may differ from its times.
_TIMES = 'give each row one "start" and one "end" in seconds; if the clip is cut already, drop this'


def strays(row: Mapping[Any, Any], seconds: float, rate: int) -> Iterator[tuple[str, str]]:
    """Each such column with its fix, for a clip of this length."""
    for name in (*unused_times(row), *_other_times(row, seconds, rate)):
        yield name, _TIMES
    for name in row.keys() & CHANNEL_COLUMNS:
        if isinstance(row[name], str) and _NUMBERED_CHANNEL.fullmatch(row[name]):
            yield name, "give the channel as a plain number, counted from 0"


def _other_times(row: Mapping[Any, Any], seconds: float, rate: int) -> list[str]:
    """Two numbers under names of no fixed meaning, unless they span the clip as it is."""
    edges, spans = _doubtful_names(tuple(row))
    candidates = [([name], _members(row[name])) for name in spans]
    for at in range(len(edges) - 1):
        candidates.append((edges[at : at + 2], [row[name] for name in edges[at : at + 2]]))
    found: list[str] = []
    for names, values in candidates:
        numbers = [as_number(number_in(v) if isinstance(v, str) else v) for v in values]
        if len(numbers) == 2 and (length := abs(numbers[1] - numbers[0])) > 0:
            if any(abs(length / unit - seconds) <= _CLOSE * seconds for unit in (1, 1000, rate)):
                return []
            found += names
    return list(dict.fromkeys(found))


def _members(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [value[key] for key in value if _is_edge(key)]
    is_listed = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1
    return list(value[:3]) if is_listed else []


@lru_cache(maxsize=256)
def _doubtful_names(names: tuple[Any, ...]) -> tuple[list[str], list[str]]:
    """Those that could be one edge of a segment, and those that could hold both."""
    known = {column.name for column in time_columns(names)}
    if known - {"duration"}:
        return [], []  # The row states its segment under usual names.
    edges = [name for name in names if _is_edge(name)]
    return edges, [name for name in names if "".join(words_of(name)) in _SPANS]


def _is_edge(name: Any) -> bool:
    words = words_of(name)
    is_named = not _EDGES.isdisjoint(words) or "".join(words) in _SHORT_EDGES
    return is_named and _NOT_OF_AUDIO.isdisjoint(words)
