"""One right answer among several choices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.parts import Values
from collators.engine.task import Task
from collators.padding.arrays import as_list, has_axes
from collators.padding.columns import commonest
from collators.processors.classes import SINGLE, Classes
from collators.processors.text_input import TextInput, TextOptions, model_in
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer
from collators.text.readback import strings_in

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TEXTS = tuple(
    (question, choices)
    for question in ("question", "prompt", "context", "ctx", "article", "passage")
    for choices in ("choices", "options", "endings")
)


class MultipleChoiceParts(NamedTuple):
    text: Tokens  # One entry for each choice.
    labels: Values | None


class MultipleChoiceCollator(Task[MultipleChoiceParts]):
    """Batches questions with their choices, as text or as `input_ids`.

    The batch's `input_ids` have the shape (rows, choices, tokens).

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        label_column: The column with the number of the right choice, counted from 0.
        label_names: The choices' names in order, if the labels are names such as `"A"` and `"B"`.
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`.
            `text_column` names the question and the choices.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        label_column: str | None = None,
        label_names: Sequence[str] | None = None,
        **options: Unpack[TextOptions],
    ) -> None:
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        self._text = TextInput(tokenizer, config, task="multiple-choice", **for_text)
        if len(self._text.columns) not in (0, 2):
            raise refusal("bad-option", "text_column takes two names: the question and the choices")
        self._classes = Classes(
            label_column=label_column, label_names=label_names, problem_type=SINGLE
        )

    def read(self, draft: Draft) -> MultipleChoiceParts:
        if self._text.is_prepared(draft):
            names: Sequence[str] = ["input_ids"]
            keys = [*names, "attention_mask", *self._text.model_inputs]
            shared = {}
        else:
            names = self._text.find(draft, _TEXTS)
            keys, shared = [names[1]], {names[0]: draft.values(names[0])}
            self._look_up_answers(draft, names[1])
        columns = {key: draft.each(key, _choices) for key in keys if key in draft.keys}
        choices = _count_choices(draft, columns)
        entries, owners = [], []
        for row in filter(draft.findings.is_sound, range(len(draft))):
            question = {key: values[row] for key, values in shared.items()}
            for choice in range(choices):
                entries.append(question | {key: rows[row][choice] for key, rows in columns.items()})
                owners.append(row)
        labels = self._classes.with_size(choices).read(draft)
        with draft.split(entries, owners) as inner:
            text = self._text.read(inner, [names])
        text.owners = owners
        if shared and not draft.findings.has_errors:
            _check_told_apart(names[1], columns[names[1]], text, draft)
        return MultipleChoiceParts(text, labels)

    def _look_up_answers(self, draft: Draft, name: str) -> None:
        """Where a row names its own choices, as in ARC, its answer is one of those names."""
        if (column := self._classes.find(draft)) is None:
            return
        draft.rows = list(draft.rows)
        for index, row in enumerate(draft.rows):
            answer, choices = row.get(column), as_list(row.get(name))
            if not isinstance(answer, str):
                continue
            names = as_list(choices.get("label")) if isinstance(choices, Mapping) else None
            if isinstance(names, list) and answer in names:
                draft.rows[index] = {**row, column: names.index(answer)}
            elif answer.isdecimal() and answer not in self._classes.ids:
                texts = list(strings_in(choices))
                if answer in texts and texts.index(answer) != int(answer):
                    detail = f"{brief(answer)} could be a choice's text or its number"
                    fix = "give the right choice's number as an integer, counted from 0"
                    draft.findings.add("bad-label", column, index, detail, fix)

    def finish(self, parts: MultipleChoiceParts, draft: Draft) -> dict[str, Any]:
        batch = {
            key: value.reshape(len(draft), -1, *value.shape[1:])
            for key, value in parts.text.pad().items()
        }
        if parts.labels:
            batch |= parts.labels.pad()
        return batch

    def prepared_columns(
        self, parts: MultipleChoiceParts, draft: Draft
    ) -> Mapping[str, Sequence[Any]]:
        choices = len(parts.text.lengths) // len(draft)
        columns: dict[str, Sequence[Any]] = dict(parts.labels.unpadded() if parts.labels else {})
        for key, entries in parts.text.unpadded().items():
            columns[key] = [entries[at : at + choices] for at in range(0, len(entries), choices)]
        return columns


def _count_choices(draft: Draft, columns: dict[str, list[Any]]) -> int:
    """How many choices most rows have. The other rows are reported."""
    name, first = next(iter(columns.items()))
    choices = commonest([len(row) for row in first if row] or [1])
    for key, rows in columns.items():
        for index, row in enumerate(rows):
            if draft.findings.is_sound(index) and len(row) != choices:
                detail = f"it has {count(len(row), 'choice')}; most rows have {choices}"
                draft.findings.add("uneven-choices", key, index, detail)
    draft.forms.note(name, "kind", count(choices, "choice"))
    return choices


def _check_told_apart(name: str, rows: list[list[Any]], text: Tokens, draft: Draft) -> None:
    """Choices that differ still do so as tokens."""
    encoded = iter(text.rows)
    for index, choices in enumerate(rows):
        if len({next(encoded).tobytes() for _ in choices}) < len(set(choices)):
            fix = "raise max_length, or use a tokenizer that tells them apart"
            draft.findings.add("text-changed", name, index, "two choices have the same tokens", fix)


def _choices(value: Any) -> list[Any]:
    if isinstance(value, Mapping) and "text" in value:
        value = value["text"]
    if isinstance(value, (list, tuple)) or has_axes(value):
        found = list(value)
        if not found or not isinstance(found[0], (int, np.integer)):
            return found
    raise refusal("wrong-rank", f"found {brief(value)}; expected one entry for each choice")
