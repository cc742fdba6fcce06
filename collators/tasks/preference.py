"""A chosen and a rejected answer to one prompt, in the form that trl's DPO trainer takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import CollationError
from collators.diagnostics.wording import listing
from collators.engine.draft import Draft
from collators.engine.options import Options, split
from collators.engine.parts import Values, merge
from collators.engine.task import Task
from collators.padding.arrays import Array
from collators.padding.columns import read_column, read_ids
from collators.padding.ragged import Ragged
from collators.probes.subject import Subject
from collators.processors import chats
from collators.processors.aligned import add_integers
from collators.processors.next_tokens import encode_dialogues
from collators.processors.text_concerns import BESIDE_PROMPTS
from collators.processors.text_input import TextColumns, TextInput
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer
from collators.text import conversations, rules
from collators.text.conversations import NO_DIALOGUE, Dialogue
from collators.text.messages import Turn, holds_messages, read_turns
from collators.text.readback import check_known_targets

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PARTS = ("prompt", "chosen", "rejected")
_MASKS = ("chosen_completion_mask", "rejected_completion_mask")
_SCORES = ("ref_chosen_logps", "ref_rejected_logps", "margin")
_NO_CHOICE = "filter these rows out"


class Pair(NamedTuple):
    """The prompt and the two answers, apart and uncut. A mask is 0 over a tool's result."""

    prompt: Ragged
    answers: list[Ragged]
    masks: list[Ragged]


class PreferenceParts(NamedTuple):
    chosen: Tokens  # The prompt with its answer, as is `rejected`.
    rejected: Tokens
    scores: dict[str, Values]
    pieces: Pair


class PreferenceCollator(Task[PreferenceParts]):
    """Batches a prompt with a chosen and a rejected answer, for DPO and its kin.

    A row has `prompt`, `chosen` and `rejected`, as text or messages, or their ids as `prompt_ids`,
    `chosen_ids` and `rejected_ids`. If it has no prompt, the start that both answers share is taken
    for it.

    The batch has all the chosen rows and then all the rejected ones, with a `completion_mask` over
    the answers. The options are those of `Collator`, with `model` and `text_column` as for
    `TextInput`.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        model: Any = None,
        text_column: TextColumns = None,
        **options: Unpack[Options],
    ) -> None:
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model if config is None else config, **for_engine)
        self._text = TextInput(
            tokenizer, config, task="causal-lm", model=model, text_column=text_column, **for_text
        )
        self._text.ask_about_side(Subject.of(model, config, "causal-lm"))

    def read(self, draft: Draft) -> PreferenceParts:
        findings, vocabulary = draft.findings, self._text.vocabulary
        if name := draft.first("chosen_ids", "chosen_input_ids"):
            pieces = self._from_ids(draft, name.removeprefix("chosen"))
        else:
            pieces = self._from_text(draft)
        prompt, answers, masks = pieces
        for column in (prompt, *answers):
            rules.check_range(column, vocabulary.size, findings)
            rules.check_unpadded(column, vocabulary, findings)
        chosen, rejected = map(partial(self._join, draft, prompt), answers, masks)
        same = np.array(list(map(np.array_equal, chosen.rows, rejected.rows)))
        detail = "as far as it is kept, it equals the chosen answer"
        rejected.ids.flag(findings, "nothing-to-learn", same, detail, _NO_CHOICE)
        scores = {key: _read_scores(draft, key) for key in _SCORES if key in draft.keys}
        has_no_prompt = prompt.lengths <= len(vocabulary.opening)
        if has_no_prompt.any() and (unused := draft.unused()):
            detail = f"the answers share no prompt, and the rows also have {listing(unused)}"
            fix = 'name all three, as in text_column=("question", "chosen", "rejected")'
            for row in np.flatnonzero(has_no_prompt).tolist():
                findings.add("empty-text", "prompt", row, detail, fix)
            draft.set_aside(unused)
        return PreferenceParts(chosen, rejected, scores, pieces)

    def finish(self, parts: PreferenceParts, draft: Draft) -> dict[str, Any]:
        chosen, rejected = parts.chosen.columns, parts.rejected.columns
        columns = {key: Ragged.of(key, chosen[key].rows + rejected[key].rows) for key in chosen}
        both = self._text.tokens(columns["input_ids"])
        both.columns.update(columns)
        return merge(part.pad() for part in (both, *parts.scores.values()))

    def row_lengths(self, parts: PreferenceParts, draft: Draft) -> Array:
        return np.asarray(np.maximum(parts.chosen.lengths, parts.rejected.lengths))

    def prepared_columns(self, parts: PreferenceParts, draft: Draft) -> Mapping[str, Sequence[Any]]:
        columns = merge(each.unpadded() for each in parts.scores.values())
        prompt, answers, masks = parts.pieces
        for name, piece in zip(_PARTS, (prompt, *answers), strict=True):
            columns[f"{name}_ids"] = piece.rows
        columns.update(zip(_MASKS, (mask.rows for mask in masks), strict=True))
        return columns

    def rows_from_batch(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        pairs = []
        for chosen, rejected in zip(rows, rows[len(rows) // 2 :], strict=False):
            pair: dict[str, Any] = {}
            for name, key, row in (
                ("rejected", _MASKS[1], rejected),
                ("chosen", _MASKS[0], chosen),
            ):
                ids = row["input_ids"]
                mask = row.get("completion_mask", np.ones_like(ids))
                start = _first(mask != 0) if mask.any() else len(ids)
                pair |= {"prompt_ids": ids[:start], f"{name}_ids": ids[start:], key: mask[start:]}
            pairs.append(pair)
        return pairs

    def _from_ids(self, draft: Draft, suffix: str) -> Pair:
        names = [part + suffix for part in _PARTS]
        if names[0] not in draft.keys:
            sides = [_unmasked(draft, name, suffix).rows for name in names[1:]]
            return _split(names, [[(ids, None) for ids in side] for side in sides], draft)
        prompt, *answers = (_unmasked(draft, name, suffix) for name in names)
        masks = [_given_mask(draft, *each) for each in zip(_MASKS, answers, strict=True)]
        return Pair(prompt, answers, masks)

    def _from_text(self, draft: Draft) -> Pair:
        is_sharegpt = draft.is_filled("conversations") and not draft.is_filled(_PARTS[0])
        with_prompt = ("conversations", *_PARTS[1:]) if is_sharegpt else _PARTS
        names = list(self._text.find(draft, [with_prompt, _PARTS[1:]]))
        has_prompts = len(names) == 3
        columns = [list(draft.values(name)) for name in names]
        if has_prompts:
            _remove_repeated_prompts(*columns)
        if self._may_abridge(draft, has_prompts):
            columns = [self._text.abridge(draft, each) for each in columns]
        draft.ledger.concerns += BESIDE_PROMPTS
        sides = []
        for side, name in enumerate(names[-2:]):
            dialogues = [NO_DIALOGUE] * len(draft)
            for index, values in enumerate(zip(*columns, strict=True)):
                prompt = values[0] if has_prompts else ""
                is_usable = isinstance(prompt, str) or holds_messages(prompt)
                with draft.findings.blaming(name if is_usable else names[0], index):
                    answers = values[-2:]
                    answer, other = answers[side], answers[1 - side]
                    dialogues[index] = self._dialogue(draft, index, name, prompt, answer, other)
            end = self._text.vocabulary.end
            sides.append(encode_dialogues(draft, self._text, name, dialogues, end))
        return _split([names[0], *names[-2:]], sides, draft)

    def _may_abridge(self, draft: Draft, has_prompts: bool) -> bool:
        truncate = self._text.axis.truncate
        if truncate and draft.call.purpose == "prepare":
            return False  # Prepared rows are not cut.
        # A prompt that is only what the answers share would be lost with their middle.
        return has_prompts or truncate != "left"

    def _dialogue(
        self, draft: Draft, index: int, name: str, prompt: Any, answer: Any, other: Any
    ) -> Dialogue:
        if not (chats.is_chat(prompt, answer) or (not prompt and holds_messages(answer))):
            return conversations.from_completion(prompt, answer)
        turns = read_turns(answer, "assistant")
        if turns[0]["role"] == "assistant":
            before, shared = read_turns(prompt, "user"), 0
        else:
            before = read_turns(prompt) if holds_messages(prompt) else []
            # Many datasets repeat the prompt at the start of each conversation.
            if turns[: len(before)] == before:
                before = []
            shared = conversations.shared_length(turns[:-1], _turns_if_any(other))
        chat = chats.RowChat(draft, self._text, index, name)
        return chat.answered(before + turns, len(before) + shared)

    def _join(self, draft: Draft, prompt: Ragged, answer: Ragged, mask: Ragged) -> Tokens:
        findings = draft.findings
        rules.check_not_empty(answer, findings)
        ids = Ragged.of(answer.name, list(map(np.append, prompt.rows, answer.rows)))
        tokens = self._text.tokens(ids)
        is_answer = (ids.positions() >= np.repeat(prompt.lengths, ids.lengths)).astype(np.int64)
        is_answer[is_answer == 1] = mask.flat
        tokens.add("completion_mask", ids.with_flat(is_answer), findings)
        rules.check_not_doubled(ids, self._text.vocabulary, findings)
        axis = self._text.axis
        if axis.truncate is True and axis.limit:
            lost = (prompt.lengths >= axis.limit) & (ids.lengths > axis.limit)
            ids.flag(findings, "nothing-to-learn", lost, "truncation leaves only the prompt")
        check_known_targets(answer, self._text.vocabulary, findings)
        self._text.fit(draft, tokens, keeps_end=False)
        return tokens


def _read_scores(draft: Draft, key: str) -> Values:
    column = read_column(key, draft.values(key), draft.findings, dtype=np.dtype("f4"), rank=0)
    return Values(key, column)


def _turns_if_any(value: Any) -> list[Turn]:
    """A fault in the other answer is reported when that one is read."""
    try:
        return read_turns(value)
    except CollationError:
        return []


def _given_mask(draft: Draft, key: str, answer: Ragged) -> Ragged:
    tokens = Tokens(str(answer.name), answer)
    if draft.is_filled(key):
        masks = [
            np.ones_like(ids) if row.get(key) is None else row[key]
            for row, ids in zip(draft.rows, answer.rows, strict=True)
        ]
        draft.set_aside([key])
        mask = tokens.add(key, read_ids(key, masks, draft.findings), draft.findings)
        return answer.with_flat(rules.binary(mask, draft.findings).astype(np.int64))
    return answer.with_flat(np.ones_like(answer.flat))


def _remove_repeated_prompts(prompts: list[Any], chosen: list[Any], rejected: list[Any]) -> None:
    """Where both answers open with the prompt. One word could be chance."""
    for index, prompt in enumerate(prompts):
        answers = chosen[index], rejected[index]
        is_phrase = isinstance(prompt, str) and len(prompt.split(maxsplit=1)) > 1
        if is_phrase and all(isinstance(each, str) and each.startswith(prompt) for each in answers):
            chosen[index], rejected[index] = (each.removeprefix(prompt) for each in answers)


def _unmasked(draft: Draft, name: str, suffix: str) -> Ragged:
    """A column of ids, without what a mask of its own hides."""
    tokens = Tokens(name, read_ids(name, draft.values(name), draft.findings))
    if (key := f"{name.removesuffix(suffix)}_attention_mask") in draft.keys:
        mask = add_integers(draft, key, tokens)
        tokens.compress(rules.binary(mask, draft.findings))
    return tokens.ids


def _split(names: list[str], sides: Sequence[Sequence[tuple[Any, Any]]], draft: Draft) -> Pair:
    """From each side's whole sequences, and which of their tokens are answers, if that is known."""
    prompts = []
    answers: list[list[Any]] = [[], []]
    masks: list[list[Array]] = [[], []]
    for pair in zip(*sides, strict=True):
        (chosen, _), (rejected, _) = pair
        # Each answer keeps a token, and one that merged with the prompt's last goes to the answer.
        cut = conversations.shared_length(chosen[:-1], rejected[:-1])
        starts = [0 if is_answer is None else _first(is_answer) for _, is_answer in pair]
        cut = min([cut, *filter(None, starts)])
        prompts.append(chosen[:cut])
        for side, (ids, is_answer) in enumerate(pair):
            answers[side].append(ids[cut:])
            is_known = is_answer is not None and (starts[side] or not is_answer.any())
            masks[side].append(is_answer[cut:] if is_known else np.ones(len(ids) - cut, bool))
    prompt, *columns = (
        read_ids(name, each, draft.findings)
        for name, each in zip(names, [prompts, *answers], strict=True)
    )
    flats = [np.concatenate(each).astype(np.int64) for each in masks]
    return Pair(prompt, columns, list(map(Ragged.with_flat, columns, flats)))


def _first(is_answer: Array) -> int:
    return int(is_answer.argmax()) if len(is_answer) else 0
