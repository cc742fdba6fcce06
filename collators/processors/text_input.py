"""`TextInput`: find or make the token ids, then check and cut them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from collators.conventions import TASK_TABLES, UNLIMITED
from collators.diagnostics.errors import check_choice, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.engine.options import Options, WidthOptions, axis_from, check_known
from collators.engine.parts import Processor
from collators.padding.arrays import Array
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, too_long
from collators.probes.positions import Positions, positions_of
from collators.probes.subject import Subject
from collators.processors import left_padding
from collators.processors.aligned import add_aligned, apply_mask
from collators.processors.models import inputs_of
from collators.processors.setup import check_tokenizer
from collators.processors.text_columns import Usual, rows_by_layout
from collators.processors.text_concerns import (
    AUDIO_BESIDE_TEXT,
    AUDIO_FOR_THE_MODEL,
    BESIDE_FOUND_TEXT,
    BESIDE_IDS,
    beside_named,
)
from collators.processors.tokens import Padding, Tokens, interleave, special_run
from collators.processors.unserved import check_makes_no_sound
from collators.protocols import (
    Config,
    Tokenizer,
    base_model,
    hears_prompts,
    model_and_config,
    setting,
    tokenizer_of,
)
from collators.text import rules
from collators.text.abridging import abridge_column
from collators.text.encoding import Encoder, read_texts
from collators.text.readback import ControlTokens
from collators.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
TextColumns = str | Sequence[str] | None

_OUR_KEYS = ("input_ids", "attention_mask", "labels", "start_positions", "end_positions")
_ABOUT_TEXT = ("text", "length", "token_type_ids", "special_tokens_mask", "offset_mapping")
_PAST_POSITIONS = (
    'the model has no more positions: cut with truncation=True, or use on_error="skip"'
)


class TextOptions(Options, total=False):
    """What every text collator takes. See `TextInput`."""

    model: Any
    text_column: TextColumns


class TextInput(Processor):
    """Reads raw text or `input_ids`, with the columns that have a value for each token.

    Args:
        tokenizer: The model's tokenizer, or a processor that has one.
        config: The model's config. Without it, nothing that depends on the model is checked.
        model: The model, in place of its config. No reference to it is kept.
        task: The task's name, as for `AutoCollator`. With only a config, it tells the model's head.
        text_column: The column of raw text, or the two of a pair, if they have no usual names.
        tokenizer_settings: Attributes to set on a private copy of the tokenizer.
        widths: `padding`, `max_length`, `truncation`, `pad_to_multiple_of`, `buckets` and
            `padding_side`, in tokens.
    """

    #: For a task that cannot cut its text.
    too_long_fix = ""

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        model: Any = None,
        task: str | None = None,
        text_column: TextColumns = None,
        tokenizer_settings: Mapping[str, Any] | None = None,
        **widths: Unpack[WidthOptions],
    ) -> None:
        check_known(self, widths, WidthOptions)
        check_choice("task", task, (None, *TASK_TABLES))
        self.tokenizer = tokenizer = required_tokenizer(tokenizer)
        model, config = model_and_config(model, config)
        if task is not None:
            check_makes_no_sound(config if model is None else model)
        side = "left" if widths.get("truncation") == "left" else None
        self.encoder = Encoder(tokenizer, truncation_side=side, **tokenizer_settings or {})
        self.vocabulary = vocabulary = Vocabulary.of(self.encoder, config)
        self.positions = positions = positions_of(config, vocabulary.usual_length)
        self._is_side_given = "padding_side" in widths
        self.axis = _axis_for(tokenizer, vocabulary, positions, widths)
        self.columns = (text_column,) if isinstance(text_column, str) else tuple(text_column or ())
        self._config = config
        generation = getattr(base_model(model), "generation_config", None)
        self._stops = setting(generation, "eos_token_id")
        self.control_tokens = ControlTokens(tokenizer)
        self._is_deaf = task is not None and hears_prompts(config)
        self._about_audio = [AUDIO_FOR_THE_MODEL] if self._is_deaf else []
        if task is not None and not self.columns:
            self._about_audio.append(AUDIO_BESIDE_TEXT)
        takes = inputs_of(model, config) or (*tokenizer.model_input_names, "position_ids")
        #: What else the model takes, and prepared rows may bring.
        self.model_inputs = tuple(name for name in takes if name not in _OUR_KEYS)
        self.has_types = "token_type_ids" in set(takes) & set(tokenizer.model_input_names)
        self.table_sizes = {
            "token_type_ids": setting(config, "type_vocab_size"),
            "position_ids": positions.limit and positions.first + positions.limit,
        }
        self._first_position = positions.first if "position_ids" in takes else None
        self._left = left_padding.LeftPadding()
        if self.axis.side == "left":
            self._left = left_padding.for_training(
                Subject.of(model, config, task),
                vocabulary,
                self._first_position,
                has_cls=vocabulary.opening[:1] == (getattr(tokenizer, "cls_token_id", None),),
                as_choices=task == "multiple-choice",
            )
        self.padding = Padding(
            self.axis,
            positions.limit,
            {"input_ids": vocabulary.pad, "token_type_ids": tokenizer.pad_token_type_id},
            mask_key="attention_mask",
            first_position=self._left.first_position,
        )

    @property
    def longest_without_remark(self) -> int:
        """The longest row that is not cut, refused or warned about."""
        if self.axis.limit is not None:
            return self.axis.limit
        if self._config is None:
            return self.vocabulary.usual_length or UNLIMITED
        return UNLIMITED

    def check_setup(self, findings: Findings) -> None:
        check_tokenizer(self.encoder, self.vocabulary, self._config, findings, target=False)
        if self._is_deaf:
            findings.add("model-hears-audio", None, None, f"found {type(self._config).__name__}")

    def read(self, draft: Draft, usual: Usual = (("text",),)) -> Tokens:
        """The rows' tokens. Without `text_column`, raw text is looked for under `usual` names."""
        return self.settle(draft, self.tokenise(draft, usual))

    def ask_about_side(self, subject: Subject) -> None:
        """Pad on the left for a decoder that needs it, unless the user has chosen the right."""
        if self.axis.side == "left":
            return
        needed = left_padding.if_needed(subject, self.vocabulary, self._first_position)
        if needed and self._is_side_given:
            self._left = left_padding.LeftPadding(is_missed=True)
        elif needed:
            self.axis = replace(self.axis, side="left")
            first = needed.first_position
            self.padding = replace(self.padding, axis=self.axis, first_position=first)

    def for_prompts(self) -> TextInput:
        """A copy that pads and cuts on the left, since generation goes on from a row's end."""
        other = copy.copy(self)
        other.axis = replace(
            self.axis, side="left", truncate="left" if self.axis.truncate else False
        )
        other.padding = replace(self.padding, axis=other.axis, first_position=None)
        subject = Subject.of(None, self._config, "causal-lm")
        other._left = left_padding.for_generating(subject, self.vocabulary, self._first_position)
        return other

    # The steps of `read`, for a task that has something to do between them.

    def is_prepared(self, draft: Draft) -> bool:
        if "input_ids" not in draft.keys:
            return False
        if draft.is_finished:
            return True
        # Raw rows have None there once they are joined with prepared ones.
        first = draft.rows[0]
        is_raw = first.get("input_ids") is None and str in map(type, first.values())
        return not (draft.first(*self.columns) or (is_raw and draft.is_blank("input_ids")))

    def find(self, draft: Draft, usual: Usual) -> Sequence[str]:
        """The columns that the user named, or each row's only usual ones."""
        names = draft.unify("text_column", rows_by_layout(draft, self.columns, usual))
        for place, name in enumerate(names):
            draft.forms.roles[name] = f"text {place}"
        self._account_for(draft, names)
        return names

    def read_by_layout(
        self,
        draft: Draft,
        usual: Usual,
        read: Callable[[Draft, Sequence[str]], Tokens],
        rarer: Usual = (),
    ) -> Tokens:
        """For a task whose rows can take different forms in one batch, such as text and chat."""
        groups = rows_by_layout(draft, self.columns, usual, rarer)
        draft.forms.roles.update({name: "text 0" for names in groups for name in names})
        if len(groups) == 1:
            (names,) = groups
            self._account_for(draft, names)
            return read(draft, names)
        pieces = []
        for names, members in groups.items():
            with draft.split([draft.rows[index] for index in members], members) as inner:
                inner.forms.roles = draft.forms.roles
                self._account_for(inner, names)
                pieces.append((read(inner, names), members))
            draft.forms.adopt(inner.forms, members)
        return interleave(pieces)

    def tokenise(self, draft: Draft, usual: Usual) -> Tokens:
        """The ids of rows that are raw or prepared, not yet checked."""
        if self.is_prepared(draft):
            return self.read_ids(draft)
        names = self.find(draft, usual)
        return self.encode(draft, names[0], *(texts_in(draft, name) for name in names))[0]

    def _account_for(self, draft: Draft, names: Sequence[str]) -> None:
        draft.ledger.concerns += beside_named(names) if self.columns else BESIDE_FOUND_TEXT
        for name in names:
            self.control_tokens.check(name, [row.get(name) for row in draft.rows], draft.findings)

    def read_ids(self, draft: Draft) -> Tokens:
        return self.tokens(read_ids("input_ids", draft.values("input_ids"), draft.findings))

    def tokens(self, ids: Ragged) -> Tokens:
        return Tokens("input_ids", ids, self.padding)

    def encode(self, draft: Draft, name: str, *texts: Any, **options: Any) -> tuple[Tokens, Any]:
        """The tokens of one column of text or of a pair, and all that the tokenizer gave."""
        findings = draft.findings
        if len(texts) > 1 and self.axis.truncate and self.axis.limit:
            # Only the tokenizer knows where the two texts of a pair meet.
            options.update(truncation="longest_first", max_length=self.axis.limit)
        options["return_token_type_ids"] = self.has_types
        texts = tuple(self.abridge(draft, column) for column in texts)
        encoded = self.encoder.rows(name, findings, *texts, **options)
        tokens = self.tokens(read_ids(name, encoded["input_ids"], findings))
        if len(texts) == 1 and tokens.ids.shortest <= self.vocabulary.added:
            is_lost = (tokens.lengths <= self.vocabulary.added) & list(map(bool, texts[0]))
            tokens.ids.flag(findings, "empty-text", is_lost, "none of it has a token")
        if self.has_types:
            types = read_ids(name, encoded["token_type_ids"], findings)
            tokens.add("token_type_ids", types, findings)
        return tokens, encoded

    def abridge(self, draft: Draft, values: Sequence[Any]) -> list[Any]:
        """Texts or conversations without the middle of a huge text, which no row could hold."""
        return abridge_column(values, self.encoder, self.axis.limit, draft.findings)

    def abridge_row(self, draft: Draft, index: int, value: T) -> T:
        seen = Findings()
        (abridged,) = abridge_column([value], self.encoder, self.axis.limit, seen)
        if seen.abridged:
            draft.findings.abridged.add(index)
        return cast(T, abridged)

    def stop_tokens(self) -> list[str]:
        """The tokens that may end generation, as far as the tokenizer and the model tell."""
        ids: list[int] = []
        of_config = setting(self._config, "eos_token_id")
        for each in (self.tokenizer.eos_token_id, of_config, self._stops):
            if isinstance(each, (list, tuple)):
                ids += each
            elif each is not None:
                ids.append(each)
        return list(filter(None, self.tokenizer.convert_ids_to_tokens(list(dict.fromkeys(ids)))))

    def settle(
        self,
        draft: Draft,
        tokens: Tokens,
        *,
        wrapped: bool = True,
        strip_leading: bool = True,
        keeps_end: bool = True,
    ) -> Tokens:
        """Add the other columns to the ids, run the rules on them, and cut them if asked.

        Args:
            wrapped: Whether healthy rows have the tokens that the tokenizer puts around a text.
            strip_leading: Whether padding that the rows came with may be taken from their start.
            keeps_end: As for `fit`.
        """
        findings, vocabulary = draft.findings, self.vocabulary
        draft.overlook(_ABOUT_TEXT)
        draft.ledger.concerns[:0] = self._about_audio
        rules.check_not_empty(tokens.ids, findings)
        rules.check_range(tokens.ids, vocabulary.size, findings)
        is_prepared = tokens.name == "input_ids"
        if is_prepared:
            draft.ledger.concerns += BESIDE_IDS
            self._add_model_inputs(draft, tokens)
        for key in draft.keep:
            if key in _OUR_KEYS or add_aligned(draft, key, tokens):
                draft.claim(key)
        if is_prepared:
            self._check_prepared(draft, tokens, wrapped, strip_leading)
        rules.check_not_doubled(tokens.ids, vocabulary, findings)
        rules.check_known(tokens.ids, vocabulary, findings)
        self.fit(draft, tokens, keeps_end)
        self._left.check(tokens.name, findings)
        return tokens

    def fit(self, draft: Draft, tokens: Tokens, keeps_end: bool = True) -> None:
        """Cut or report long rows. An end token that would be learnt must not follow a cut."""
        limit = self.longest_without_remark
        if tokens.ids.longest <= limit:
            return
        if self.axis.limit is not None:
            spares = keeps_end or self.axis.truncate == "left"
            kept = self._special_at_cut(tokens) if spares else 0
            fix = _PAST_POSITIONS if limit == self.positions.limit else ""
            tokens.fit(kept, draft.findings, self.too_long_fix or fix)
        else:
            lengths = tokens.lengths
            tokens.ids.flag(
                draft.findings,
                "over-tokenizer-limit",
                lengths > limit,
                lambda row: too_long(lengths[row], limit),
            )

    def _add_model_inputs(self, draft: Draft, tokens: Tokens) -> None:
        for key in draft.keys:
            is_ours = key in self.model_inputs and not draft.has_read(key)
            if is_ours and not add_aligned(draft, key, tokens):
                draft.offer(key)

    def _check_prepared(
        self, draft: Draft, tokens: Tokens, wrapped: bool, strip_leading: bool
    ) -> None:
        findings = draft.findings
        # Token types and positions index embedding tables too.
        for key, size in self.table_sizes.items():
            if size and (column := tokens.columns.get(key)):
                fix = "remove the column, or make it with the model's own tokenizer"
                rules.check_range(column, size, findings, fix=fix)
        apply_mask(draft, "attention_mask", tokens, strip_leading)
        if "attention_mask" not in tokens.columns:
            rules.check_unpadded(tokens.ids, self.vocabulary, findings)
            if wrapped:
                rules.check_wrapped(tokens.ids, self.vocabulary, findings)

    def _special_at_cut(self, tokens: Tokens) -> Array:
        """How many special tokens each row has at the end that is cut."""
        vocabulary, at_start = self.vocabulary, self.axis.truncate == "left"
        most = max(len(vocabulary.opening if at_start else vocabulary.closing), 1)
        special = tuple(id_ for id_ in vocabulary.special if id_ != vocabulary.unknown)
        return special_run(tokens.ids, special, most, at_start)


def model_in(config: Config | None, options: TextOptions) -> Any:
    """What a task was given in the model's place, or else as `model=`."""
    return options.get("model") if config is None else config


def required_tokenizer(processor: Any) -> Tokenizer:
    tokenizer: Tokenizer | None = tokenizer_of(processor)
    if tokenizer is None:
        raise refusal("bad-option", f"{type(processor).__name__} is no tokenizer, and has none")
    return tokenizer


def texts_in(draft: Draft, name: str) -> list[str]:
    """A column of text, in which an empty one draws a warning."""
    texts = read_texts(name, draft.values(name), draft.findings)
    for row, text in enumerate(texts):
        if not text or text.isspace():
            draft.findings.add("empty-text", name, row, f"found {brief(text)}")
    return texts


def _axis_for(
    tokenizer: Tokenizer, vocabulary: Vocabulary, model: Positions, widths: WidthOptions
) -> Axis:
    """The user's widths, completed from the tokenizer and kept within the model's positions."""
    positions = model.limit
    widths.setdefault("padding_side", tokenizer.padding_side)
    if widths.get("truncation") is True and tokenizer.truncation_side == "left":
        widths["truncation"] = "left"
    needs_limit = widths.get("truncation") or widths.get("padding") == "max_length"
    if needs_limit and widths.get("max_length") is None:
        widths["max_length"] = positions or model.stated or vocabulary.usual_length
    axis = axis_from(widths)
    if positions is None:
        return axis
    if (axis.length or 0) > positions:
        detail = f"max_length is {axis.length:,}, and the model has {positions:,} positions"
        raise refusal("bad-option", detail)
    return replace(axis, max_length=min(axis.limit or positions, positions))
