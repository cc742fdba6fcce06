"""The few tokens that a model is asked with, and how its outputs are compared."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import cycle, islice
from typing import Any

import numpy as np

from collators.padding.arrays import Array
from collators.probes.witness import NoAnswer, Witness
from collators.text.vocabulary import Vocabulary

_WORDS = 40


def sample_rows(vocabulary: Vocabulary, length: int, count: int = 2) -> Array:
    """Different rows of ordinary tokens, within those that the tokenizer puts around a text."""
    # The lowest ids often mean something to a model, whatever its tokenizer says.
    ids = range(min(vocabulary.size, 500) - 1, 2, -1)
    words = list(islice((id_ for id_ in ids if id_ not in vocabulary.special), _WORDS))
    bodies = np.array(list(islice(cycle(words), count * length))).reshape(count, length)
    return np.array([[*vocabulary.opening, *body, *vocabulary.closing] for body in bodies])


def main_output(output: Any) -> Array:
    """The logits, or else the first thing that the model gives."""
    if isinstance(output, Mapping):
        output = output["logits"] if "logits" in output else next(iter(output.values()))
    elif isinstance(output, tuple):
        output = output[0]
    return np.asarray(output.double().cpu())


def distance(found: Array, expected: Array) -> float:
    """Relative to the spread of what is expected. A model may give -inf for a token it bans."""
    counts = np.abs(expected) < 1e9
    if not counts.any():
        raise NoAnswer("its output is not finite")
    # A head with a few outputs has no spread to speak of.
    centre = expected[counts].mean() if expected.shape[-1] > 16 else 0
    size = np.linalg.norm(expected[counts] - centre)
    return float(np.nan_to_num(np.linalg.norm((found - expected)[counts]) / size, nan=np.inf))


def check_steady(
    witness: Witness,
    batch: Mapping[str, Any],
    output: Array,
    read: Callable[[Any], Array] = main_output,
) -> None:
    """A difference from this `output` means nothing if the same batch can give another."""
    if distance(read(witness(batch)), output) > witness.rounding / 10:
        raise NoAnswer("its output is random")
    if witness.is_miniature:
        with witness.nudged():
            if distance(read(witness(batch)), output) > witness.rounding:
                raise NoAnswer("its random weights amplify rounding errors")
