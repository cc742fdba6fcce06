"""What masked language modelling and span corruption share."""

from __future__ import annotations

import zlib
from numbers import Real
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.processors.aligned import add_aligned
from collators.processors.text_input import TextInput
from collators.processors.tokens import Tokens
from collators.text.vocabulary import Vocabulary

_TEXTS = (("text",), ("sentence",), ("content",))


def read_corpus(draft: Draft, text: TextInput) -> Tokens:
    """Text or ids, not yet settled. They are often blocks, cut without regard to documents."""
    tokens = text.tokenise(draft, _TEXTS)
    if text.is_prepared(draft):
        add_aligned(draft, "special_tokens_mask", tokens)
    return tokens


class Hideable:
    """Which tokens may be hidden: neither special ones nor padding."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.is_ordinary = np.ones(vocabulary.size, bool)
        self.is_ordinary[[id_ for id_ in vocabulary.special if id_ < vocabulary.size]] = False

    def within(self, tokens: Tokens) -> Array:
        eligible: Array = self.is_ordinary.take(tokens.ids.flat, mode="clip")
        if special := tokens.columns.get("special_tokens_mask"):
            eligible &= special.flat == 0
        if mask := tokens.columns.get("attention_mask"):
            eligible &= mask.flat != 0
        return eligible


def generator_for(draft: Draft, ids: Ragged) -> np.random.Generator:
    if draft.training:
        return draft.rng
    # The same rows are masked the same way, so that evaluations can be compared.
    seed = draft.call.randomness.seed or 0
    return np.random.default_rng([seed, zlib.crc32(ids.flat.tobytes())])


def checked_share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise refusal("bad-option", f"{name} is {brief(value)}; it takes 0 to 1")
    return float(value)
