"""`TextTarget`: what a decoder is to write, padded apart from the model's input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import check_count
from collators.diagnostics.findings import Findings
from collators.engine.draft import Draft
from collators.engine.options import check_known
from collators.engine.parts import Processor
from collators.padding.arrays import Array
from collators.padding.columns import majority, read_ids
from collators.probes.positions import positions_of
from collators.processors.aligned import add_aligned, add_integers, apply_mask
from collators.processors.label_widths import LabelWidths, label_axis
from collators.processors.models import shift_of
from collators.processors.setup import check_tokenizer
from collators.processors.text_input import required_tokenizer, texts_in
from collators.processors.tokens import Padding, Tokens, special_run
from collators.protocols import Config, Tokenizer, model_and_config
from collators.text import rules
from collators.text.abridging import abridge_column
from collators.text.encoding import Encoder
from collators.text.readback import ControlTokens, check_known_targets, check_spelt
from collators.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from typing_extensions import Unpack

USUAL = ("target", "text_target", "tgt", "tgt_texts", "summary", "highlights", "output")
_INPUTS, _MASK = "decoder_input_ids", "decoder_attention_mask"
DECODER_KEYS = (_INPUTS, _MASK)


class TextTarget(Processor):
    """Reads target texts or their ids as `labels`. Given the model, it adds `decoder_input_ids`.

    Args:
        tokenizer: The model's tokenizer, or a processor that has one.
        config: The model's config, or the model.
        model: The model, in place of its config. No reference to it is kept.
        label_column: The column of texts or ids, if it has no usual name.
        label_pad_token_id: What the labels are padded with.
        buckets: Pad to the narrowest of these widths that holds the longest row.
        tokenizer_settings: Attributes to set on a private copy of the tokenizer.
        widths: `max_length_labels`, `pad_to_multiple_of_labels`, `padding` and `truncation`.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        model: Any = None,
        label_column: str | None = None,
        label_pad_token_id: int = IGNORE,
        buckets: Sequence[int] = (),
        tokenizer_settings: Mapping[str, Any] | None = None,
        **widths: Unpack[LabelWidths],
    ) -> None:
        check_known(self, widths, LabelWidths)
        check_count("label_pad_token_id", label_pad_token_id, least=-(2**63))
        model, config = model_and_config(model, config)
        self._column, self._config = label_column, config
        self._encoder = Encoder(required_tokenizer(tokenizer), **tokenizer_settings or {})
        self._control_tokens = ControlTokens(self._encoder.tokenizer)
        self.vocabulary = vocabulary = Vocabulary.of(self._encoder, config, target=True)
        positions = positions_of(config, vocabulary.usual_length, target=True).limit
        self.axis = replace(label_axis(widths, positions), buckets=buckets)
        self.padding = Padding(
            self.axis,
            positions,
            {_INPUTS: vocabulary.pad},
            shift=shift_of(model, config),
            ignored=label_pad_token_id,
        )

    def check_setup(self, findings: Findings) -> None:
        check_tokenizer(self._encoder, self.vocabulary, self._config, findings, target=True)

    def find(self, draft: Draft, usual: Sequence[str] = USUAL) -> str | None:
        # Beside a summary, a "label" is a class, and must not fill its gaps.
        return draft.find_labels(self._column, usual if draft.first(*usual) else ("label",))

    def read(self, draft: Draft, usual: Sequence[str] = USUAL) -> Tokens | None:
        """The labels, or None if the rows have none."""
        draft.set_aside(DECODER_KEYS)
        if (name := self.find(draft, usual)) is None:
            draft.expect_labels(("labels", *usual))
            draft.keep += [key for key in DECODER_KEYS if key in draft.keys]
            return None
        if draft.is_blank(name):
            return None
        findings, vocabulary, values = draft.findings, self.vocabulary, draft.values(name)
        texts: list[str] = []
        if is_raw := majority(isinstance(each, str) for each in values if each is not None):
            texts = abridge_column(texts_in(draft, name), self._encoder, self.axis.limit, findings)
            values = self._encode(name, texts, draft)
        kind = "text" if is_raw else "token ids"
        draft.forms.note(name, "kind", f'{kind} in "label"' if name == "label" else kind)
        ids = rules.with_usual_ignore(read_ids(name, values, findings), self.padding.ignored)
        labels = Tokens("labels", ids, self.padding)
        rules.check_not_empty(ids, findings)
        rules.check_range(ids, vocabulary.size, findings, IGNORE)
        if not is_raw:
            self._check_prepared(draft, labels)
        self._take_decoder_columns(draft, labels)
        rules.check_not_doubled(labels.ids, vocabulary, findings)
        rules.check_known(labels.ids, vocabulary, findings)
        check_known_targets(labels.ids, vocabulary, findings, texts, self._encoder)
        if self.axis.limit and labels.ids.longest > self.axis.limit:
            rules.check_uncut(labels.ids, self.axis, findings)
            kept = special_run(labels.ids, vocabulary.special, len(vocabulary.closing), False)
            labels.fit(kept, findings, rules.LONG_LABELS)
        return labels

    def _encode(self, name: str, texts: list[str], draft: Draft) -> list[list[int]]:
        findings, end = draft.findings, self.vocabulary.end
        self._control_tokens.check(name, texts, findings)
        rows = list(self._encoder.rows(name, findings, texts, as_target=True)["input_ids"])
        if draft.call.is_thorough:
            check_spelt(name, texts, rows, self._encoder, findings)
        if self.vocabulary.opens_with_end:
            rows = [ids[1:] for ids in rows]
        if end is not None and not self.vocabulary.closing:  # Else the decoder would never stop.
            rows = [ids if ids[-1:] == [end] else [*ids, end] for ids in rows]
        return rows

    def _take_decoder_columns(self, draft: Draft, labels: Tokens) -> None:
        if _MASK in draft.keys:
            labels.padding = replace(self.padding, mask_key=_MASK)
        for key in draft.keep:
            is_made = key in DECODER_KEYS or key not in draft.keys
            if key.startswith("decoder_") and (is_made or add_aligned(draft, key, labels)):
                draft.claim(key)

    def _check_prepared(self, draft: Draft, labels: Tokens) -> None:
        findings, vocabulary, shift = draft.findings, self.vocabulary, self.padding.shift
        if self.padding.ignored != vocabulary.pad:
            rules.check_unpadded(labels.ids, vocabulary, findings, labels=True)
        rules.check_has_targets(labels.ids, findings)
        read_decoder_inputs(draft, labels, vocabulary)
        if shift and shift.start not in (None, vocabulary.pad, *vocabulary.opening):
            detail = f"it starts with the decoder's start token, {shift.start}"
            shifted = starts_twice(labels, shift.start) & (labels.lengths > 1)
            labels.ids.flag(
                findings, "labels-already-shifted", shifted, detail, "remove that token"
            )
        apply_mask(draft, _MASK, labels, strip_leading=False)
        if labels.ids.has_at(-1, IGNORE):
            labels.strip_padding(labels.ids.flat != IGNORE, leading=False)
        fix = rules.BY_POSITION if draft.is_finished and vocabulary.pad_is_token else ""
        rules.check_wrapped(labels.ids, replace(vocabulary, opening=()), findings, fix)


def read_decoder_inputs(draft: Draft, labels: Tokens, vocabulary: Vocabulary) -> None:
    """Add the decoder inputs that the rows came with, if any, to their labels."""
    if _INPUTS in draft.keys:
        findings = draft.findings
        inputs = add_integers(draft, _INPUTS, labels)
        rules.check_range(inputs, vocabulary.size, findings)
        rules.check_decoder_inputs(inputs, labels.ids, findings)


def starts_twice(labels: Tokens, start: int | None) -> Array:
    """The rows in which the decoder would be given its start token a second time."""
    inputs = labels.columns.get(_INPUTS)
    second_input = labels.ids.at(0) if inputs is None else inputs.at(1)
    return np.asarray((second_input == start) & (labels.ids.at(0) == start))
