"""From words and characters to token positions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from collators.conventions import IGNORE


def spread_tags(
    words: Sequence[int | None], tags: Sequence[int], later: Sequence[int] | None
) -> list[int]:
    """A label for each token, given the word that each belongs to.

    A word's first token gets its entry in `tags`, and the others that in `later`, or -100.

    >>> spread_tags([None, 0, 1, 1, None], [3, 5], None)
    [-100, 3, 5, -100, -100]
    """
    labels, previous = [], None
    for word in words:
        if word is None:
            labels.append(IGNORE)
        elif word != previous:
            labels.append(tags[word])
        else:
            labels.append(IGNORE if later is None else later[word])
        previous = word
    return labels


class Window(NamedTuple):
    """Some of a context's tokens: from `start` up to, but without, `stop`."""

    start: int
    stop: int


def windows(tokens: int, room: int, overlap: int) -> Iterator[Window]:
    """
    >>> [tuple(window) for window in windows(10, room=6, overlap=2)]
    [(0, 6), (4, 10)]
    """
    if tokens <= room:
        yield Window(0, tokens)
        return
    for start in range(0, max(tokens - overlap, 1), room - overlap):
        yield Window(start, min(start + room, tokens))


def covering(offsets: Sequence[tuple[int, int]], start: int, stop: int) -> Window | None:
    """The tokens that overlap the characters from `start` to `stop`, if there are any."""
    inside = [at for at, (first, last) in enumerate(offsets) if first < stop and last > start]
    return Window(inside[0], inside[-1] + 1) if inside else None
