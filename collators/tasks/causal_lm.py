"""Next-token prediction: plain text, prompts with completions, and chat."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.engine.draft import Draft
from collators.padding.arrays import Array, as_list
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.protocols import Config, Tokenizer, setting, tokenizer_of
from collators.tasks.extras import as_named_rows
from collators.tasks.models import separates_packed_rows
from collators.tasks.padding_free import flatten, read_boundaries
from collators.tasks.text_base import TextCollator, TextOptions, model_and_config
from collators.text import conversations, rules
from collators.text.tokens import Tokens

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TEXTS = (("text",), ("content",), ("messages",), ("conversation",), ("prompt", "completion"))
_LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")
_MASK_THE_PROMPT = "make labels as long as input_ids, with -100 over the prompt"


class CausalLMCollator(TextCollator):
    """Batches text, prompts with completions, chat messages or token ids for a causal model.

    Labels are the ids unless the rows bring their own. The loss falls only on completions and on
    the assistant's turns. No pad token is needed, and a real end token is always a target.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        add_eos: Close raw text and completions with the end token.
        padding_free: Join the rows into one, with `position_ids` that keep them apart.
        return_flash_attn_kwargs: With `padding_free`, add FlashAttention's sequence boundaries.
        return_seq_idx: With `padding_free`, add the number of the row that each token came from.
        mlm: Only False, as `DataCollatorForLanguageModeling` is given for this task.
        options: Those of every text collator.
    """

    _wrapped = False  # A corpus is often cut into blocks without regard to documents.

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        add_eos: bool = True,
        padding_free: bool = False,
        return_flash_attn_kwargs: bool = False,
        return_seq_idx: bool = False,
        mlm: bool = False,
        **options: Unpack[TextOptions],
    ) -> None:
        if mlm:
            raise refusal("bad-option", "mlm is True", fix="use MaskedLMCollator")
        super().__init__(tokenizer, config, **options)
        _, config = model_and_config(options.get("model"), config)
        if (return_flash_attn_kwargs or return_seq_idx) and not padding_free:
            raise refusal("bad-option", "sequence boundaries are given only with padding_free=True")
        if padding_free and (self._axis.length or self._axis.buckets):
            raise refusal("bad-option", "padding_free has no fixed widths; use pad_to_multiple_of")
        if padding_free and not return_seq_idx and not separates_packed_rows(config):
            detail = f"{type(config).__name__}'s model does not separate rows by position_ids"
            raise refusal("packed-rows-leak", detail, fix="leave padding_free off for this model")
        self._end = self._vocabulary.end if add_eos else None
        self._padding_free = padding_free
        self._boundary_keys = {"flash": return_flash_attn_kwargs, "seq_idx": return_seq_idx}
        self._caches = setting(config, "use_cache", True)

    def _process(self, draft: Draft) -> None:
        draft.rows = as_named_rows(draft.rows)
        draft.require_mappings()
        findings = draft.findings
        tokens = self._read_prepared(draft) if self._is_prepared(draft) else self._read_raw(draft)
        self._settle(draft, tokens)
        rules.check_has_targets(tokens.columns.get("labels", tokens.ids), findings, shifts=True)
        if self._padding_free and (mask := tokens.columns.get("attention_mask")):
            hides = mask.count(mask.flat == 0)
            mask.flag(
                findings, "bad-mask", hides, "it hides inner tokens; padding_free has no mask"
            )

    def _read_prepared(self, draft: Draft) -> Tokens:
        findings, tokens = draft.findings, self._read_ids(draft)
        read_boundaries(draft, tokens, self._padding_free)
        labels = None
        if (name := draft.first("labels", "label")) and not draft.is_blank(name):
            labels = self._read_labels(draft, name, tokens)
        for key in _LOSS_MASKS:
            if key in draft.keys:
                mask = tokens.add(key, read_ids(key, draft.values(key), findings), findings)
                labels = labels or tokens.ids.with_flat(tokens.ids.flat, key)
                labels = labels.with_flat(
                    np.where(rules.binary(mask, findings), labels.flat, rules.IGNORE)
                )
                tokens.columns["labels"] = labels
                del tokens.columns[key]
        return tokens

    def _read_labels(self, draft: Draft, name: str, tokens: Tokens) -> Ragged:
        findings, vocabulary, ids = draft.findings, self._vocabulary, tokens.ids
        values = draft.values(name)
        is_listed = type(values[0]) is list and not findings.has_errors
        if is_listed and _are_equal_lists(values, draft.values("input_ids")):
            labels = ids.with_flat(ids.flat, name)
        else:
            labels = read_ids(name, values, findings)
        labels = tokens.add("labels", labels, findings, _MASK_THE_PROMPT)
        # Labels that equal the ids are as right as the ids are.
        if labels.flat is not ids.flat and np.count_nonzero(labels.flat != ids.flat):
            rules.check_range(labels, vocabulary.size, findings, rules.IGNORE)
            rules.check_not_shifted(ids, labels, findings, tokens.columns.get("position_ids"))
        if not vocabulary.pad_is_token:
            rules.check_unpadded(labels, vocabulary, findings, labels=True)
        return labels

    def _read_raw(self, draft: Draft) -> Tokens:
        names, findings = self._find_text(draft, _TEXTS), draft.findings
        columns = [list(map(as_list, draft.values(name))) for name in names]
        if len(names) == 1 and 2 * sum(isinstance(value, list) for value in columns[0]) <= len(
            draft
        ):
            texts = self._texts(draft, names[0])
            rows = self._encoder(texts)["input_ids"]
            for text, row in zip(texts, rows, strict=True):
                if conversations.lacks_end(self._encoder, text, row, self._end):
                    row.append(self._end)
            return Tokens("input_ids", read_ids(names[0], rows, findings))
        tokenizer = tokenizer_of(self.tokenizer)
        build: Any = (
            conversations.from_messages if len(names) == 1 else conversations.from_completion
        )
        rows, answers = [[] for _ in draft.rows], [np.zeros(0, bool)] * len(draft)
        for index, (row, *values) in enumerate(zip(draft.rows, *columns, strict=True)):
            culprit = names[-1] if isinstance(values[0], (str, list)) else names[0]
            with findings.blaming(culprit, index):
                dialogue = build(tokenizer, *values, tools=as_list(row.get("tools")))
                rows[index], answers[index] = conversations.encode(
                    self._encoder, dialogue, self._end
                )
            if isinstance(values[-1], str) and not values[-1].strip():
                findings.add("empty-text", names[-1], index, "it has no words")
        ids = read_ids(names[-1], rows, findings)
        tokens = Tokens("input_ids", ids)
        labels = np.where(np.concatenate(answers), ids.flat, rules.IGNORE)
        tokens.add("labels", ids.with_flat(labels), findings)
        return tokens

    def _kept_when_cut(self, tokens: Tokens) -> Array:
        kept = super()._kept_when_cut(tokens)
        if "labels" in tokens.columns and self._axis.limit and self._axis.truncate != "left":
            # An end token straight after a cut prompt would teach the model to give no answer.
            kept *= tokens.columns["labels"].at(max(self._axis.limit - 2, 0)) != rules.IGNORE
        return kept

    def _finish(self, draft: Draft) -> dict[str, Any]:
        tokens = draft.state["input"]
        if self._padding_free:
            tokens.columns.setdefault("labels", tokens.ids)
            batch = flatten(
                tokens, self._axis.multiple_of, self._vocabulary.pad, **self._boundary_keys
            )
            # With a cache, transformers ignores the positions and lets every row see the others.
            return batch | {"use_cache": False} if self._caches else batch
        labels = tokens.columns.setdefault("labels", tokens.ids)
        batch = super()._finish(draft)
        if self._axis.side == "left":
            # A row's first token would be predicted from the padding before it.
            padded = np.flatnonzero(starts := batch["labels"].shape[1] - labels.lengths)
            batch["labels"][padded, starts[padded]] = rules.IGNORE
        if "attention_mask" in tokens.columns:
            batch["labels"][batch["attention_mask"] == 0] = rules.IGNORE
        return batch


def _are_equal_lists(one: list[Any], other: list[Any]) -> bool:
    """Comparing lists is several times faster than converting them."""
    try:
        return set(map(type, (*one, *other))) == {list} and one == other
    except (ValueError, RuntimeError):  # They hold arrays, or themselves.
        return False
