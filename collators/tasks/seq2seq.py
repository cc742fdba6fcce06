"""Text to text with an encoder and a decoder: translation, summaries and the like."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, listing
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.padding.arrays import Array
from collators.padding.columns import majority, read_ids
from collators.probes.subject import Subject
from collators.processors import next_tokens
from collators.processors.label_widths import label_widths
from collators.processors.models import is_decoder_only
from collators.processors.text_input import TextInput, TextOptions, model_in, texts_in
from collators.processors.text_target import DECODER_KEYS, USUAL, TextTarget
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer, tokenizer_of
from collators.tasks.generating import Generative
from collators.text.languages import LanguageCodes, matching
from collators.text.readback import letters_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SOURCES = ("source", "src", "src_texts", "text", "document", "article", "input")


class Seq2SeqParts(NamedTuple):
    text: Tokens
    labels: Tokens | None


class Seq2SeqCollator(Generative[Seq2SeqParts]):
    """Batches sources and targets, as text or as ids. Each of the two gets its own width.

    Given the model or its config, it adds `decoder_input_ids`, made from the labels as that model
    makes them.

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
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`.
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
        label_pad_token_id: int = IGNORE,
        **options: Unpack[TextOptions],
    ) -> None:
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        self._prefix = prefix or ""
        self._languages = {"src_lang": src_lang, "tgt_lang": tgt_lang}
        languages = _language_settings(tokenizer_of(tokenizer), self._languages)
        self._text = TextInput(
            tokenizer, config, task="seq2seq", tokenizer_settings=languages, **for_text
        )
        self._languages_only_select = bool(src_lang or tgt_lang) and not languages
        self._codes = languages
        self._has_no_encoder = is_decoder_only(self.model_config)
        if self._has_no_encoder:
            subject = Subject.of(options.get("model"), config, "causal-lm")
            next_tokens.ask_about_shift(self._text, subject)
        axis = self._text.axis
        has_own_widths = max_length_labels is not None or pad_to_multiple_of_labels is not None
        self._target = TextTarget(
            tokenizer,
            config,
            model=options.get("model"),
            label_column=label_column,
            label_pad_token_id=label_pad_token_id,
            buckets=() if has_own_widths else axis.buckets,
            tokenizer_settings=languages,
            **label_widths(
                options,
                max_length_labels or options.get("max_length") or axis.limit,
                pad_to_multiple_of_labels or axis.multiple_of,
            ),
        )

    def read(self, draft: Draft) -> Seq2SeqParts:
        sources: Sequence[str] = _SOURCES
        targets: Sequence[str] = USUAL
        if self._text.is_prepared(draft):
            text = self._text.read_ids(draft)
            if self._are_for_one_decoder(draft, text):
                return Seq2SeqParts(self._with_own_labels(draft, text), None)
            if self._prefix and draft.checks_preparation:
                self._check_prefix(draft, text)
        else:
            if self._has_no_encoder:
                detail = "the model has no encoder, so a source and a target are one sequence to it"
                fix = 'use CausalLMCollator, with text_column=("source", "target")'
                raise refusal("bad-option", detail, fix=fix)
            if draft.is_filled("translation") or list(draft.keys) == ["translation"]:
                source, target = self._unfold_translations(draft)
                sources, targets = [source], [target]
            elif self._languages_only_select:
                detail = 'the tokenizer has no language codes, and the rows no "translation"'
                fix = "leave out src_lang and tgt_lang; T5 takes its languages in prefix="
                draft.findings.add("option-unused", None, None, detail, fix)
            text = self._encode_source(draft, sources)
        draft.set_aside(DECODER_KEYS)
        if self.with_answers:
            draft.set_aside(
                [*targets, "labels", "label", self._typed.get("label_column", "labels")]
            )
        labels = None if self.with_answers else self._target.read(draft, targets)
        if labels and text.name != "input_ids":
            self._check_target_code(draft, labels)
        return Seq2SeqParts(self._text.settle(draft, text), labels)

    def finish(self, parts: Seq2SeqParts, draft: Draft) -> dict[str, Any]:
        if "labels" in parts.text.columns:
            return next_tokens.pad_with_labels(parts.text)
        return super().finish(parts, draft)

    def widths_in(self, draft: Draft) -> Array:
        """A budget counts the longer of source and target."""
        widths = super().widths_in(draft)
        if draft.parts is None or draft.parts.labels is None:
            return widths
        targets = draft.parts.labels.widths
        return np.asarray(np.maximum(widths, np.minimum(targets, self._text.axis.limit or targets)))

    def _settings(self) -> dict[str, Any]:
        tokenizer = self._text.tokenizer
        return {"prefix": self._prefix or self._typed.get("prefix")} | {
            name: code or getattr(tokenizer, name, None) for name, code in self._languages.items()
        }

    def _check_target_code(self, draft: Draft, labels: Tokens) -> None:
        if self._codes and not (self._codes["tgt_lang"] or self._text.tokenizer.tgt_lang):
            detail = "no tgt_lang is given, so they have the source's language code"
            fix = "pass tgt_lang=, even if it is the source's language"
            draft.findings.add("setup-mismatch", labels.name, None, detail, fix)

    def _are_for_one_decoder(self, draft: Draft, text: Tokens) -> bool:
        """Many recipes batch a causal model's rows with the stock seq2seq collator."""
        if self.with_answers or not draft.has_values("labels"):
            return False
        if self.model_config is not None:
            return self._has_no_encoder
        # On the right, both readings pad alike. A tokenizer that closes no text is a decoder's.
        if self._text.axis.side == "right" and self._text.vocabulary.closing:
            return False
        labels = read_ids("labels", draft.values("labels"), Findings())
        are_own = list(map(_follow_ids, labels.rows, text.rows))
        if draft.is_inspected:
            kinds = ["the row's own ids" if each else "another text's ids" for each in are_own]
            draft.forms.note_each("labels", "alignment", kinds)
        return majority(are_own)

    def _with_own_labels(self, draft: Draft, text: Tokens) -> Tokens:
        text.padding = replace(text.padding, ignored=self._target.padding.ignored)
        next_tokens.add_labels(draft, text, self._text.vocabulary)
        self._text.settle(draft, text, wrapped=False, keeps_end=False)
        next_tokens.check_targets(draft, text, self._text.vocabulary)
        return text

    def _check_prefix(self, draft: Draft, text: Tokens) -> None:
        if draft.findings.has_errors or self._text.axis.truncate == "left":
            return
        tokenizer, wanted = self._text.tokenizer, letters_of(self._prefix)
        for row, ids in enumerate(text.rows):
            opening = ids[(ids >= 0) & (ids < len(tokenizer))][: len(self._prefix) + 4].tolist()
            found = letters_of(tokenizer.decode(opening, skip_special_tokens=True))
            if not (found.startswith(wanted) or wanted.startswith(found)):
                detail = f"prefix goes before raw text, and these ids lack {brief(self._prefix)}"
                draft.findings.add("option-unused", "input_ids", row, detail)

    def _encode_source(self, draft: Draft, usual: Sequence[str]) -> Tokens:
        if draft.is_filled("instruction"):  # Then "input" is only a part of the source.
            usual = [name for name in usual if name != "input"]
        name = self._text.find(draft, [(name,) for name in usual])[0]
        texts = [self._prefix + text for text in texts_in(draft, name)]
        tokens, axis = self._text.encode(draft, name, texts)[0], self._text.axis
        if self._prefix and axis.truncate == "left" and axis.limit:
            detail, fix = 'truncation="left" cuts the prefix off', "cut with truncation=True"
            tokens.ids.flag(
                draft.findings, "option-unused", tokens.lengths > axis.limit, detail, fix
            )
        return tokens

    def _unfold_translations(self, draft: Draft) -> Sequence[str]:
        pairs = [pair if isinstance(pair, Mapping) else {} for pair in draft.values("translation")]
        present = dict.fromkeys(language for pair in pairs for language in pair)
        # mBART's "en_XX" and NLLB's "eng_Latn" are "en" in a dataset.
        found = [matching(language, present) for language in self._languages.values()]
        codes = [each[0] for each in found if len(each) == 1]
        is_one_key_for_two = len(set(codes)) < len(set(self._languages.values()))
        if len(codes) < 2 or is_one_key_for_two:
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


def _follow_ids(labels: Array, ids: Array) -> bool:
    return len(labels) == len(ids) and 2 * ((labels == ids) | (labels < 0)).sum() > len(ids)


def _language_settings(tokenizer: Any, languages: Mapping[str, str | None]) -> Mapping[str, Any]:
    """The tokenizer's codes for the languages, if it has use for them."""
    if not hasattr(tokenizer, "src_lang") or not (codes := LanguageCodes(tokenizer)).ids:
        return {}
    settings: dict[str, str | None] = dict.fromkeys(languages)
    for option, language in languages.items():
        own = getattr(tokenizer, option, None)
        if language is not None:
            settings[option] = codes.code_for(language, option)
        elif own is not None and (code := codes.code_for(own, f"tokenizer.{option}")) != own:
            settings[option] = code
    return settings
