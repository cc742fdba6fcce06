"""From the times of a recording's words to segments that start and end in its pauses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from collators.padding.arrays import Array

_MARGIN = 0.4  # Seconds of a pause that are kept on each side of a segment.
_LONG_PAUSE = 3.0  # It always ends a segment.
_LEAST_SHARE = 0.3  # Of the longest segment. A shorter one is cut only at a long pause.
_SHORTEST = 0.3  # Seconds. No segment is cut off that would be shorter.


class Cut(NamedTuple):
    """A segment: its words, and its times."""

    first: int
    stop: int
    start: float
    end: float


def cuts(starts: Array, ends: Array, strays: Array, total: float, longest: float) -> Iterator[Cut]:
    """Each word is in one cut.

    Args:
        starts, ends: The times of each word.
        strays: The times of speech that the text lacks, in order. No segment reaches into it.
        total: The length of the recording.
        longest: That of the longest segment.
    """
    opens, closes, has_strays = _edges(starts, ends, strays, total)
    pauses = np.append(starts[1:] - ends[:-1], np.inf)  # After each word.
    must_end = np.flatnonzero((pauses > _LONG_PAUSE) | has_strays)
    first = 0
    while first < len(starts):
        reach = max(int(np.searchsorted(closes, opens[first] + longest, "right")) - 1, first)
        # Words that are not said take no time, and so cannot be a segment by themselves.
        earliest = min(max(int(np.searchsorted(closes, opens[first] + _SHORTEST)), first), reach)
        last = int(must_end[np.searchsorted(must_end, earliest)])
        if last > reach:
            least = int(np.searchsorted(closes, opens[first] + _LEAST_SHARE * longest))
            least = min(max(least, first), reach)
            last = least + int(pauses[least : reach + 1].argmax())
        yield Cut(first, last + 1, opens[first], min(closes[last], opens[first] + longest))
        first = last + 1


def _edges(starts: Array, ends: Array, strays: Array, total: float) -> tuple[Array, Array, Array]:
    """Where a segment would open before each word and close after it, and if strays follow it."""
    before, after = np.append(-np.inf, ends[:-1]), np.append(starts[1:], np.inf)
    padded = np.concatenate([[-np.inf], strays, [np.inf]])
    next_stray = padded[np.searchsorted(padded, ends)]
    last_stray = padded[np.searchsorted(padded, starts) - 1]
    opens = np.maximum((np.maximum(before, last_stray) + starts) / 2, starts - _MARGIN)
    closes = np.minimum((np.minimum(after, next_stray) + ends) / 2, ends + _MARGIN)
    return np.clip(opens, 0, total), np.clip(closes, 0, total), next_stray < after


def runs_in(marks: Array) -> list[list[int]]:
    """Where each run of True starts and stops.

    >>> runs_in(np.array([True, True, False, True]))
    [[0, 2], [3, 4]]
    """
    edges = np.flatnonzero(np.diff(np.concatenate([[False], marks, [False]])))
    return list(edges.reshape(-1, 2).tolist())
