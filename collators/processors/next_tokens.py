"""Labels for next-token prediction, which lie beside the input's own ids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from collators.conventions import IGNORE, LOSS_MASKS
from collators.engine.draft import Draft
from collators.padding.columns import majority, read_ids
from collators.padding.fast import are_equal_lists
from collators.padding.ragged import Ragged
from collators.probes.causal import shifts_labels
from collators.probes.subject import Subject
from collators.processors import chats
from collators.processors.aligned import add_integers
from collators.processors.text_concerns import ANSWER_BESIDE_TEXT, BESIDE_WHAT_IS_LEARNT
from collators.processors.text_input import TextInput, texts_in
from collators.processors.tokens import Tokens
from collators.text import conversations, rules
from collators.text.conversations import Dialogue
from collators.text.messages import holds_messages, read_turns
from collators.text.readback import check_known_targets, check_spelt
from collators.text.vocabulary import Vocabulary

TEXTS = (("text",), ("content",), ("messages",), ("conversation",), ("prompt", "completion"))
_PLAIN_TEXTS = ("text", "content")
_NO_MARKERS = (
    'the chat template probably has no {% generation %} markers: pass the raw "messages", '
    "which need none"
)
_MASK_THE_PROMPT = "make labels as long as input_ids, with -100 over the prompt"


def add_labels(draft: Draft, tokens: Tokens, vocabulary: Vocabulary) -> None:
    """Add the labels that prepared rows bring, with -100 wherever a loss mask of theirs is 0."""
    findings, ids = draft.findings, tokens.ids
    if (name := draft.first("labels", "label")) and not draft.is_blank(name):
        _add_given_labels(draft, name, tokens, vocabulary)
    for key in LOSS_MASKS:
        if key in draft.keys:
            mask = add_integers(draft, key, tokens)
            del tokens.columns[key]
            if key == "assistant_masks":
                is_empty = mask.count(mask.flat != 0) == 0
                mask.flag(findings, "nothing-to-learn", is_empty, "it is all zeros", _NO_MARKERS)
            labels = tokens.columns.get("labels") or ids.with_flat(ids.flat, key)
            masked = np.where(rules.binary(mask, findings), labels.flat, IGNORE)
            tokens.columns["labels"] = labels.with_flat(masked)


def check_targets(draft: Draft, tokens: Tokens, vocabulary: Vocabulary) -> None:
    """Each row has something to learn, and learns to stop where its text does."""
    labels = tokens.columns.get("labels", tokens.ids)
    rules.check_has_targets(labels, draft.findings, shifts=True)
    check_known_targets(labels, vocabulary, draft.findings)
    is_given = tokens.name == "input_ids" and labels.flat is not tokens.ids.flat
    if is_given and vocabulary.end is not None and not _may_be_padded(draft, vocabulary):
        positions = tokens.columns.get("position_ids")
        rules.check_end_is_learnt(tokens.ids, labels, vocabulary.end, draft.findings, positions)


def _may_be_padded(draft: Draft, vocabulary: Vocabulary) -> bool:
    """Without a mask, an end token at a row's end cannot be told from padding."""
    is_told = draft.is_finished or "attention_mask" in draft.keys
    return vocabulary.pad == vocabulary.end and not is_told


def _add_given_labels(draft: Draft, name: str, tokens: Tokens, vocabulary: Vocabulary) -> None:
    findings, ids, values = draft.findings, tokens.ids, draft.values(name)
    if not findings.has_errors and are_equal_lists(values, draft.values("input_ids")):
        labels = ids.with_flat(ids.flat, name)
    else:
        labels = read_ids(name, values, findings)
    labels = rules.with_usual_ignore(labels, tokens.padding.ignored)
    labels = tokens.add("labels", labels, findings, _MASK_THE_PROMPT)
    if labels.flat is not ids.flat and np.count_nonzero(labels.flat != ids.flat):
        rules.check_range(labels, vocabulary.size, findings, IGNORE)
        if tokens.padding.model_shifts:
            shifted = rules.shifted_rows(ids, labels, tokens.columns.get("position_ids"))
            detail = "each label equals the next input id"
            labels.flag(findings, "labels-already-shifted", shifted, detail)
    elif labels.flat is not ids.flat:
        # Labels that equal the ids are as right as the ids are, and later rules see that at once.
        tokens.columns["labels"] = labels.with_flat(ids.flat)
    if draft.is_finished and not tokens.padding.model_shifts:
        own = labels.count(labels.flat == ids.flat)
        copies = (own > 1) & (own == labels.count(labels.flat != IGNORE))
        labels.flag(findings, "labels-not-shifted", copies, "each label equals its own input id")
    if draft.is_finished and labels.flat is not ids.flat:
        counts = labels.flat >= 0
        is_related = (labels.flat == ids.flat) | (labels.flat == np.roll(ids.flat, -1))
        are_others = 2 * labels.count(counts & ~is_related) > labels.count(counts) + 1
        detail = "most of its targets are neither the token at their position nor the next"
        labels.flag(findings, "labels-unrelated", are_others, detail)
    if not vocabulary.pad_is_token:
        rules.check_unpadded(labels, vocabulary, findings, labels=True)


def read_raw(draft: Draft, text: TextInput, end: int | None) -> Tokens:
    """Plain texts, prompts with completions, and chats, in any mixture."""
    draft.ledger.concerns += BESIDE_WHAT_IS_LEARNT
    return text.read_by_layout(draft, TEXTS, partial(_read_layout, text, end), chats.OTHER_CHATS)


def _read_layout(text: TextInput, end: int | None, draft: Draft, names: Sequence[str]) -> Tokens:
    if len(names) == 1:
        values = [each for each in draft.values(names[0]) if each is not None]
        if names[0] in _PLAIN_TEXTS:  # There, JSON is text like any other.
            is_chat = majority(
                not isinstance(each, str) and holds_messages(each) for each in values
            )
        else:
            is_chat = majority(map(holds_messages, values))
        draft.forms.note(names[0], "kind", "messages" if is_chat else "text", by_name=True)
        if not is_chat:
            if not text.columns:
                draft.ledger.concerns.append(ANSWER_BESIDE_TEXT)
            return read_plain_text(draft, text, names[0], end)
    return read_dialogues(draft, text, names, end)


def read_plain_text(draft: Draft, text: TextInput, name: str, end: int | None) -> Tokens:
    """Texts of which every token is learnt, each closed with `end` if that is given."""
    texts = text.abridge(draft, texts_in(draft, name))
    rows = text.encoder.rows(name, draft.findings, texts)["input_ids"]
    for each, row in zip(texts, rows, strict=True):
        if conversations.lacks_end(text.encoder, each, row, end):
            row.append(end)
    if draft.call.is_thorough:
        check_spelt(name, texts, rows, text.encoder, draft.findings)
    return text.tokens(read_ids(name, rows, draft.findings))


def read_dialogues(draft: Draft, text: TextInput, names: Sequence[str], end: int | None) -> Tokens:
    """Messages, or prompts with completions, of which only the answers are learnt."""
    findings, name = draft.findings, names[-1]
    columns = [text.abridge(draft, draft.values(each)) for each in names]
    dialogues = [conversations.NO_DIALOGUE] * len(draft)
    for index, values in enumerate(zip(*columns, strict=True)):
        has_prompt = isinstance(values[0], str) or holds_messages(values[0])
        with findings.blaming(name if has_prompt else names[0], index):
            dialogues[index] = _dialogue_in(draft, text, index, names, values)
    encoded = encode_dialogues(draft, text, name, dialogues, end)
    ids = read_ids(name, [row for row, _ in encoded], findings)
    tokens = text.tokens(ids)
    is_answer = np.concatenate([answers for _, answers in encoded])
    tokens.add("labels", ids.with_flat(np.where(is_answer, ids.flat, IGNORE)), findings)
    return tokens


def encode_dialogues(
    draft: Draft, text: TextInput, name: str, dialogues: list[Dialogue], end: int | None
) -> list[conversations.Encoded]:
    encoded = conversations.encode(name, dialogues, text.encoder, end, draft.findings)
    if draft.call.is_thorough:
        # A tokenizer that falls back on bytes loses no ASCII.
        may_lose = text.vocabulary.lacks_characters
        answers = [each.learnt if may_lose or not each.text.isascii() else "" for each in dialogues]
        check_spelt(name, answers, [ids for ids, _ in encoded], text.encoder, draft.findings)
    return encoded


def _dialogue_in(
    draft: Draft, text: TextInput, index: int, names: Sequence[str], values: Sequence[Any]
) -> Dialogue:
    if len(names) == 1:
        prompt, turns = [], read_turns(values[0])
    elif chats.is_instruction(text, names):
        prompt, turns = chats.instruction_turns(draft, index), read_turns(values[1], "assistant")
    elif chats.is_chat(*values):
        prompt, turns = read_turns(values[0], "user"), read_turns(values[1], "assistant")
    else:
        dialogue = conversations.from_completion(*values)
        if not values[1].strip():
            draft.findings.add("empty-text", names[1], index, "it has no words")
        return dialogue
    return chats.RowChat(draft, text, index, names[-1]).answered(prompt + turns, len(prompt))


def ask_about_shift(text: TextInput, subject: Subject) -> None:
    """Nearly every model shifts its labels, so one that cannot be asked is taken to."""
    if subject.ask(shifts_labels, text.vocabulary) is False:
        text.padding = replace(text.padding, model_shifts=False)


def final_labels(tokens: Tokens) -> Ragged:
    """The labels as the model's loss takes them. Rows that came shifted stay as they are."""
    ids, positions = tokens.ids, tokens.columns.get("position_ids")
    labels = tokens.columns.get("labels", ids)
    if tokens.padding.model_shifts:
        return labels
    counts = rules.has_next(ids, positions)
    if mask := tokens.columns.get("attention_mask"):
        counts &= np.roll(mask.flat, -1) != 0
    ahead = np.where(counts, np.roll(labels.flat, -1), IGNORE)
    came_shifted = np.repeat(rules.shifted_rows(ids, labels, positions), ids.lengths)
    return labels.with_flat(np.where(came_shifted, labels.flat, ahead))


def pad_with_labels(tokens: Tokens) -> dict[str, Any]:
    tokens.columns["labels"] = final_labels(tokens)
    batch, ignored = tokens.pad(), tokens.padding.ignored
    if tokens.padding.axis.side == "left" and tokens.padding.model_shifts:
        # A row's first token would be predicted from the padding before it.
        starts = batch["labels"].shape[1] - tokens.lengths
        padded = np.flatnonzero(starts)
        batch["labels"][padded, starts[padded]] = ignored
    if "attention_mask" in tokens.columns:
        batch["labels"][batch["attention_mask"] == 0] = ignored
    return batch


def gives_shifted_labels(collator: Any) -> bool:
    held = getattr(collator, "held_processors", ())
    return any(isinstance(each, TextInput) and not each.padding.model_shifts for each in held)
