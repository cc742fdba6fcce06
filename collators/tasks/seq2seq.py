"""Text to text with an encoder and a decoder: translation, summaries and the like."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief, listing
from collators.engine.draft import Draft
from collators.engine.options import label_axis
from collators.padding.columns import read_ids
from collators.protocols import Config, Tokenizer, tokenizer_of
from collators.tasks.extras import add_aligned, apply_mask, pad_value
from collators.tasks.models import shift_of
from collators.tasks.text_base import TextCollator, TextOptions, model_and_config
from collators.text import rules
from collators.text.tokens import Tokens, special_run
from collators.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SOURCES = [
    (name,) for name in ("source", "src", "src_texts", "text", "document", "article", "input")
]
_TARGETS: Sequence[str] = (
    "target",
    "text_target",
    "tgt",
    "tgt_texts",
    "summary",
    "highlights",
    "output",
)
_DECODER_KEYS = ("decoder_input_ids", "decoder_attention_mask")


class Seq2SeqCollator(TextCollator):
    """Batches sources and targets, raw or tokenised. The two are padded apart.

    Given the model or its config, the batch has `decoder_input_ids`, shifted as that model does.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config, or the model.
        label_column: The column of target texts or ids, if it has no usual name.
        prefix: Goes before every raw source, as in `"summarize: "`.
        src_lang, tgt_lang: Language codes, for a multilingual tokenizer and for rows of the form
            `{"translation": {"en": ..., "ro": ...}}`.
        max_length_labels: The longest target. By default, `max_length`.
        pad_to_multiple_of_labels: By default, `pad_to_multiple_of`.
        label_pad_token_id: What the labels are padded with.
        options: Those of every text collator.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        label_column: str | None = None,
        prefix: str = "",
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        max_length_labels: int | None = None,
        pad_to_multiple_of_labels: int | None = None,
        label_pad_token_id: int = rules.IGNORE,
        **options: Unpack[TextOptions],
    ) -> None:
        self._languages = {"src_lang": src_lang, "tgt_lang": tgt_lang}
        super().__init__(tokenizer, config, **options)
        model, config = model_and_config(options.get("model"), config)
        check_count("label_pad_token_id", label_pad_token_id, least=-(2**63))
        self._label_column, self._prefix, self._ignored = label_column, prefix, label_pad_token_id
        self._targets = targets = Vocabulary.of(self._encoder, config, target=True)
        self._shift = shift_of(model, config)
        self._inputs = tuple(name for name in self._inputs if name not in _DECODER_KEYS)
        own = max_length_labels is not None or pad_to_multiple_of_labels is not None
        axis = label_axis(
            options,
            max_length_labels or options.get("max_length") or self._axis.limit,
            pad_to_multiple_of_labels or self._axis.multiple_of,
        )
        limit = min(filter(None, (axis.limit, targets.positions)), default=None)
        self._label_axis = replace(
            axis, max_length=limit, buckets=() if own else self._axis.buckets
        )

    def _tokenizer_settings(self) -> dict[str, Any]:
        tokenizer = tokenizer_of(self.tokenizer)
        if not hasattr(tokenizer, "src_lang"):
            return {}
        known = getattr(tokenizer, "lang_code_to_id", None) or tokenizer.get_vocab()
        for option, code in self._languages.items():
            if code is not None and code not in known:
                detail = f"{option} is {brief(code)}, which the tokenizer does not have"
                raise refusal(
                    "unknown-language", detail, fix='use one of its codes, such as "en_XX"'
                )
        return self._languages

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        prepared = self._is_prepared(draft)
        sources, targets = _SOURCES, _TARGETS
        if not prepared and "translation" in draft.keys:
            source, target = self._unfold_translations(draft)
            sources, targets = [(source,)], (target,)
        if "instruction" in draft.keys:  # Then "input" is only a part of the source.
            sources = [names for names in sources if names != ("input",)]
        if prepared:
            tokens = self._read_ids(draft)
        else:
            name, *_ = self._find_text(draft, sources)
            tokens = self._encode(draft, name, [self._prefix + t for t in self._texts(draft, name)])
        label = draft.labels(self._label_column)
        label = (
            label or draft.find("label_column", self._label_column, targets) or draft.first("label")
        )
        if label is not None and not draft.is_blank(label):
            self._read_target(draft, label)
        self._settle(draft, tokens)
        if label is None:
            self._keep_columns(draft, [key for key in _DECODER_KEYS if key in draft.keys])
            self._expect_labels(draft, ("labels", *targets))

    def _unfold_translations(self, draft: Draft) -> Sequence[str]:
        pairs = [pair if isinstance(pair, Mapping) else {} for pair in draft.values("translation")]
        present = dict.fromkeys(language for pair in pairs for language in pair)
        # mBART's "en_XX" is "en" in a dataset.
        codes = [c if c in present else str(c).split("_")[0] for c in self._languages.values()]
        if not all(code in present for code in codes):
            detail = f"it has {listing(present)}"
            fix = "name two of them, as src_lang= and tgt_lang="
            raise refusal("ambiguous-column", detail, field="translation", fix=fix)
        names = [f"translation.{code}" for code in codes]
        draft.rows = [
            {**row, **{name: pair.get(code) for name, code in zip(names, codes, strict=True)}}
            for row, pair in zip(draft.rows, pairs, strict=True)
        ]
        draft.keys.update(dict.fromkeys(names))
        return names

    def _read_target(self, draft: Draft, name: str) -> None:
        findings, vocabulary, values = draft.findings, self._targets, draft.values(name)
        raw = 2 * sum(isinstance(value, str) for value in values) > len(values)
        if raw:
            values = self._encoder(text_target=self._texts(draft, name))["input_ids"]
        labels = rules.with_usual_ignore(read_ids(name, values, findings), self._ignored)
        target = Tokens("labels", labels)
        rules.check_not_empty(labels, findings)
        rules.check_range(labels, vocabulary.size, findings, rules.IGNORE)
        if not raw:
            self._check_prepared(draft, target)
        for key in self._keep:
            if key.startswith("decoder_") and key not in _DECODER_KEYS:
                add_aligned(draft, key, target)
        rules.check_not_doubled(target.ids, vocabulary, findings)
        added = len(vocabulary.opening) + len(vocabulary.closing)
        rules.check_known(target.ids, vocabulary.unknown, added, findings)
        if target.ids.longest > (self._label_axis.limit or np.inf):
            kept = special_run(target.ids, vocabulary.special, len(vocabulary.closing), False)
            target.fit(self._label_axis, kept, findings, rules.LONG_LABELS)
        draft.state["target"], draft.target_lengths = target, target.ids.lengths

    def _check_prepared(self, draft: Draft, target: Tokens) -> None:
        findings, vocabulary, key = draft.findings, self._targets, "decoder_input_ids"
        if self._ignored != vocabulary.pad:
            rules.check_unpadded(target.ids, vocabulary, findings, labels=True)
        rules.check_has_targets(target.ids, findings)
        start = self._shift.start if self._shift else None
        if start not in (None, vocabulary.pad, *vocabulary.opening) and key not in draft.keys:
            shifted = (target.ids.at(0) == start) & (target.ids.lengths > 1)
            detail, fix = f"it starts with the decoder's start token, {start}", "remove that token"
            target.ids.flag(findings, "labels-already-shifted", shifted, detail, fix)
        if key in draft.keys:
            inputs = target.add(key, read_ids(key, draft.values(key), findings), findings)
            rules.check_range(inputs, vocabulary.size, findings)
            rules.check_decoder_inputs(inputs, target.ids, findings)
        apply_mask(draft, "decoder_attention_mask", target, strip_leading=False)
        if target.ids.has_at(-1, rules.IGNORE):
            target.strip_padding(target.ids.flat != rules.IGNORE, leading=False)
        rules.check_wrapped(target.ids, replace(vocabulary, opening=()), findings)

    def _kept_with_tokens(self) -> Sequence[str]:
        return [key for key in self._keep if not key.startswith("decoder_")]

    def _finish(self, draft: Draft) -> dict[str, Any]:
        batch = super()._finish(draft)
        if (target := draft.state.get("target")) is None:
            return batch
        layout = target.layout(self._label_axis, self._targets.positions)
        values = {key: pad_value(key) for key in target.columns}
        batch |= target.pad(layout, values | {"decoder_input_ids": self._targets.pad})
        if "decoder_attention_mask" in draft.keys and "decoder_attention_mask" not in batch:
            batch["decoder_attention_mask"] = layout.mask(np.int64)
        if self._shift and "decoder_input_ids" not in batch:
            # Label smoothing takes the labels away before the model could shift them.
            batch["decoder_input_ids"] = self._shift(batch["labels"])
        return rules.with_ignore(batch, self._ignored)
