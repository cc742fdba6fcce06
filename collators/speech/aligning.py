"""When each token of a transcript is said.

Forced alignment keeps a table of frames times tokens, and one wrong paragraph leads it astray. So
the transcript is first matched with what the model heard by itself. Wherever the two agree for some
letters, the times are known. Only the short gaps between those places are aligned by force.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import require
from collators.padding.arrays import Array

_ALPHABET = 100  # With fewer kinds of token than this, they are letters.
_GRAM = {"letters": 5, "larger": 2}  # So many tokens in a row seldom agree by chance.
_LEAST_RUN = {"letters": 8, "larger": 3}
_MOST_CELLS = 100_000_000
_SURPLUS, _MOST_BREAKS = 20, 200  # Tokens, and words.
_UNLIKELY = -100.0


class Heard(NamedTuple):
    """What the model writes by itself: each token, and the frame at which it does."""

    tokens: Array
    frames: Array


class Gap(NamedTuple):
    """Tokens of the transcript, and those that were heard there, between two places that agree."""

    said: slice
    heard: slice


class Emissions:
    """The log-probabilities of the blank and the wanted tokens, on disk, and what was `heard`."""

    def __init__(
        self, parts: Iterable[Any], wanted: Array, silent: Sequence[int], file: IO[bytes]
    ) -> None:
        self._file, self._wanted = file, np.unique(wanted)
        best = []
        for logits in parts:
            scores = logits.log_softmax(-1).clamp(min=_UNLIKELY)
            known = [id_ for id_ in silent if id_ < scores.shape[1]]
            blank = scores[:, known].logsumexp(-1).numpy()
            file.write(
                np.column_stack([blank, scores.numpy()[:, self._wanted]]).astype("f2").tobytes()
            )
            best.append(logits.argmax(-1).numpy())
        ids = np.concatenate(best)
        frames = np.flatnonzero((np.diff(ids, prepend=-1) != 0) & ~np.isin(ids, silent))
        self.frames, self.heard = len(ids), Heard(ids[frames], frames)

    def force(self, tokens: Array, start: int, stop: int) -> Array:
        """The frame of each token within these frames. Those that cannot fit are spread evenly."""
        import torch

        needed = len(tokens) + np.count_nonzero(tokens[1:] == tokens[:-1])
        if needed > stop - start or len(tokens) * (stop - start) > _MOST_CELLS:
            return np.linspace(start, max(stop - 1, start), len(tokens)).astype(np.int64)
        width = 1 + len(self._wanted)
        self._file.seek(2 * width * start)
        scores = np.frombuffer(self._file.read(2 * width * (stop - start)), "f2").reshape(-1, width)
        targets = torch.from_numpy(1 + np.searchsorted(self._wanted, tokens))
        align = require("torchaudio.functional", "speech", "Aligning a transcript").forced_align
        paths, _ = align(torch.from_numpy(scores.astype("f4"))[None], targets[None], blank=0)
        path = paths[0].numpy()
        return np.asarray(start + np.flatnonzero((np.diff(path, prepend=0) != 0) & (path != 0)))


def align(tokens: Array, firsts: Array, emissions: Emissions) -> tuple[Array, list[Gap]]:
    """The frame of each token, and the gaps in which the model heard something else.

    `firsts` are the places at which the words start, and at which the last one ends.
    """
    heard, frames = emissions.heard, np.zeros(len(tokens), np.int64)
    gaps, said_from, heard_from = [], 0, 0
    runs = [*_agreeing_runs(tokens, heard.tokens), (len(tokens), len(heard.tokens), 0)]
    for said_at, heard_at, size in runs:
        gap = Gap(slice(said_from, said_at), slice(heard_from, heard_at))
        if said_at > said_from:
            start = heard.frames[heard_from - 1] + 1 if heard_from else 0
            stop = heard.frames[heard_at] if size else emissions.frames
            breaks = firsts[slice(*np.searchsorted(firsts, (said_from, said_at + 1)))] - said_from
            there = Heard(heard.tokens[gap.heard], heard.frames[gap.heard])
            parts = _placed(tokens[gap.said], breaks, there, int(start), int(stop))
            frames[gap.said] = np.concatenate([emissions.force(*part) for part in parts])
        if said_at > said_from or heard_at > heard_from:
            gaps.append(gap)
        frames[said_at : said_at + size] = heard.frames[heard_at : heard_at + size]
        said_from, heard_from = said_at + size, heard_at + size
    return np.minimum(frames, emissions.frames - 1), gaps


def _placed(
    said: Array, breaks: Array, heard: Heard, start: int, stop: int
) -> list[tuple[Array, int, int]]:
    """A gap's tokens, with the frames in which to seek them.

    Where far more was heard than the text has, force would scatter the words over that speech.
    They more likely end the sentence before it, or open the one after it.
    """
    if len(heard.tokens) < 2 * len(said) + _SURPLUS or not 0 < len(breaks) <= _MOST_BREAKS:
        return [(said, start, stop)]
    distance, size = _levenshtein().distance, len(heard.tokens)

    def edits(at: int) -> int:
        head, tail = heard.tokens[:at], heard.tokens[size - len(said) + at :]
        before = distance(said[:at].tolist(), head.tolist())
        return int(before + distance(said[at:].tolist(), tail.tolist()))

    at = min(breaks.tolist(), key=edits)
    head, tail = said[:at], said[at:]
    head_ends, tail_starts = heard.frames[[3 * len(head) // 2 + 1, -3 * len(tail) // 2 - 2]]
    parts = [(head, start, int(head_ends)), (tail, int(tail_starts), stop)]
    return [part for part in parts if len(part[0])]


def agreement(said: Array, heard: Array) -> float:
    """From 0, where the two have no token in common, to 1 where they are the same."""
    return float(_levenshtein().normalized_similarity(said.tolist(), heard.tolist()))


def _agreeing_runs(said: Array, heard: Array) -> list[tuple[int, int, int]]:
    """Where each run of equal tokens starts in both, and its length. No two overlap."""
    kind = "letters" if len(np.unique(said)) < _ALPHABET else "larger"
    size, runs = _GRAM[kind], []
    numbers: dict[tuple[int, ...], int] = {}

    def grams(tokens: list[int]) -> list[int]:
        spans = (tuple(tokens[at : at + size]) for at in range(len(tokens) - size + 1))
        return [numbers.setdefault(span, len(numbers)) for span in spans]

    # With the hint, it searches a band that is only as wide as the differences need.
    edits = _levenshtein().opcodes(grams(said.tolist()), grams(heard.tolist()), score_hint=64)
    said_end = heard_end = 0
    for match in edits.as_matching_blocks():
        overlap = max(said_end - match.a, heard_end - match.b, 0)
        if match.size and (length := match.size + size - 1 - overlap) >= _LEAST_RUN[kind]:
            runs.append((match.a + overlap, match.b + overlap, length))
            said_end, heard_end = match.a + overlap + length, match.b + overlap + length
    return runs


def _levenshtein() -> Any:
    return require("rapidfuzz.distance", "speech", "Aligning a transcript").Levenshtein
