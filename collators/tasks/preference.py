"""A chosen and a rejected answer to one prompt, in the form that trl's DPO trainer takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.diagnostics.wording import listing
from collators.engine.draft import Draft
from collators.padding.arrays import as_list
from collators.padding.columns import read_column, read_ids
from collators.padding.fill import stack
from collators.padding.ragged import Ragged
from collators.protocols import tokenizer_of
from collators.tasks.text_base import TextCollator
from collators.text import conversations, rules
from collators.text.encoding import check_text
from collators.text.tokens import Tokens

_PARTS = ("prompt", "chosen", "rejected")
_SCORES = ("ref_chosen_logps", "ref_rejected_logps", "margin")
_NO_CHOICE = "filter these rows out"


class PreferenceCollator(TextCollator):
    """Batches `prompt`, `chosen` and `rejected`, as text, messages or ids (`prompt_ids` and so on).

    The batch has all the chosen rows and then all the rejected ones, with a `completion_mask` over
    the answers. Without a prompt, it is what the two start with in common. It takes the options
    of every text collator.
    """

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        findings = draft.findings
        suffix = next((end for end in ("_ids", "_input_ids") if f"chosen{end}" in draft.keys), None)
        parts = self._from_text(draft) if suffix is None else self._from_ids(draft, suffix)
        for column in parts:
            rules.check_range(column, self._vocabulary.size, findings)
            rules.check_unpadded(column, self._vocabulary, findings)
        prompt, chosen, rejected = draft.state["ids"] = parts
        sides = draft.state["sides"] = [
            self._join(draft, prompt, each) for each in (chosen, rejected)
        ]
        same = np.array(list(map(np.array_equal, *(side.ids.rows for side in sides))))
        detail = "as far as it is kept, it equals the chosen answer"
        rejected.flag(findings, "nothing-to-learn", same, detail, _NO_CHOICE)
        draft.lengths = np.maximum(*(side.ids.lengths for side in sides))
        for key in _SCORES:
            if key in draft.keys:
                values = draft.values(key)
                draft.columns[key] = read_column(
                    key, values, findings, dtype=np.dtype("f4"), rank=0
                )
        self._keep_columns(draft, self._keep)
        if unused := draft.unused():
            detail = f"the answers share no prompt, and the rows also have {listing(unused)}"
            fix = 'name all three, as in text_column=("question", "chosen", "rejected")'
            for row in np.flatnonzero(prompt.lengths <= len(self._vocabulary.opening)).tolist():
                findings.add("empty-text", "prompt", row, detail, fix)

    def _from_ids(self, draft: Draft, suffix: str) -> list[Ragged]:
        names = [part + suffix for part in _PARTS]
        if names[0] in draft.keys:
            return [_unmasked(draft, name, suffix) for name in names]
        whole = (_unmasked(draft, name, suffix).rows for name in names[1:])
        return _split(names, [(None, *pair) for pair in zip(*whole, strict=True)], draft)

    def _from_text(self, draft: Draft) -> list[Ragged]:
        names = list(self._find_text(draft, [_PARTS, _PARTS[1:]]))
        columns = {name: list(map(as_list, draft.values(name))) for name in names}
        rows = []
        for index, row in enumerate(draft.rows):
            prompt = columns[names[0]][index] if len(names) == 3 else None
            sides: list[list[int]] = [[], []]
            start = None
            if _open_with(prompt, *(columns[name][index] for name in names[-2:])):
                for name in names[-2:]:
                    columns[name][index] = columns[name][index].removeprefix(prompt)
            for side, name in enumerate(names[-2:]):
                culprit = name if len(names) == 2 or isinstance(prompt, (str, list)) else names[0]
                with draft.findings.blaming(culprit, index):
                    given = prompt if len(names) == 3 else ""
                    sides[side], start = self._tokenise(
                        given, columns[name][index], as_list(row.get("tools"))
                    )
            rows.append((start, sides[0], sides[1]))
        return _split([names[0], *names[-2:]], rows, draft)

    def _tokenise(self, prompt: Any, answer: Any, tools: Any) -> tuple[list[int], int | None]:
        """The ids of a prompt with its answer, and where the answer starts, if that is stated."""
        tokenizer = tokenizer_of(self.tokenizer)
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
        ids, is_answer = conversations.encode(self._encoder, dialogue, self._vocabulary.end)
        return ids, int(is_answer.argmax()) or None

    def _join(self, draft: Draft, prompt: Ragged, answer: Ragged) -> Tokens:
        findings = draft.findings
        rules.check_not_empty(answer, findings)
        rows = list(map(np.append, prompt.rows, answer.rows))
        tokens = Tokens("input_ids", ids := Ragged.of(answer.name, rows))
        answers = ids.positions() >= np.repeat(prompt.lengths, ids.lengths)
        tokens.add("completion_mask", ids.with_flat(answers.astype(np.int64)), findings)
        rules.check_not_doubled(ids, self._vocabulary, findings)
        if self._axis.truncate is True and self._axis.limit:
            lost = (prompt.lengths >= self._axis.limit - 1) & (ids.lengths > self._axis.limit)
            ids.flag(findings, "nothing-to-learn", lost, "truncation leaves only the prompt")
        self._check_length(draft, tokens)
        return tokens

    def _finish(self, draft: Draft) -> dict[str, Any]:
        chosen, rejected = (side.columns for side in draft.state["sides"])
        both = {key: Ragged.of(key, chosen[key].rows + rejected[key].rows) for key in chosen}
        tokens = Tokens("input_ids", both["input_ids"])
        tokens.columns.update(both)
        batch = self._pad(tokens, tokens.layout(self._axis, self._vocabulary.positions))
        return batch | {key: stack(column) for key, column in draft.columns.items()}

    def _prepared(self, draft: Draft) -> list[dict[str, Any]]:
        draft.columns.update(
            zip((f"{part}_ids" for part in _PARTS), draft.state["ids"], strict=True)
        )
        return super()._prepared(draft)


def _open_with(prompt: Any, *answers: Any) -> bool:
    """Whether both answers repeat the prompt. One word could be chance."""
    is_phrase = isinstance(prompt, str) and len(prompt.split()) > 1
    return is_phrase and all(isinstance(each, str) and each.startswith(prompt) for each in answers)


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
