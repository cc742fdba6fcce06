"""Masked language modelling, as BERT does it, and span corruption, as T5 does."""

from __future__ import annotations

import zlib
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.engine.options import label_axis
from collators.padding.arrays import Array
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.protocols import Config, Tokenizer, tokenizer_of
from collators.tasks.extras import add_aligned, as_named_rows
from collators.tasks.models import shift_of
from collators.tasks.text_base import TextCollator, TextOptions, model_and_config
from collators.text import masking, rules
from collators.text.tokens import Tokens

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TEXTS = (("text",), ("sentence",), ("content",))


class _Denoising(TextCollator):
    _wrapped = False  # A corpus is often cut into blocks without regard to documents.

    def __init__(
        self, tokenizer: Tokenizer, config: Config | None, **options: Unpack[TextOptions]
    ) -> None:
        super().__init__(tokenizer, config, **options)
        size = self._vocabulary.size
        self._is_ordinary = np.ones(size, bool)
        self._is_ordinary[[id_ for id_ in self._vocabulary.special if id_ < size]] = False

    def _read(self, draft: Draft) -> Tokens:
        draft.rows = as_named_rows(draft.rows)
        draft.require_mappings()
        tokens = self._read_input(draft, _TEXTS)
        if tokens.ids.name == "input_ids":
            add_aligned(draft, "special_tokens_mask", tokens)
        return tokens

    def _eligible(self, tokens: Tokens) -> Array:
        """The tokens that may be hidden."""
        eligible: Array = self._is_ordinary.take(tokens.ids.flat, mode="clip")
        if special := tokens.columns.get("special_tokens_mask"):
            eligible &= special.flat == 0
        if mask := tokens.columns.get("attention_mask"):
            eligible &= mask.flat != 0
        return eligible

    def _generator(self, ids: Ragged) -> np.random.Generator:
        if self._training:
            return self._randomness.generator()
        # The same rows are masked the same way, so that evaluations can be compared.
        return np.random.default_rng([self._randomness.seed or 0, zlib.crc32(ids.flat.tobytes())])


class MaskedLMCollator(_Denoising):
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
        mlm: Only True, as `DataCollatorForLanguageModeling` is given for this task.
        options: Those of every text collator.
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
        super().__init__(tokenizer, config, **options)
        tokenizer = tokenizer_of(tokenizer)
        if tokenizer.mask_token_id is None:
            fix = "use SpanCorruptionCollator for T5, and CausalLMCollator for a decoder"
            raise refusal("bad-option", "the tokenizer has no mask token", fix=fix)
        self._mask = tokenizer.mask_token_id
        self._share = _share("mlm_probability", mlm_probability)
        self._masked = _share("mask_replace_prob", mask_replace_prob)
        self._changed = self._masked + _share("random_replace_prob", random_replace_prob)
        _share("mask_replace_prob + random_replace_prob", round(self._changed, 9))
        self._ordinary = np.flatnonzero(self._is_ordinary[: len(tokenizer)])
        self._words = (
            masking.word_tables(tokenizer, self._vocabulary.size) if whole_word_mask else None
        )

    def _process(self, draft: Draft) -> None:
        findings, tokens = draft.findings, self._read(draft)
        if tokens.ids.name == "input_ids":
            if self._words:
                add_aligned(draft, "word_ids", tokens)
            if "labels" in draft.keys and not draft.is_blank("labels"):
                labels = tokens.add(
                    "labels", read_ids("labels", draft.values("labels"), findings), findings
                )
                rules.check_range(labels, self._vocabulary.size, findings, rules.IGNORE)
                rules.check_has_targets(labels, findings)
        self._settle(draft, tokens)
        ids = tokens.ids
        eligible = draft.state["eligible"] = self._eligible(tokens)
        if "labels" not in tokens.columns and len(eligible):
            found = np.logical_or.reduceat(
                eligible, np.minimum(ids.offsets[:-1], len(eligible) - 1)
            )
            ids.flag(findings, "nothing-to-learn", ~found, "it has only special tokens")

    def _finish(self, draft: Draft) -> dict[str, Any]:
        tokens, eligible = draft.state["input"], draft.state["eligible"]
        ids, rng = tokens.ids, self._generator(tokens.ids)
        inputs, labels = ids.flat.copy(), np.full(len(ids.flat), rules.IGNORE)
        if given := tokens.columns.get("labels"):
            counts = given.flat != rules.IGNORE
            hidden = (counts & (given.flat != ids.flat)) | (ids.flat == self._mask)
            done = np.repeat(given.count(hidden) > 0, ids.lengths)
            labels[done], eligible = given.flat[done], eligible & counts & ~done
        chosen = masking.choose(eligible, self._word_starts(tokens, eligible), self._share, rng)
        labels[chosen] = inputs[chosen]
        fate = rng.random(len(chosen))
        inputs[chosen[fate < self._masked]] = self._mask
        swapped = chosen[(fate >= self._masked) & (fate < self._changed)]
        inputs[swapped] = self._ordinary[rng.integers(len(self._ordinary), size=len(swapped))]
        tokens.columns.update(input_ids=ids.with_flat(inputs), labels=ids.with_flat(labels))
        for key in {"special_tokens_mask", "word_ids"}.difference(self._keep):
            tokens.columns.pop(key, None)
        return super()._finish(draft)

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


class SpanCorruptionCollator(_Denoising):
    """Batches text or token ids for T5's pretraining: spans give way to sentinels.

    Args:
        tokenizer: A tokenizer with `<extra_id_0>` and so on.
        config: The model's config.
        noise_density: The share of tokens to hide.
        mean_noise_span_length: The mean length of a hidden span.
        options: Those of every text collator. `max_length` counts tokens before any are hidden.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        noise_density: float = 0.15,
        mean_noise_span_length: float = 3.0,
        **options: Unpack[TextOptions],
    ) -> None:
        super().__init__(tokenizer, config, **options)
        vocabulary = tokenizer_of(tokenizer).get_vocab()
        self._sentinels: list[int] = []
        while (token := f"<extra_id_{len(self._sentinels)}>") in vocabulary:
            self._sentinels.append(vocabulary[token])
        if not self._sentinels or self._vocabulary.end is None:
            raise refusal(
                "bad-option", "the tokenizer has no <extra_id_0>", fix="use MaskedLMCollator"
            )
        if not (isinstance(mean_noise_span_length, (int, float)) and mean_noise_span_length >= 1):
            detail = f"mean_noise_span_length is {brief(mean_noise_span_length)}; it must be >= 1"
            raise refusal("bad-option", detail)
        self._density: float = _share("noise_density", noise_density)
        self._span: float = mean_noise_span_length
        self._end: int = self._vocabulary.end
        self._shift = shift_of(*model_and_config(options.get("model"), config))
        self._label_axis = label_axis(options, self._axis.length, self._axis.multiple_of)

    def _process(self, draft: Draft) -> None:
        tokens = self._read(draft)
        self._settle(draft, tokens)
        ids = tokens.ids
        eligible = draft.state["eligible"] = self._eligible(tokens)
        found = ids.count(eligible)
        ids.flag(draft.findings, "nothing-to-learn", found < 2, "it has under 2 ordinary tokens")
        # A special token inside a span splits it in two.
        spans = np.ceil(found * self._density / self._span) + ids.lengths - found - 1
        ids.flag(
            draft.findings,
            "too-long",
            spans > len(self._sentinels),
            lambda row: (
                f"it may need {count(int(spans[row]), 'sentinel')} of {len(self._sentinels)}"
            ),
            "cut the rows with max_length and truncation=True, or raise mean_noise_span_length",
        )

    def _finish(self, draft: Draft) -> dict[str, Any]:
        ids = draft.state["input"].ids
        rng, inputs, targets = self._generator(ids), [], []
        for row, eligible in zip(
            ids.rows, ids.with_flat(draft.state["eligible"]).rows, strict=True
        ):
            hidden = np.zeros(len(row), bool)
            hidden[eligible] = masking.noise_spans(eligible.sum(), self._density, self._span, rng)
            corrupted, target = masking.with_sentinels(row, hidden, self._sentinels)
            inputs.append(corrupted)
            targets.append(np.append(target, self._end))
        draft.state["input"] = Tokens("input_ids", Ragged.of(ids.name, inputs))
        batch, labels = super()._finish(draft), Tokens("labels", Ragged.of(ids.name, targets))
        batch |= labels.pad(labels.layout(self._label_axis, None), {"labels": rules.IGNORE})
        return batch | {"decoder_input_ids": self._shift(batch["labels"])} if self._shift else batch


def _share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise refusal("bad-option", f"{name} is {brief(value)}; it takes 0 to 1")
    return float(value)
