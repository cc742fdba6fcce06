"""The plan for rows of token ids: what `TextInput.settle` and `Tokens.pad` do to healthy ones.

Each test here is stricter than the rule that it stands for, and cheaper. A rule that is added to
`settle` needs one too.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from collators.conventions import IGNORE, UNLIMITED
from collators.diagnostics.findings import Findings
from collators.engine.draft import Draft
from collators.engine.plans import Columns
from collators.padding.arrays import Array
from collators.padding.fast import INT64, are_all_ones, are_equal_lists, join_integers
from collators.padding.fill import WIDEST_AT_ONCE, real_cells, spread
from collators.padding.ragged import Ragged
from collators.processors.text_input import TextInput
from collators.processors.tokens import Tokens
from collators.text import rules

_READ = ("input_ids", "attention_mask", "token_type_ids")
_SHORTEST = 2  # So that a row has the two positions at each end that are looked at.


class _Ids(NamedTuple):
    flat: Array
    lengths: list[int]
    #: Where each row stops in `flat`.
    stops: list[int]
    has_unknown: bool


class TokenPlan:
    """Checks and pads ids with their mask and token types, and with labels for the next token.

    Args:
        wrapped: As for `TextInput.settle`.
    """

    def __init__(self, text: TextInput, tokens: Tokens, wrapped: bool) -> None:
        self._vocabulary = vocabulary = text.vocabulary
        self._axis, self._padding, self._wrapped = text.axis, text.padding, wrapped
        self._longest = text.longest_without_remark
        self._has_types = "token_type_ids" in tokens.columns
        self._types = text.table_sizes["token_type_ids"] or UNLIMITED
        # By id + 1, so that any id outside the vocabulary is clipped to one of the ends.
        self._is_odd = np.zeros(vocabulary.size + 2, bool)
        self._is_odd[[0, -1]] = True
        for odd in (vocabulary.unknown, None if vocabulary.pad_is_token else vocabulary.pad):
            if odd is not None and odd < vocabulary.size:
                self._is_odd[odd + 1] = True

    @classmethod
    def of(
        cls, text: TextInput, draft: Draft, labels: Collection[Any], wrapped: bool
    ) -> TokenPlan | None:
        """None if the rows have a column that could matter, other than its own and `labels`."""
        tokens = draft.parts.text
        is_usual = tokens.name == "input_ids" and text.axis.side == "right"
        others = draft.keys.keys() - {*_READ, *labels}
        if not is_usual or any(map(draft.ledger.could_matter, others)):
            return None
        return cls(text, tokens, wrapped)

    def without_labels(self, columns: Columns) -> dict[str, Any] | None:
        ids = self._read(columns)
        return None if ids is None else self._pad(columns, ids)

    def for_next_tokens(self, columns: Columns) -> dict[str, Any] | None:
        """As `next_tokens.add_labels`, `check_targets` and `pad_with_labels`."""
        ids = self._read(columns)
        if ids is None or (ids.has_unknown and self._vocabulary.lacks_characters):
            return None
        labels = ids.flat
        if "labels" in columns and not are_equal_lists(columns["labels"], columns["input_ids"]):
            joined = join_integers(columns["labels"], are_ids=True)
            if joined is None or joined[1] != ids.lengths:
                return None
            labels = joined[0]
            if not self._are_sound_targets(ids, labels):
                return None
        return self._pad(columns, ids, labels)

    def _read(self, columns: Columns) -> _Ids | None:
        joined = join_integers(columns["input_ids"], are_ids=True)
        if joined is None:
            return None
        flat, lengths = joined[0].astype(INT64, copy=False), joined[1]
        if min(lengths) < _SHORTEST or max(lengths) > self._longest:
            return None
        has_mask = "attention_mask" in columns
        if has_mask and not are_all_ones(columns["attention_mask"], lengths):
            return None
        odd = int(np.count_nonzero(self._is_odd.take(flat + 1, mode="clip")))
        if odd and not self._are_few_unknown(flat, lengths, odd):
            return None
        ids = _Ids(flat, lengths, list(accumulate(lengths)), has_unknown=odd > 0)
        return ids if self._have_sound_ends(ids) else None

    def _are_few_unknown(self, flat: Array, lengths: list[int], odd: int) -> bool:
        """Real text has an unknown token now and then, which must not cost it the plan."""
        unknown, findings = self._vocabulary.unknown, Findings()
        if unknown is None or unknown >= self._vocabulary.size:
            return False
        rules.check_known(Ragged(None, lengths, flat=flat), self._vocabulary, findings)
        return not findings and np.count_nonzero(flat == unknown) == odd

    def _have_sound_ends(self, ids: _Ids) -> bool:
        """For `check_not_doubled`, `check_unpadded` and `check_wrapped`."""
        vocabulary, cells = self._vocabulary, ids.flat.data  # Python reads a memoryview faster.
        opening, closing = vocabulary.opening, vocabulary.closing
        starts = {(cells[at], cells[at + 1]) for at in (0, *ids.stops[:-1])}
        ends = {(cells[at - 1], cells[at - 2]) for at in ids.stops}
        for token in (vocabulary.start, vocabulary.pad, *closing[-1:]):
            if (token, token) in starts or (token, token) in ends:
                return False
        if self._wrapped and opening and any(first != opening[0] for first, _ in starts):
            return False
        return not (self._wrapped and closing and any(last != closing[-1] for last, _ in ends))

    def _are_sound_targets(self, ids: _Ids, labels: Array) -> bool:
        """Each label is its own id or is ignored, so it is in range and was not shifted."""
        is_target = labels == ids.flat
        if np.count_nonzero(is_target) + np.count_nonzero(labels == IGNORE) != len(labels):
            return False
        # As bytes, in which 1 is a target. Searching those is much quicker than NumPy.
        find, cells, start = is_target.tobytes().find, ids.flat.data, 0
        for stop in ids.stops:
            if find(1, start + 1, stop) < 0:  # No model predicts a row's first token.
                return False
            # No run of targets stops just before an end token.
            while (run := find(1, start, stop)) >= 0 and (start := find(0, run, stop)) >= 0:
                if cells[start] == self._vocabulary.end:
                    return False
            start = stop
        return True

    def _pad(
        self, columns: Columns, ids: _Ids, labels: Array | None = None
    ) -> dict[str, Any] | None:
        padding = self._padding
        width = min(self._axis.width(max(ids.lengths)), padding.ceiling or UNLIMITED)
        if width > WIDEST_AT_ONCE:
            return None
        cells = real_cells(ids.lengths, width)
        batch = {"input_ids": spread(ids.flat, cells, self._vocabulary.pad, INT64)}
        if labels is not None:
            batch["labels"] = spread(labels, cells, IGNORE, INT64)
        if self._has_types:
            joined = join_integers(columns["token_type_ids"], are_ids=True)
            if joined is None or joined[1] != ids.lengths:
                return None
            if joined[0].min() < 0 or joined[0].max() >= self._types:
                return None
            pad_type = padding.value_for("token_type_ids")
            batch["token_type_ids"] = spread(joined[0], cells, pad_type, INT64)
        batch["attention_mask"] = cells.astype(INT64)
        return batch
