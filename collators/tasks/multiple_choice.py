"""One right answer among several choices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.engine.fields import each_value
from collators.padding.arrays import has_axes
from collators.padding.columns import commonest
from collators.protocols import Config, Tokenizer
from collators.tasks.classes import SINGLE, USUAL, Classes
from collators.tasks.text_base import TextCollator, TextOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TEXTS = tuple(
    (question, choices)
    for question in ("question", "prompt", "context", "ctx", "article", "passage")
    for choices in ("choices", "options", "endings")
)


class MultipleChoiceCollator(TextCollator):
    """Batches questions with their choices, raw or as `input_ids`, to (rows, choices, tokens).

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        label_column: The column with the number of the right choice, counted from 0.
        label_names: What the choices are called, if the labels are such as `"A"` and `"B"`.
        options: Those of every text collator. `text_column` names the question and the choices.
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
        super().__init__(tokenizer, config, **options)
        if len(self._text_columns) not in (0, 2):
            raise refusal("bad-option", "text_column takes two names: the question and the choices")
        self._label_column = label_column
        self._label_names = label_names

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        findings, prepared = draft.findings, self._is_prepared(draft)
        names = ["input_ids"] if prepared else self._find_text(draft, _TEXTS)
        split = [names[-1]]
        if prepared:
            split += [key for key in ("attention_mask", *self._inputs) if key in draft.keys]
        columns = {key: each_value(_choices, key, draft.values(key), findings) for key in split}
        choices = commonest([len(row) for row in columns[split[0]] if row] or [1])
        for key, rows in columns.items():
            for index, row in enumerate(rows):
                if row is not None and len(row) != choices and index not in findings.refused:
                    detail = f"it has {count(len(row), 'choice')}; most rows have {choices}"
                    findings.add("uneven-choices", key, index, detail)
        draft.forms[split[0]] = count(choices, "choice")
        shared = {key: draft.values(key) for key in names[:-1]}
        owners = [
            row for row in range(len(draft)) if row not in findings.refused for _ in range(choices)
        ]
        parts = [
            {key: values[row] for key, values in shared.items()}
            | {key: rows[row][at % choices] for key, rows in columns.items()}
            for at, row in enumerate(owners)
        ]
        draft.in_parts(
            parts, owners, lambda inner: self._settle(inner, self._read_input(inner, [names]))
        )
        draft.state["choices"] = choices
        self._keep_columns(draft, self._keep)
        if not Classes(None, self._label_names, choices, SINGLE).read_into(
            draft, self._label_column
        ):
            self._expect_labels(draft, USUAL)

    def _kept_with_tokens(self) -> Sequence[str]:
        return ()  # What the user keeps belongs to the question, not to a choice.

    def _finish(self, draft: Draft) -> dict[str, Any]:
        return {
            key: value if key == "labels" else value.reshape(len(draft), -1, *value.shape[1:])
            for key, value in super()._finish(draft).items()
        }

    def _prepared(self, draft: Draft) -> list[dict[str, Any]]:
        choices, columns = draft.state["choices"], draft.state["input"].columns
        draft.state.clear()
        return [
            row | {key: column.rows[at * choices :][:choices] for key, column in columns.items()}
            for at, row in enumerate(super()._prepared(draft))
        ]


def _choices(value: Any) -> list[Any]:
    if isinstance(value, Mapping) and "text" in value:
        value = value["text"]
    if isinstance(value, (list, tuple)) or has_axes(value):
        found = list(value)
        if not found or not isinstance(found[0], (int, np.integer)):
            return found
    raise refusal("wrong-rank", f"found {brief(value)}; expected one entry for each choice")
