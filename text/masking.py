"""Chooses the tokens to hide, for masked language modelling and span corruption."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from collators.padding.arrays import Array
from collators.protocols import Tokenizer

# How byte-level BPE writes a space and a line break, and how SentencePiece writes a space.
_AFTER_A_SPACE = ("\u0120", "\u010a", "\u2581")


def word_tables(tokenizer: Tokenizer, size: int) -> tuple[Array, Array]:
    """For each id: whether it can continue a word, and whether a word can go on after it."""
    vocabulary = {token: id_ for token, id_ in tokenizer.get_vocab().items() if id_ < size}
    # WordPiece marks the pieces that continue a word; the others mark those that follow a space.
    marks_inside = 20 * sum(token.startswith("##") for token in vocabulary) > len(vocabulary)
    continues, goes_on = np.zeros(size, bool), np.zeros(size, bool)
    for token, id_ in vocabulary.items():
        is_punctuation = token.isascii() and not any(map(str.isalnum, token))
        if marks_inside:
            continues[id_], goes_on[id_] = token.startswith("##"), True
        else:
            continues[id_] = not (token.startswith(_AFTER_A_SPACE) or is_punctuation)
            goes_on[id_] = not (token[-1:].isascii() and not token[-1:].isalnum())
    return continues, goes_on


def choose(eligible: Array, starts: Array | None, share: float, rng: np.random.Generator) -> Array:
    """The positions to predict. With `starts`, which marks each word's first token, whole words."""
    if starts is None:
        draws = rng.random(len(eligible), np.float32)
    else:
        words = np.cumsum(starts)
        draws = rng.random(words[-1] + 1, np.float32)[words]
    chosen = np.flatnonzero((draws < share) & eligible)
    if not len(chosen) and share and eligible.any():
        # A batch with nothing to predict has a loss of NaN.
        chosen = np.flatnonzero((draws == draws[eligible].min()) & eligible)
    return chosen


def noise_spans(length: int, density: float, mean_span: float, rng: np.random.Generator) -> Array:
    """T5's mask: a fixed share of the tokens, in spans that alternate with kept ones."""
    if length < 2:
        return np.zeros(length, bool)
    hidden = min(max(round(length * density), 1), length - 1)
    spans = min(max(round(hidden / mean_span), 1), hidden, length - hidden)

    def split(total: int) -> Array:
        cuts = np.sort(rng.choice(total - 1, spans - 1, replace=False)) + 1
        return np.diff(cuts, prepend=0, append=total)

    runs = np.stack([split(length - hidden), split(hidden)], axis=1).ravel()
    return np.repeat(np.tile([False, True], spans), runs)


def with_sentinels(ids: Array, hidden: Array, sentinels: Sequence[int]) -> tuple[Array, Array]:
    """The input, with a sentinel for each hidden span, and the target, which spells them out.

    >>> with_sentinels(np.array([5, 6, 7, 8]), np.array([0, 1, 1, 0], bool), [99])
    (array([ 5, 99,  8]), array([99,  6,  7]))
    """
    opens = hidden & ~np.append(False, hidden[:-1])
    marks = np.array(sentinels[: opens.sum()], np.int64)
    inputs = ids.copy()
    inputs[opens] = marks
    return inputs[~hidden | opens], np.insert(ids[hidden], np.flatnonzero(opens[hidden]), marks)
