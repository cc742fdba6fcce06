"""Next-token prediction: plain text, prompts with completions, and chat."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from collators.conventions import IGNORE, UNLIMITED
from collators.diagnostics.errors import refusal
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.plans import Plan
from collators.probes.subject import Subject
from collators.processors import next_tokens
from collators.processors.padding_free import Seams, flatten, read_boundaries, verify
from collators.processors.prompts import read_prompts
from collators.processors.text_concerns import BESIDE_PROMPTS
from collators.processors.text_input import TextInput, TextOptions, model_in
from collators.processors.token_plan import TokenPlan
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer, model_and_config, setting
from collators.tasks.bare_rows import TakesBareRows
from collators.tasks.generating import Generative
from collators.tasks.heads import Head
from collators.text.messages import holds_messages

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_PASS_RAW_CHATS = (
    'its "input_ids" teach the user\'s turns too: drop them, or give SFTTrainer '
    'dataset_kwargs={"skip_prepare_dataset": True}'
)


class CausalLMParts(NamedTuple):
    text: Tokens


class CausalLMCollator(TakesBareRows[CausalLMParts], Generative[CausalLMParts]):
    """Batches text, prompts with completions, chat messages or token ids for a causal model.

    In plain text, every token is learnt. Of a prompt and its completion, only the completion is,
    and of a chat only the assistant's turns. Rows of ids may bring their own `labels`. The
    tokenizer needs no pad token, and a real end token is never mistaken for padding.

    Most models shift the labels themselves. For one that does not, such as `BartForCausalLM`, the
    collator shifts them.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        add_eos: Close raw text and completions with the end token.
        padding_free: Join the rows into one, with `position_ids` that keep them apart.
        return_flash_attn_kwargs: With `padding_free`, add FlashAttention's sequence boundaries.
        return_seq_idx: With `padding_free`, add the number of the row that each token came from.
        return_position_ids, position_ids_start: With `padding_free`, whether the batch has
            positions, and the first of each row. By default, that is the model's own first.
        separator_id: With `padding_free`, the label of each row's first token.
        mlm: Must be False. It is there for code written for `DataCollatorForLanguageModeling`.
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        add_eos: bool = True,
        padding_free: bool = False,
        return_flash_attn_kwargs: bool = False,
        return_seq_idx: bool = False,
        return_position_ids: bool = True,
        position_ids_start: int = 0,
        separator_id: int = IGNORE,
        mlm: bool = False,
        **options: Unpack[TextOptions],
    ) -> None:
        if mlm:
            raise refusal("bad-option", "mlm is True", fix="use MaskedLMCollator")
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        self._text = TextInput(tokenizer, config, task="causal-lm", **for_text)
        self._head = Head(model_in(config, options), "causal-lm")
        model, config = model_and_config(options.get("model"), config)
        axis = self._text.axis
        self._seams = Seams(
            return_flash_attn_kwargs,
            return_seq_idx,
            return_position_ids,
            position_ids_start,
            separator_id,
        )
        if self._seams != Seams() and not padding_free:
            raise refusal("bad-option", "sequence boundaries are given only with padding_free=True")
        self._seams.check(self._text.vocabulary.size)
        if padding_free and (axis.length or axis.buckets):
            raise refusal("bad-option", "padding_free has no fixed widths; use pad_to_multiple_of")
        self._add_eos = bool(add_eos)
        self._padding_free = padding_free
        subject = Subject.of(model, config, "causal-lm")
        next_tokens.ask_about_shift(self._text, subject)
        if not padding_free:
            self._text.ask_about_side(subject)
        self._seams = replace(self._seams, model_caches=bool(setting(config, "use_cache", True)))
        if not position_ids_start and "position_ids_start" not in self._typed:
            self._seams = replace(self._seams, position_ids_start=self._text.positions.first)
        self._doubt = verify(self._seams, subject, self._text) if padding_free else None

    def for_generation(self) -> Self:
        other = super().for_generation()
        other._text = self._text.for_prompts()
        return other

    def read(self, draft: Draft) -> CausalLMParts:
        draft.ledger.concerns += BESIDE_PROMPTS
        if self.with_answers:
            return CausalLMParts(read_prompts(draft, self._text))
        vocabulary = self._text.vocabulary
        if self._text.is_prepared(draft):
            text = self._text.read_ids(draft)
            read_boundaries(draft, text, self._padding_free)
            next_tokens.add_labels(draft, text, vocabulary)
            if "messages" in draft.keys:
                _check_prompts_are_masked(draft, text)
            if self._typed.get("add_eos") and draft.checks_preparation:
                self._check_ended(draft, text)
        else:
            end = vocabulary.end if self._add_eos else None
            text = next_tokens.read_raw(draft, self._text, end)
        # A corpus is often cut into blocks without regard to documents, so rows are not wrapped.
        self._text.settle(draft, text, wrapped=False, keeps_end=False)
        next_tokens.check_targets(draft, text, vocabulary)
        self._head.check(draft, text.name)
        if self._doubt:
            draft.findings.add("unverified", None, None, self._doubt)
        if self._padding_free and (mask := text.columns.get("attention_mask")):
            detail = "it hides inner tokens; padding_free has no mask"
            mask.flag(draft.findings, "bad-mask", mask.count(mask.flat == 0), detail)
        return CausalLMParts(text)

    def finish(self, parts: CausalLMParts, draft: Draft) -> dict[str, Any]:
        text = parts.text
        if self.with_answers:
            return text.pad()
        if not self._padding_free:
            return next_tokens.pad_with_labels(text)
        text.columns["labels"] = next_tokens.final_labels(text)
        return flatten(text, self._seams)

    def _plan(self, draft: Draft) -> Plan | None:
        is_usual = self._text.padding.model_shifts and not (self.with_answers or self._padding_free)
        if not is_usual or "messages" in draft.keys:
            return None
        plan = TokenPlan.of(self._text, draft, labels=["labels"], wrapped=False)
        return None if plan is None else plan.for_next_tokens

    def _check_ended(self, draft: Draft, text: Tokens) -> None:
        """`add_eos` was asked for, and acts only on raw text."""
        end = self._text.vocabulary.end
        is_whole = text.lengths < (self._text.axis.limit or UNLIMITED)
        if end is not None and is_whole.any() and end not in text.ids.flat:
            detail = "add_eos closes raw text, and these rows hold ids with no end token"
            draft.findings.add("option-unused", None, None, detail)

    def _settings(self) -> dict[str, Any]:
        return {"add_eos": self._add_eos}


def _check_prompts_are_masked(draft: Draft, text: Tokens) -> None:
    """Someone else has tokenised these chats, as trl's SFTTrainer does unless it is told not to."""
    labels = text.columns.get("labels", text.ids)
    for index in labels.sound(draft.findings, labels.count(labels.flat == IGNORE) == 0):
        if holds_messages(draft.rows[index].get("messages")):
            draft.report_unused(index, "messages", _PASS_RAW_CHATS)
