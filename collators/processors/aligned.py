"""Columns that come with token ids: masks, and whatever else has a value for each token."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np

from collators.diagnostics.wording import count
from collators.engine.draft import Draft
from collators.padding.arrays import has_axes
from collators.padding.columns import fix_sizes, majority, read_column, read_ids
from collators.padding.fast import are_all_ones
from collators.padding.ragged import Ragged
from collators.processors.tokens import Tokens
from collators.text import rules

_ALWAYS_ALIGNED = ("token_type_ids", "position_ids", "special_tokens_mask", "global_attention_mask")
_PER_TOKEN, _NOT_PER_TOKEN = "a value for each token", "another number of values than of tokens"


def add_aligned(draft: Draft, key: str, tokens: Tokens) -> bool:
    """Add a column to the tokens if it has a number for each of them in most rows."""
    if key in tokens.columns:
        return True
    if key not in draft.keys:
        return False
    if key in _ALWAYS_ALIGNED:
        add_integers(draft, key, tokens)
        return True
    if key == "word_ids":
        column = read_word_ids(draft)
    else:
        sizes = [_numbers_in(row.get(key)) for row in draft.rows]
        fits = list(map(int.__eq__, sizes, tokens.ids.sizes(0)))
        # A vector of a fixed size is as long as some rows by chance.
        is_fixed = len(set(sizes)) == 1
        if draft.is_inspected and not (is_fixed and all(fits)):
            kinds = [_PER_TOKEN if fit and not is_fixed else _NOT_PER_TOKEN for fit in fits]
            draft.forms.note_each(key, "alignment", kinds)
        if not (all(fits) if is_fixed else majority(fits)):
            return False
        column = read_column(key, draft.values(key), draft.findings)
        column = fix_sizes(column, dict.fromkeys(range(1, column.rank)), draft.findings)
    tokens.add(key, column, draft.findings)
    return True


def add_integers(draft: Draft, key: str, tokens: Tokens) -> Ragged:
    """Add a column that must have an integer for each token, such as a mask or labels."""
    return tokens.add(key, read_ids(key, draft.values(key), draft.findings), draft.findings)


def _numbers_in(value: Any) -> int:
    if isinstance(value, (list, tuple)):
        return -1 if value and isinstance(value[0], (str, dict)) else len(value)
    is_text = getattr(getattr(value, "dtype", None), "kind", "") in ("U", "S")
    return len(value) if isinstance(value, Sized) and has_axes(value) and not is_text else -1


def read_word_ids(draft: Draft) -> Ragged:
    return read_ids("word_ids", draft.each("word_ids", _numbered_words), draft.findings)


def _numbered_words(row: Any) -> Any:
    """A tokenizer gives None for a token that belongs to no word. Here that is -1."""
    words = row.tolist() if has_axes(row) else row
    if not isinstance(words, list):
        return row
    # In an array or a tensor, None has become NaN.
    return [-1 if word is None or word != word else word for word in words]


def apply_mask(draft: Draft, key: str, tokens: Tokens, strip_leading: bool = True) -> None:
    """Honour the mask that the rows came with. It is kept only if it hides more than padding."""
    if key not in draft.keys:
        return
    values, ids, findings = draft.values(key), tokens.ids, draft.findings
    if are_all_ones(values, ids.sizes(0)):
        return
    mask = tokens.add(key, read_ids(key, values, findings), findings)
    if np.count_nonzero(mask.flat != 1):
        real = rules.binary(mask, findings)
        found = mask.count(real)
        for row in mask.sound(findings, found == 0):
            findings.add("bad-mask", key, row, "it is all zeros")
        real = tokens.strip_padding(real, strip_leading)
        removed = ids.lengths - tokens.ids.lengths
        ids.flag(
            findings,
            "padded-in-advance",
            removed,
            lambda row: f"its mask hides {count(removed[row], 'position')}",
        )
        if not real.all():
            return
    del tokens.columns[key]
