"""The input half of every text task: find or make the token ids, check, cut and pad them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, listing
from collators.engine.collator import Collator
from collators.engine.draft import Draft
from collators.engine.options import Options
from collators.padding.arrays import Array
from collators.padding.columns import read_ids
from collators.padding.fill import Layout, stack
from collators.padding.widths import too_long
from collators.protocols import Config, Tokenizer, config_of, setting, tokenizer_of
from collators.tasks.extras import add_aligned, apply_mask, pad_value
from collators.tasks.models import inputs_of
from collators.text import rules
from collators.text.encoding import Encoder, read_texts
from collators.text.tokens import Tokens, special_run
from collators.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from typing_extensions import Unpack

TextColumns = str | Sequence[str] | None
_OUR_KEYS = ("input_ids", "attention_mask", "labels", "start_positions", "end_positions")
_PAST_POSITIONS = (
    'the model has no more positions: cut with truncation=True, or use on_error="skip"'
)


class TextOptions(Options, total=False):
    """See `TextCollator`."""

    model: Any
    text_column: TextColumns


class TextCollator(Collator):
    """What the text collators share. A row holds raw text or `input_ids`.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config. Without it, nothing that depends on the model is checked.
        model: The model, in place of its config. The collator keeps no reference to it.
        text_column: The column of raw text, or the two of a pair, if they have no usual names.
    """

    #: Whether healthy rows have the special tokens that the tokenizer puts around a text.
    _wrapped = True

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        model: Any = None,
        text_column: TextColumns = None,
        **options: Unpack[Options],
    ) -> None:
        self.tokenizer = tokenizer
        if (tokenizer := tokenizer_of(tokenizer)) is None:
            raise refusal("bad-option", f"{brief(self.tokenizer)} is no tokenizer")
        model, config = model_and_config(model, config)
        side = "left" if options.get("truncation") == "left" else None
        self._encoder = Encoder(tokenizer, truncation_side=side, **self._tokenizer_settings())
        self._vocabulary = vocabulary = Vocabulary.of(self._encoder, config)
        options.setdefault("padding_side", tokenizer.padding_side)
        if options.get("truncation") is True and tokenizer.truncation_side == "left":
            options["truncation"] = "left"
        if options.get("max_length") is None and (
            options.get("truncation") or options.get("padding") == "max_length"
        ):
            options["max_length"] = vocabulary.positions or vocabulary.usual_length
        super().__init__(**options)
        self._fit_to_model()
        self._text_columns = (
            (text_column,) if isinstance(text_column, str) else tuple(text_column or ())
        )
        self._knows_model = config is not None
        takes = inputs_of(model, config) or (*tokenizer.model_input_names, "position_ids")
        self._inputs = tuple(name for name in takes if name not in _OUR_KEYS)
        self._type_ids = "token_type_ids" in set(takes) & set(tokenizer.model_input_names)
        self._table_sizes = {
            "token_type_ids": setting(config, "type_vocab_size"),
            "position_ids": setting(config, "max_position_embeddings"),
        }
        self._pad_values = {
            "input_ids": vocabulary.pad,
            "token_type_ids": tokenizer.pad_token_type_id,
        }
        self._needs_position_zero = vocabulary.opening[:1] == (tokenizer.cls_token_id,) or bool(
            setting(config, "is_encoder_decoder") and vocabulary.positions
        )

    def _tokenizer_settings(self) -> dict[str, Any]:
        """Attributes to set on a private copy of the tokenizer."""
        return {}

    def _fit_to_model(self) -> None:
        positions, axis = self._vocabulary.positions, self._axis
        if positions is None:
            return
        if (axis.length or 0) > positions:
            detail = f"max_length is {axis.length:,}, and the model has {positions:,} positions"
            raise refusal("bad-option", detail)
        self._axis = replace(axis, max_length=min(axis.limit or positions, positions))

    def _is_prepared(self, draft: Draft) -> bool:
        return "input_ids" in draft.keys and not draft.first(*self._text_columns)

    def _find_text(self, draft: Draft, usual: Iterable[Sequence[str]]) -> Sequence[str]:
        """The columns that the user named, or the only usual ones that the rows have."""
        usual = [self._text_columns] if self._text_columns else list(usual)
        found = [names for names in usual if all(name in draft.keys for name in names)]
        # "sentence" alone is no candidate beside the pair "question" and "sentence".
        found = [one for one in found if not any(set(one) < set(other) for other in found)]
        if not found:
            looked = ["input_ids", *(" and ".join(names) for names in usual)]
            raise draft.missing(next(iter(self._text_columns), "input_ids"), looked)
        if len(found) > 1:
            choices = [names[0] if len(names) == 1 else tuple(names) for names in found]
            fix = f"choose, as in text_column={choices[0]!r}; join columns that belong together"
            raise refusal("ambiguous-column", f"the rows have {listing(choices)}", fix=fix)
        return found[0]

    def _read_input(self, draft: Draft, usual: Iterable[Sequence[str]]) -> Tokens:
        if self._is_prepared(draft):
            return self._read_ids(draft)
        names = self._find_text(draft, usual)
        return self._encode(draft, names[0], *(self._texts(draft, name) for name in names))

    def _read_ids(self, draft: Draft) -> Tokens:
        return Tokens("input_ids", read_ids("input_ids", draft.values("input_ids"), draft.findings))

    def _texts(self, draft: Draft, name: str) -> list[str]:
        texts = read_texts(name, draft.values(name), draft.findings)
        for row, text in enumerate(texts):
            if not text or text.isspace():
                draft.findings.add("empty-text", name, row, f"found {brief(text)}")
        return texts

    def _encode(self, draft: Draft, name: str, *texts: Any, **options: Any) -> Tokens:
        if len(texts) > 1 and self._axis.truncate and self._axis.limit:
            # Only the tokenizer knows where the two texts of a pair meet.
            options.update(truncation="longest_first", max_length=self._axis.limit)
        encoded = self._encoder(*texts, return_token_type_ids=self._type_ids, **options)
        tokens = Tokens("input_ids", read_ids(name, encoded["input_ids"], draft.findings))
        if self._type_ids:
            types = read_ids(name, encoded["token_type_ids"], draft.findings)
            tokens.add("token_type_ids", types, draft.findings)
        draft.state["encoded"] = encoded
        return tokens

    def _settle(self, draft: Draft, tokens: Tokens, strip_leading: bool = True) -> None:
        """Add the other columns to the ids, run the rules on them, and cut them if asked."""
        findings, vocabulary = draft.findings, self._vocabulary
        prepared = tokens.ids.name == "input_ids"
        rules.check_not_empty(tokens.ids, findings)
        rules.check_range(tokens.ids, vocabulary.size, findings)
        taken = [key for key in draft.keys if key in self._inputs] if prepared else []
        others = [
            key
            for key in dict.fromkeys([*taken, *self._kept_with_tokens()])
            if key not in _OUR_KEYS
        ]
        self._keep_columns(draft, [key for key in others if not add_aligned(draft, key, tokens)])
        if prepared:
            self._check_tables(tokens, draft)
            apply_mask(draft, "attention_mask", tokens, strip_leading)
            if "attention_mask" not in tokens.columns:
                rules.check_unpadded(tokens.ids, vocabulary, findings)
                if self._wrapped:
                    rules.check_wrapped(tokens.ids, vocabulary, findings)
        rules.check_not_doubled(tokens.ids, vocabulary, findings)
        added = len(vocabulary.opening) + len(vocabulary.closing)
        rules.check_known(tokens.ids, vocabulary.unknown, added, findings)
        self._check_length(draft, tokens)
        if self._axis.side == "left" and self._needs_position_zero:
            findings.add("left-padding-encoder", tokens.ids.name, None, 'padding_side is "left"')
        draft.state["input"], draft.lengths = tokens, tokens.ids.lengths

    def _check_tables(self, tokens: Tokens, draft: Draft) -> None:
        """Token types and positions index embedding tables too."""
        for key, size in self._table_sizes.items():
            if size and (column := tokens.columns.get(key)):
                fix = "remove the column, or make it with the model's own tokenizer"
                rules.check_range(column, size, draft.findings, fix=fix)

    def _widths(self, draft: Draft) -> Array:
        widths = super()._widths(draft)
        for tokens in filter(None, map(draft.state.get, ("input", "target"))):
            if len(tokens.ids) == len(widths):
                given = tokens.ids.lengths if tokens.came_padded is None else tokens.came_padded
                widths = np.maximum(widths, np.minimum(given, self._axis.limit or given))
        return widths

    def _kept_with_tokens(self) -> Sequence[str]:
        return self._keep

    def _check_length(self, draft: Draft, tokens: Tokens) -> None:
        limit, usual = self._axis.limit, self._vocabulary.usual_length
        longest = tokens.ids.longest
        if limit is not None and longest > limit:
            fix = _PAST_POSITIONS if limit == self._vocabulary.positions else ""
            tokens.fit(self._axis, self._kept_when_cut(tokens), draft.findings, fix)
        elif limit is None and not self._knows_model and usual and longest > usual:
            lengths = tokens.ids.lengths
            tokens.ids.flag(
                draft.findings,
                "over-tokenizer-limit",
                lengths > usual,
                lambda row: too_long(lengths[row], usual),
            )

    def _kept_when_cut(self, tokens: Tokens) -> Array:
        """How many special tokens stay in place at the end of each row that is cut."""
        vocabulary, at_start = self._vocabulary, self._axis.truncate == "left"
        most = max(len(vocabulary.opening if at_start else vocabulary.closing), 1)
        special = tuple(id_ for id_ in vocabulary.special if id_ != vocabulary.unknown)
        return special_run(tokens.ids, special, most, at_start)

    def _expect_labels(self, draft: Draft, usual: Iterable[str]) -> None:
        harmless = ("text", "length", "token_type_ids", "special_tokens_mask", "offset_mapping")
        draft.expect_labels(usual, harmless)

    def _finish(self, draft: Draft) -> dict[str, Any]:
        tokens = draft.state["input"]
        batch = self._pad(tokens, tokens.layout(self._axis, self._vocabulary.positions))
        return batch | {key: stack(column) for key, column in draft.columns.items()}

    def _pad(self, tokens: Tokens, layout: Layout) -> dict[str, Any]:
        values = {key: self._pad_values.get(key, pad_value(key)) for key in tokens.columns}
        batch = tokens.pad(layout, values)
        if "attention_mask" not in batch:
            batch["attention_mask"] = layout.mask(np.int64)
        counts_positions = "position_ids" in self._inputs and not self._needs_position_zero
        if layout.left and counts_positions and "position_ids" not in batch:
            batch["position_ids"] = layout.pad(tokens.ids.with_flat(tokens.ids.positions()))
        return batch

    def _prepared(self, draft: Draft) -> list[dict[str, Any]]:
        for side in ("input", "target"):
            if side in draft.state:
                draft.columns.update(draft.state[side].columns)
        return super()._prepared(draft)


def model_and_config(model: Any, config: Any) -> tuple[Any, Any]:
    """Either argument may hold the model: stock collators take it second."""
    if model is None and hasattr(config, "forward"):
        model = config
    return model, config_of(model if config is None else config)
