"""Whisper's labels with the previous text before them, which is read and not learnt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.engine.draft import Draft
from collators.padding.arrays import Array
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.processors.tokens import Padding, Tokens
from collators.text.whisper import WhisperPrefix

Prompts = dict[int, list[int]]  # By row, the ids between <|startofprev|> and the start token.

_INPUTS = "decoder_input_ids"


class PromptedTokens(Tokens):
    """Its `ids` are the labels alone. The prompts are put before them in the batch."""

    def __init__(
        self, ids: Ragged, padding: Padding, prefix: WhisperPrefix, prompts: Prompts
    ) -> None:
        super().__init__("labels", ids, padding)
        self._prefix, self._prompts = prefix, prompts

    def pad(self) -> dict[str, Any]:
        labels, inputs = [], []
        for row, ids in enumerate(self.rows):
            before = self._before(row)
            labels.append(np.concatenate([np.full(len(before), IGNORE), ids]))
            inputs.append(np.concatenate([before, [self._prefix.start], ids[:-1]]).astype(np.int64))
        whole = Tokens("labels", Ragged.of(self.name, labels), self.padding)
        whole.columns[_INPUTS] = Ragged.of(self.name, inputs)
        return whole.pad()

    def unpadded(self) -> Mapping[str, Sequence[Any]]:
        rows = list(self.rows)
        for row in self._prompts:
            if before := self._before(row):
                rows[row] = np.concatenate([before, [self._prefix.start], rows[row]])
        return {"labels": rows}

    def _before(self, row: int) -> list[int]:
        """The prompt's end, in at most half of the positions, as Whisper's own decoding has it."""
        positions = self.padding.ceiling or 0
        room = min(positions // 2, (self.padding.axis.limit or positions) - self.lengths[row]) - 1
        if room < 1 or not self._prompts.get(row) or self._prefix.previous is None:
            return []
        return [self._prefix.previous, *self._prompts[row][-room:]]


def take_prompts(name: str, labels: Ragged, prefix: WhisperPrefix, draft: Draft) -> Prompts:
    """Take the prompts out of prepared rows. They are in the labels, or in the decoder's inputs."""
    findings, prompts = draft.findings, {}
    has_inputs = _INPUTS in draft.keys
    if prefix.previous is None or not (has_inputs or prefix.previous in labels.flat):
        return {}
    given = [row.get(_INPUTS) for row in draft.rows]
    inputs = read_ids(_INPUTS, [[] if ids is None else ids for ids in given], findings).rows
    rows = list(draft.rows)
    for row in labels.sound(findings, labels.lengths):
        own, fed = labels.rows[row].tolist(), inputs[row].tolist()
        source = fed if fed[:1] == [prefix.previous] else own
        if prefix.previous not in source[:2]:
            continue
        opens = source.index(prefix.previous)
        if prefix.start not in source[opens:]:
            findings.add("bad-prompt", name, row, "no start token follows its prompt")
            continue
        start = source.index(prefix.start, opens)
        prompts[row] = source[opens + 1 : start]
        targets = own[start + 1 :] if source is own else own[start:]
        if problem := _fault_in(own, fed, start, source is own, draft.is_finished):
            findings.add("bad-prompt", name, row, problem)
        fed_alone = [prefix.start, *targets[:-1]] if source is own else fed[start:]
        rows[row] = {**rows[row], name: targets} | ({_INPUTS: fed_alone} if has_inputs else {})
    draft.rows = rows
    return prompts


def _fault_in(
    labels: list[int], inputs: list[int], start: int, is_in_labels: bool, is_finished: bool
) -> str | None:
    if is_in_labels:
        return "the model puts its start token before the prompt" if is_finished else None
    following: Array = np.array(labels[start:-1])
    if len(labels) != len(inputs) or ((following != inputs[start + 1 :]) & (following >= 0)).any():
        return "its labels are not its decoder inputs, moved by one position"
    if is_finished and any(label != IGNORE for label in labels[: start - 1]):
        return "its prompt is among the targets"
    return None
