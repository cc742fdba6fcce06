"""A chosen and a rejected answer to one prompt, in the form that trl's DPO trainer takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.diagnostics.wording import listing
from collators.engine.draft import Draft
from collators.engine.options import Options, split
from collators.engine.parts import Values, merge
from collators.engine.task import Task
from collators.padding.arrays import Array, as_list
from collators.padding.columns import read_column, read_ids
from collators.padding.ragged import Ragged
from collators.processors.next_tokens import account_for_tools
from collators.processors.text_concerns import BESIDE_PROMPTS
from collators.processors.text_input import TextColumns, TextInput
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer
from collators.text import conversations, rules
from collators.text.encoding import check_text
from collators.text.readback import check_known_targets, check_spelt

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PARTS = ("prompt", "chosen", "rejected")
_SCORES = ("ref_chosen_logps", "ref_rejected_logps", "margin")
_NO_CHOICE = "filter these rows out"


class PreferenceParts(NamedTuple):
    chosen: Tokens  # The prompt with its answer, as is `rejected`.
    rejected: Tokens
    scores: dict[str, Values]
    pieces: list[Ragged]  # The prompt and the two answers, apart and uncut.


class PreferenceCollator(Task[PreferenceParts]):
    """Batches `prompt`, `chosen` and `rejected`, as text, messages or ids (`prompt_ids` and so on).

    The batch has all the chosen rows and then all the rejected ones, with a `completion_mask` over
    the answers. Without a prompt, it is what the two start with in common. It takes the options
    of `Collator`, with `model` and `text_column` as for `TextInput`.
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
        self._text = TextInput(tokenizer, config, model=model, text_column=text_column, **for_text)

    def read(self, draft: Draft) -> PreferenceParts:
        findings, vocabulary = draft.findings, self._text.vocabulary
        if name := draft.first("chosen_ids", "chosen_input_ids"):
            pieces = self._from_ids(draft, name.removeprefix("chosen"))
        else:
            pieces = self._from_text(draft)
        for column in pieces:
            rules.check_range(column, vocabulary.size, findings)
            rules.check_unpadded(column, vocabulary, findings)
        prompt = pieces[0]
        chosen, rejected = (self._join(draft, prompt, answer) for answer in pieces[1:])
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
        for name, piece in zip(_PARTS, parts.pieces, strict=True):
            columns[f"{name}_ids"] = piece.rows
        return columns

    def rows_from_batch(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        pairs = []
        for chosen, rejected in zip(rows, rows[len(rows) // 2 :], strict=False):
            prompt, answer = _prompt_and_answer(chosen)
            other = _prompt_and_answer(rejected)[1]
            pairs.append({"prompt_ids": prompt, "chosen_ids": answer, "rejected_ids": other})
        return pairs

    def _from_ids(self, draft: Draft, suffix: str) -> list[Ragged]:
        names = [part + suffix for part in _PARTS]
        if names[0] in draft.keys:
            return [_unmasked(draft, name, suffix) for name in names]
        whole = (_unmasked(draft, name, suffix).rows for name in names[1:])
        return _split(names, [(None, *pair) for pair in zip(*whole, strict=True)], draft)

    def _from_text(self, draft: Draft) -> list[Ragged]:
        names = list(self._text.find(draft, [_PARTS, _PARTS[1:]]))
        columns = {name: list(map(as_list, draft.values(name))) for name in names}
        if len(names) == 3:
            _remove_repeated_prompts(*columns.values())
        if self._may_abridge(draft, has_prompts=len(names) == 3):
            columns = {name: self._text.abridge(draft, each) for name, each in columns.items()}
        draft.ledger.concerns += BESIDE_PROMPTS
        account_for_tools(draft, columns.values())
        rows: list[tuple[Any, Any, Any]] = []
        for index, row in enumerate(draft.rows):
            prompt = columns[names[0]][index] if len(names) == 3 else None
            sides: list[list[int]] = [[], []]
            start = None
            for side, name in enumerate(names[-2:]):
                culprit = name if len(names) == 2 or isinstance(prompt, (str, list)) else names[0]
                with draft.findings.blaming(culprit, index):
                    given = prompt if len(names) == 3 else ""
                    sides[side], start = self._tokenise(
                        given, columns[name][index], as_list(row.get("tools"))
                    )
            rows.append((start, sides[0], sides[1]))
        if draft.call.is_thorough:
            for side, name in enumerate(names[-2:], start=1):
                texts = [each if isinstance(each, str) else "" for each in columns[name]]
                ids = [row[side] for row in rows]
                check_spelt(name, texts, ids, self._text.encoder, draft.findings)
        return _split([names[0], *names[-2:]], rows, draft)

    def _may_abridge(self, draft: Draft, has_prompts: bool) -> bool:
        truncate = self._text.axis.truncate
        if truncate and draft.call.purpose == "prepare":
            return False  # Prepared rows are not cut.
        # A prompt that is only what the answers share would be lost with their middle.
        return has_prompts or truncate != "left"

    def _tokenise(self, prompt: Any, answer: Any, tools: Any) -> tuple[list[int], int | None]:
        """The ids of a prompt with its answer, and where the answer starts, if that is stated."""
        tokenizer = self._text.tokenizer
        # Many datasets repeat the prompt at the start of each conversation.
        if (
            isinstance(answer, list)
            and conversations.checked_messages(answer)[0]["role"] != "assistant"
        ):
            if isinstance(prompt, list) and answer[: len(prompt)] != prompt:
                answer = [*prompt, *answer]
            dialogue = conversations.from_messages(tokenizer, answer, tools, first=len(answer) - 1)
        else:
            answer = answer if isinstance(answer, list) else check_text(answer)
            dialogue = conversations.from_completion(tokenizer, prompt, answer, tools)
        ids, is_answer = conversations.encode(
            self._text.encoder, dialogue, self._text.vocabulary.end
        )
        return ids, int(is_answer.argmax()) or None

    def _join(self, draft: Draft, prompt: Ragged, answer: Ragged) -> Tokens:
        findings = draft.findings
        rules.check_not_empty(answer, findings)
        rows = list(map(np.append, prompt.rows, answer.rows))
        ids = Ragged.of(answer.name, rows)
        tokens = self._text.tokens(ids)
        answers = ids.positions() >= np.repeat(prompt.lengths, ids.lengths)
        tokens.add("completion_mask", ids.with_flat(answers.astype(np.int64)), findings)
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


def _prompt_and_answer(row: Mapping[str, Any]) -> tuple[Array, Array]:
    ids = row["input_ids"]
    is_answer = row.get("completion_mask", np.ones_like(ids)) != 0
    return ids[~is_answer], ids[is_answer]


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
        mask = tokens.add(key, read_ids(key, draft.values(key), draft.findings), draft.findings)
        tokens.compress(rules.binary(mask, draft.findings))
    return tokens.ids


def _split(names: list[str], rows: list[tuple[Any, Any, Any]], draft: Draft) -> list[Ragged]:
    """Prompt, chosen and rejected, from whole sequences and where their answers start, if known."""
    parts = []
    for start, chosen, rejected in rows:
        # Each answer keeps a token, and one that merged with the prompt's last goes to the answer.
        shared = conversations.shared_length(chosen[:-1], rejected[:-1])
        cut = shared if start is None else min(start, shared)
        parts.append((chosen[:cut], chosen[cut:], rejected[cut:]))
    columns = zip(*parts, strict=True)
    return [
        read_ids(name, list(each), draft.findings)
        for name, each in zip(names, columns, strict=True)
    ]
