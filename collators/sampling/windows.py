"""Which clips share a window. Every epoch has other mates, and equally many windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.padding.arrays import Array
from collators.protocols import tokenizer_of
from collators.sampling.budget import check_budget
from collators.sampling.epochs import Batches
from collators.sampling.packing import fill_bins
from collators.text.encoding import Encoder
from collators.text.timestamps import plain

GAP = 0.2  # Seconds of silence between two clips.
_UNITS = 3000  # A window is measured in these.
_ROUNDS = 20


class TextRoom:
    """How much text a window's labels hold.

    Without a tokenizer, each byte counts as a token, which is the most that it can be.
    """

    _FIXED = 4  # The language, the task, "no timestamps" and the end.

    def __init__(self, processor: Any, max_tokens: int, timestamps: bool) -> None:
        check_budget("max_tokens", max_tokens)
        tokenizer = None if processor is None else tokenizer_of(processor)
        if processor is not None and tokenizer is None:
            raise refusal("bad-option", f"tokenizer is {brief(processor)}")
        self._encoder = None if tokenizer is None else Encoder(tokenizer)
        self._tokens = max(max_tokens - self._FIXED, 1)
        self._timestamps = timestamps
        self.is_exact = self._encoder is not None

    def shares(self, texts: Sequence[str]) -> Array:
        """The share of the room that each text takes. It may have timestamps of its own."""
        words = [f" {plain([text])}" for text in texts]
        if self._encoder is None or not words:
            sizes = [len(each.encode()) for each in words]
        else:
            sizes = list(map(len, self._encoder(words, add_special_tokens=False)["input_ids"]))
        if self._timestamps:
            sizes = [
                size + 2 + 2 * text.count("<|") for size, text in zip(sizes, texts, strict=True)
            ]
        return np.asarray(np.array(sizes) / self._tokens)


def sizes_in_window(seconds: Array, text_shares: Array | float, window: float) -> Array:
    """Each clip takes its share of the time or of the text, whichever is larger."""
    shares = np.maximum((seconds + GAP) / (window + GAP), text_shares)
    return np.asarray(np.ceil(np.minimum(shares, 1) * _UNITS - 1e-9).astype(np.int64))


def window_count(seconds: Array, window: float) -> int:
    return len(fill_bins(sizes_in_window(seconds, 0, window), _UNITS, 0).edges) - 1


def plan_windows(sizes: Array, groups: Array, seed: int, epoch: int) -> Batches:
    """The clips of each window, in the order in which they are heard. No window mixes `groups`."""
    rng = np.random.default_rng([seed, epoch])
    homes, opened = np.zeros(len(sizes), np.int64), 0
    by_group = np.argsort(groups, kind="stable")
    for members in np.split(by_group, np.flatnonzero(np.diff(groups[by_group])) + 1):
        if len(members):
            bins = fill_bins(sizes[members], _UNITS, int(rng.integers(2**32)))
            counts = np.diff(bins.edges)
            homes[members[bins.rows]] = opened + np.repeat(np.arange(len(counts)), counts)
            opened += len(counts)
    for _ in range(_ROUNDS if opened else 0):
        _swap_neighbours(homes, sizes, groups, rng)
    homes = rng.permutation(opened)[homes]
    order = np.lexsort((rng.random(len(sizes)), homes))
    return Batches(order, np.append(0, np.cumsum(np.bincount(homes))))


def _swap_neighbours(homes: Array, sizes: Array, groups: Array, rng: np.random.Generator) -> None:
    """Let clips of similar size change places, one of each window, wherever both then fit.

    Best fit alone would give a clip the same mates each epoch, unless another is just as long.
    """
    shuffled = rng.permutation(len(sizes))
    chosen = shuffled[np.unique(homes[shuffled], return_index=True)[1]]
    chosen = chosen[np.lexsort((sizes[chosen], groups[chosen]))][rng.integers(2) :]
    first, second = chosen[: len(chosen) // 2 * 2].reshape(-1, 2).T
    room = _UNITS - np.bincount(homes, sizes)[homes[first]]
    fits = (groups[first] == groups[second]) & (sizes[second] - sizes[first] <= room)
    first, second = first[fits], second[fits]
    homes[first], homes[second] = homes[second], homes[first]
