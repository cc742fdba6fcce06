"""Masked language modelling, as BERT does it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.padding.arrays import Array
from collators.processors.aligned import add_aligned, add_integers
from collators.processors.hiding import Hideable, checked_share, generator_for, read_corpus
from collators.processors.text_input import TextInput, TextOptions, model_in
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer
from collators.tasks.bare_rows import TakesBareRows
from collators.text import masking, rules

if TYPE_CHECKING:
    from typing_extensions import Unpack


class MaskedLMParts(NamedTuple):
    text: Tokens
    eligible: Array  # Whether each token may be hidden, with the rows end to end.


class MaskedLMCollator(TakesBareRows[MaskedLMParts]):
    """Batches text or token ids, and hides tokens for the model to predict.

    Special tokens and padding are never hidden. A row whose labels differ from its ids is taken
    to be masked already, and is left as it is.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        mlm_probability: The share of tokens, or of words, to predict.
        whole_word_mask: Choose whole words, by a `word_ids` column or else by the vocabulary.
        mask_replace_prob: The share of the chosen tokens that become the mask token.
        random_replace_prob: The share that become another token. The rest stay.
        mlm: Must be True. It is there for code written for `DataCollatorForLanguageModeling`.
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        mlm_probability: float = 0.15,
        whole_word_mask: bool = False,
        mask_replace_prob: float = 0.8,
        random_replace_prob: float = 0.1,
        mlm: bool = True,
        **options: Unpack[TextOptions],
    ) -> None:
        if not mlm:
            raise refusal("bad-option", "mlm is False", fix="use CausalLMCollator")
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        self._text = TextInput(tokenizer, config, task="masked-lm", **for_text)
        tokenizer, vocabulary = self._text.tokenizer, self._text.vocabulary
        if tokenizer.mask_token_id is None:
            fix = "use SpanCorruptionCollator for T5, and CausalLMCollator for a decoder"
            raise refusal("bad-option", "the tokenizer has no mask token", fix=fix)
        self._mask = tokenizer.mask_token_id
        self._share = checked_share("mlm_probability", mlm_probability)
        self._masked = checked_share("mask_replace_prob", mask_replace_prob)
        self._changed = self._masked + checked_share("random_replace_prob", random_replace_prob)
        checked_share("mask_replace_prob + random_replace_prob", round(self._changed, 9))
        self._hideable = Hideable(vocabulary)
        self._ordinary = np.flatnonzero(self._hideable.is_ordinary[: len(tokenizer)])
        self._words = masking.word_tables(tokenizer, vocabulary.size) if whole_word_mask else None

    def read(self, draft: Draft) -> MaskedLMParts:
        text = read_corpus(draft, self._text)
        if self._text.is_prepared(draft):
            if self._words:
                add_aligned(draft, "word_ids", text)
            if draft.has_values("labels"):
                self._add_labels(draft, text)
        ids = self._text.settle(draft, text, wrapped=False).ids
        eligible = self._hideable.within(text)
        if "labels" not in text.columns and len(eligible):
            starts = np.minimum(ids.offsets[:-1], len(eligible) - 1)
            has_any = np.logical_or.reduceat(eligible, starts)
            ids.flag(draft.findings, "nothing-to-learn", ~has_any, "it has only special tokens")
        return MaskedLMParts(text, eligible)

    def finish(self, parts: MaskedLMParts, draft: Draft) -> dict[str, Any]:
        text, eligible = parts
        ids, rng = text.ids, generator_for(draft, text.ids)
        inputs, labels = ids.flat.copy(), np.full(len(ids.flat), IGNORE)
        if given := text.columns.get("labels"):
            counts = given.flat != IGNORE
            hidden = (counts & (given.flat != ids.flat)) | (ids.flat == self._mask)
            is_done = np.repeat(given.count(hidden) > 0, ids.lengths)
            labels[is_done] = given.flat[is_done]
            eligible = eligible & counts & ~is_done
        chosen = masking.choose(eligible, self._word_starts(text, eligible), self._share, rng)
        labels[chosen] = inputs[chosen]
        fate = rng.random(len(chosen))
        inputs[chosen[fate < self._masked]] = self._mask
        swapped = chosen[(fate >= self._masked) & (fate < self._changed)]
        inputs[swapped] = self._ordinary[rng.integers(len(self._ordinary), size=len(swapped))]
        text.columns.update(input_ids=ids.with_flat(inputs), labels=ids.with_flat(labels))
        for key in {"special_tokens_mask", "word_ids"}.difference(self.kept_columns):
            text.columns.pop(key, None)
        return text.pad()

    def _add_labels(self, draft: Draft, text: Tokens) -> None:
        findings = draft.findings
        labels = add_integers(draft, "labels", text)
        rules.check_range(labels, self._text.vocabulary.size, findings, IGNORE)
        # In a finished batch, the draw may have passed over a short row.
        if not draft.is_finished or (labels.flat == IGNORE).all():
            rules.check_has_targets(labels, findings)

    def _word_starts(self, tokens: Tokens, eligible: Array) -> Array | None:
        if self._words is None:
            return None
        ids, (continues, goes_on) = tokens.ids, self._words
        if words := tokens.columns.get("word_ids"):
            joined = words.flat[1:] == words.flat[:-1]
        else:
            joined = continues[ids.flat[1:]] & goes_on[ids.flat[:-1]]
        starts = np.append(True, ~(joined & eligible[:-1]))
        starts[ids.offsets[:-1]] = True
        return starts
