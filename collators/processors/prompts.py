"""What a causal model is to go on from: each row up to its last answer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.engine.draft import Draft
from collators.padding.arrays import Array
from collators.padding.columns import read_ids
from collators.processors import chats, next_tokens
from collators.processors.aligned import add_aligned, apply_mask
from collators.processors.text_input import TextInput
from collators.processors.tokens import Tokens
from collators.text.encoding import check_text
from collators.text.messages import read_turns


def answer_start(labels: Array) -> int | None:
    """Where the last run of targets starts in one row's labels. None if that is no answer."""
    is_target = labels != IGNORE
    starts = np.flatnonzero(is_target[1:] & ~is_target[:-1]) + 1
    return int(starts[-1]) if len(starts) else None


def read_prompts(draft: Draft, text: TextInput) -> Tokens:
    """The rows without their answers. A row that has none is a prompt as it is."""
    if text.is_prepared(draft):
        tokens = without_answers(draft, text, text.read_ids(draft))
    else:
        tokens = read_raw_prompts(draft, text)
    return text.settle(draft, tokens, wrapped=False)


def read_raw_prompts(draft: Draft, text: TextInput) -> Tokens:
    usual, rarer = (*next_tokens.TEXTS, ("prompt",)), (*chats.OTHER_CHATS, ("instruction",))
    return text.read_by_layout(draft, usual, partial(_from_raw, text), rarer)


def without_answers(draft: Draft, text: TextInput, tokens: Tokens) -> Tokens:
    next_tokens.add_labels(draft, tokens, text.vocabulary)
    draft.set_aside(["position_ids", "seq_lengths"])
    if "labels" not in tokens.columns:
        return tokens
    if "token_type_ids" in text.model_inputs:
        add_aligned(draft, "token_type_ids", tokens)
    apply_mask(draft, "attention_mask", tokens)
    labels = tokens.columns.pop("labels")
    ends = [answer_start(row) or len(row) for row in labels.rows]
    tokens.compress(tokens.ids.positions() < np.repeat(ends, tokens.lengths))
    tokens.came_padded = None
    draft.keys.pop("attention_mask", None)  # It has been applied, and would no longer fit.
    return tokens


def _from_raw(text: TextInput, draft: Draft, names: Sequence[str]) -> Tokens:
    # Of a prompt and its completion, only the first is read, unless the second tells its form.
    name, findings = names[0], draft.findings
    draft.set_aside(names)
    rows: list[list[int]] = [[] for _ in draft.rows]
    for index, prompt in enumerate(text.abridge(draft, draft.values(name))):
        with findings.blaming(name, index):
            if chats.is_instruction(text, names):
                turns = chats.instruction_turns(draft, index)
            elif chats.is_chat(prompt, *map(draft.rows[index].get, names[1:])):
                turns = read_turns(prompt, "user")
            else:
                rows[index] = _encode_plain(text, prompt)
                continue
            opened = chats.RowChat(draft, text, index, name).opened(turns)
            rows[index] = list(text.encoder(opened, add_special_tokens=False)["input_ids"])
    return text.tokens(read_ids(name, rows, findings))


def _encode_plain(text: TextInput, prompt: Any) -> list[int]:
    ids = list(text.encoder(check_text(prompt))["input_ids"])
    # A tokenizer that closes every text would tell the model that it is over.
    return ids[: len(ids) - len(text.vocabulary.closing)]
