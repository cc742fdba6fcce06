"""Carries the answers of an outline over to the row that a processor has filled in.

Processors do more than repeat a placeholder: some add markers, or write out times, around it.
"""

from __future__ import annotations

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.padding.arrays import Array
from collators.processors.audio_chat.writer import Outline

Span = tuple[int, int]


def answer_spans(is_answer: Array) -> list[Span]:
    edges = np.flatnonzero(np.diff(is_answer, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def labels_for(outline: Outline, ids: Array) -> Array:
    """`ids` at the outline's answers, and -100 elsewhere."""
    labels = np.full(len(ids), IGNORE, np.int64)
    before, after = _as_text(outline.ids), _as_text(ids)
    for start, stop in answer_spans(outline.is_answer):
        end = _moved_end(before, after, start, stop)
        labels[end - (stop - start) : end] = outline.ids[start:stop]
    return labels


def _moved_end(before: str, after: str, start: int, stop: int) -> int:
    """The third time that an answer's tokens occur before, is the third time after."""
    for first in range(start, -1, -1):
        # If the processor wrote those tokens too, what leads up to them tells them apart.
        old, new = _ends(before, before[first:stop]), _ends(after, before[first:stop])
        if len(old) == len(new):
            return new[old.index(stop)]
        if not new:
            break
    detail = "the processor changes an answer's tokens, so they cannot be found for certain"
    raise refusal("not-text", detail, fix='pass "input_ids" with "labels" and the features')


def _as_text(ids: Array) -> str:
    """A character for each id, since strings are searched quickly."""
    return "".join(map(chr, ids.tolist()))


def _ends(whole: str, piece: str) -> list[int]:
    ends, at = [], -1
    while (at := whole.find(piece, at + 1)) >= 0:
        ends.append(at + len(piece))
    return ends
