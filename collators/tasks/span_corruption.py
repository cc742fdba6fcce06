"""T5's pretraining: spans of a text give way to sentinels, and the decoder spells them out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.processors.hiding import Hideable, checked_share, generator_for, read_corpus
from collators.processors.label_widths import label_widths
from collators.processors.text_input import TextInput, TextOptions, model_in
from collators.processors.text_target import TextTarget
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer
from collators.tasks.bare_rows import TakesBareRows
from collators.text import masking
from collators.text.readback import ControlTokens

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TOO_MANY_SPANS = (
    "cut the rows with max_length and truncation=True, or raise mean_noise_span_length"
)


class SpanCorruptionParts(NamedTuple):
    text: Tokens
    eligible: Array  # Whether each token may be hidden, with the rows end to end.


class SpanCorruptionCollator(TakesBareRows[SpanCorruptionParts]):
    """Batches text or token ids for T5's pretraining.

    Random spans of the input are replaced by sentinel tokens, and the labels hold those spans.

    Args:
        tokenizer: A tokenizer with `<extra_id_0>` and so on.
        config: The model's config.
        noise_density: The share of tokens to hide.
        mean_noise_span_length: The mean length of a hidden span.
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`.
            `max_length` counts tokens before any are hidden.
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
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        self._text = TextInput(tokenizer, config, task="seq2seq", **for_text)
        axis, end = self._text.axis, self._text.vocabulary.end
        known = self._text.tokenizer.get_vocab()
        self._sentinels: list[int] = []
        while (token := f"<extra_id_{len(self._sentinels)}>") in known:
            self._sentinels.append(known[token])
        tokenizer = self._text.tokenizer
        sentinels = tokenizer.convert_ids_to_tokens(self._sentinels)
        self._text.control_tokens = ControlTokens(tokenizer, sentinels)
        if not self._sentinels or end is None:
            detail = "the tokenizer has no <extra_id_0>"
            raise refusal("bad-option", detail, fix="use MaskedLMCollator")
        if not (isinstance(mean_noise_span_length, (int, float)) and mean_noise_span_length >= 1):
            detail = f"mean_noise_span_length is {brief(mean_noise_span_length)}; it must be >= 1"
            raise refusal("bad-option", detail)
        widths = label_widths(options, axis.length, axis.multiple_of)
        self._target = TextTarget(tokenizer, config, model=options.get("model"), **widths)
        self._hideable = Hideable(self._text.vocabulary)
        self._density = checked_share("noise_density", noise_density)
        self._span = mean_noise_span_length
        self._end = end

    def read(self, draft: Draft) -> SpanCorruptionParts:
        text = self._text.settle(draft, read_corpus(draft, self._text), wrapped=False)
        eligible = self._hideable.within(text)
        if draft.is_finished:  # The spans are hidden already, and the labels spell them out.
            self._target.read(draft)
        else:
            self._check_spans(text.ids, eligible, draft)
        return SpanCorruptionParts(text, eligible)

    def finish(self, parts: SpanCorruptionParts, draft: Draft) -> dict[str, Any]:
        ids = parts.text.ids
        rng, inputs, targets = generator_for(draft, ids), [], []
        for row, eligible in zip(ids.rows, ids.with_flat(parts.eligible).rows, strict=True):
            hidden = np.zeros(len(row), bool)
            hidden[eligible] = masking.noise_spans(eligible.sum(), self._density, self._span, rng)
            corrupted, target = masking.with_sentinels(row, hidden, self._sentinels)
            inputs.append(corrupted)
            targets.append(np.append(target, self._end))
        text = self._text.tokens(Ragged.of(ids.name, inputs))
        labels = Tokens("labels", Ragged.of(ids.name, targets), self._target.padding)
        return text.pad() | labels.pad()

    def _check_spans(self, ids: Ragged, eligible: Array, draft: Draft) -> None:
        found, sentinels = ids.count(eligible), len(self._sentinels)
        ids.flag(draft.findings, "nothing-to-learn", found < 2, "it has under 2 ordinary tokens")
        # A special token inside a span splits it in two.
        spans = np.ceil(found * self._density / self._span) + ids.lengths - found - 1
        ids.flag(
            draft.findings,
            "too-long",
            spans > sentinels,
            lambda row: f"it may need {count(int(spans[row]), 'sentinel')} of {sentinels}",
            _TOO_MANY_SPANS,
        )
