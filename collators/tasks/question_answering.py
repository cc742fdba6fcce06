"""Extractive question answering: where in a context the answer starts and ends."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.engine.fields import each_value
from collators.padding.arrays import as_list
from collators.padding.columns import read_column
from collators.padding.fast import INT64
from collators.protocols import Config, Tokenizer, tokenizer_of
from collators.tasks.text_base import TextCollator, TextOptions
from collators.text.alignment import Window, covering, windows

if TYPE_CHECKING:
    from typing_extensions import Unpack

_POSITIONS = ("start_positions", "end_positions")
_USUAL_STRIDE = 128


class QuestionAnsweringCollator(TextCollator):
    """Batches SQuAD-style rows, or token ids with `start_positions` and `end_positions`.

    A context that does not fit becomes several overlapping windows, so the batch may have more
    rows than it was given. A window without the whole answer points at the classification token.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        stride: The tokens that neighbouring windows share. By default 128, or half a window.
        label_column: The column of answers, if it is not `answers`.
        options: Those of every text collator. `keep=["offset_mapping"]` adds each token's
            characters in the context, and -1 for other tokens.
    """

    _expands_rows = True

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        stride: int | None = None,
        label_column: str | None = None,
        **options: Unpack[TextOptions],
    ) -> None:
        super().__init__(tokenizer, config, **options)
        check_count("stride", stride, least=0)
        self._stride = stride
        self._label_column = label_column
        self._pad_values["offset_mapping"] = -1
        self._no_answer = tokenizer_of(tokenizer).cls_token_id

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        if self._is_prepared(draft):
            self._process_windows(draft)
            if not draft.first(*_POSITIONS):
                self._expect_answers(draft, _POSITIONS)
            return
        if not getattr(tokenizer_of(self.tokenizer), "is_fast", False):
            raise refusal("bad-option", "finding answers among tokens needs a fast tokenizer")
        findings, names = draft.findings, self._find_text(draft, [("question", "context")])
        if len(names) != 2:
            raise refusal("bad-option", "text_column takes two names: the question and the context")
        questions, contexts = (self._texts(draft, name) for name in names)
        label = draft.find("label_column", self._label_column, ("answers", "answer"))
        label = None if label is None or draft.is_blank(label) else label
        answers = each_value(_first_answer, label, draft.values(label), findings) if label else None
        encoded = self._encoder(
            questions, contexts, return_offsets_mapping=True, return_token_type_ids=self._type_ids
        )
        parts: list[dict[Any, Any]] = []
        owners = []
        for index, row in enumerate(draft.rows):
            span = None
            with findings.blaming(label, index):
                span = _characters(answers[index], contexts[index]) if answers else None
            if index not in findings.refused:
                passed = {key: row[key] for key in (*self._keep, self._id_column) if key in row}
                with findings.blaming(names[0], index):
                    found, holds = zip(
                        *self._windows(encoded, index, span, bool(label)), strict=True
                    )
                    if span and not any(holds):
                        detail = "no window holds the whole answer"
                        findings.add(
                            "nothing-to-learn", label, index, detail, "raise stride or max_length"
                        )
                    parts += [passed | window for window in found]
                    owners += [index] * len(found)
        draft.in_parts(parts, owners, self._process_windows)
        if label is None:
            self._expect_answers(draft, ("answers",))

    def _expect_answers(self, draft: Draft, usual: tuple[str, ...]) -> None:
        # Evaluation rows have many columns and no targets, so only likely names are suspect.
        harmless = [key for key in draft.keys if not re.search("answer_|start|span", str(key))]
        draft.expect_labels(usual, harmless)

    def _windows(
        self, encoded: Any, row: int, span: tuple[int, int] | None, labelled: bool
    ) -> Iterator[tuple[dict[str, Any], bool]]:
        """Each window, and whether it holds the answer."""
        inside = [at for at, text in enumerate(encoded.sequence_ids(row)) if text == 1]
        columns = {key: encoded[key][row] for key in encoded if key != "offset_mapping"}
        total = len(columns["input_ids"])
        first, stop = (inside[0], inside[-1] + 1) if inside else (total, total)
        offsets = encoded["offset_mapping"][row][first:stop]
        columns["offset_mapping"] = [(-1, -1)] * first + offsets + [(-1, -1)] * (total - stop)
        answer = span and covering(offsets, *span)
        for window in self._cut(len(offsets), total - len(offsets)):
            part: dict[str, Any] = {
                key: cells[:first]
                + cells[first + window.start : first + window.stop]
                + cells[stop:]
                for key, cells in columns.items()
            }
            holds = bool(answer and window.start <= answer.start and answer.stop <= window.stop)
            if answer and holds:
                shift = first - window.start
                positions = (answer.start + shift, answer.stop - 1 + shift)
            else:
                ids = part["input_ids"]
                positions = (ids.index(self._no_answer) if self._no_answer in ids else 0,) * 2
            yield part | dict(zip(_POSITIONS, positions, strict=True)) if labelled else part, holds

    def _cut(self, context: int, rest: int) -> Iterator[Window]:
        limit = self._axis.limit or self._vocabulary.usual_length or context + rest
        room = limit - rest
        stride = min(_USUAL_STRIDE, room // 2) if self._stride is None else self._stride
        if context > room and not 0 <= stride < room:
            detail = (
                f"with its special tokens it takes {count(rest, 'token')} of {limit}, which leaves "
                f"no room for windows that share {max(stride, 0)}"
            )
            raise refusal("too-long", detail, fix="raise max_length, or lower stride")
        return windows(context, room, stride)

    def _process_windows(self, draft: Draft) -> None:
        findings, tokens = draft.findings, self._read_ids(draft)
        sizes = tokens.ids.lengths
        # Positions count from the row's start, so nothing may be taken from there.
        self._settle(draft, tokens, strip_leading=False)
        if not any(key in draft.keys and not draft.is_blank(key) for key in _POSITIONS):
            return
        start, end = (
            read_column(key, draft.values(key), findings, dtype=INT64, rank=0) for key in _POSITIONS
        )
        first, last = start.flat, end.flat
        kept = tokens.ids.lengths
        if self._axis.truncate == "left" and (kept < sizes).any():
            raise refusal("bad-option", 'truncation="left" would move the answers; pass raw rows')
        # A row that was cut keeps its closing token, which is no part of an answer.
        reach = kept - len(self._vocabulary.closing) * (kept < sizes)
        for column, odd in (
            (start, (first < 0) | (first >= sizes)),
            (end, (last < first) | (last >= reach)),
        ):
            for row in column.sound(findings, odd):
                detail = f"it runs from {first[row]} to {last[row]} in {count(kept[row], 'token')}"
                fix = (
                    "pass the raw question, context and answers, and the collator finds the tokens"
                )
                findings.add("bad-answer", column.name, row, detail, fix)
        draft.columns.update(zip(_POSITIONS, (start, end), strict=True))

    def _finish(self, draft: Draft) -> dict[str, Any]:
        batch = super()._finish(draft)
        if self._axis.side == "left":
            padding = batch["input_ids"].shape[1] - draft.state["input"].ids.lengths
            batch.update({key: batch[key] + padding for key in _POSITIONS if key in batch})
        return batch


def _first_answer(answers: Any) -> tuple[Any, Any] | None:
    """The text and start of the answer to train on, from a dict of lists or a list of dicts."""
    if isinstance(answers := as_list(answers), (list, tuple)):
        if not answers:
            return None
        answers = answers[0]
    if not (isinstance(answers, Mapping) and "text" in answers and "answer_start" in answers):
        raise refusal("bad-answer", f'found {brief(answers)}; expected "text" and "answer_start"')
    text, start = answers["text"], answers["answer_start"]
    if isinstance(text, str):
        return text, start
    return (text[0], start[0]) if len(text) else None


def _characters(answer: tuple[Any, Any] | None, context: str) -> tuple[int, int] | None:
    if answer is None or not context:
        return None
    text, start = answer[0], answer[1].item() if hasattr(answer[1], "item") else answer[1]
    if not (isinstance(text, str) and text.strip() and isinstance(start, Integral)):
        raise refusal("bad-answer", f"found {brief(text)} at {brief(start)}")
    start = int(start)
    if start < 0 or (there := context[start : start + len(text)]) != text:
        seen = f"the context has {brief(there)} there" if start >= 0 else "that is no position"
        raise refusal("bad-answer", f"{brief(text)} is said to start at {start:,}; {seen}")
    return start + len(text) - len(text.lstrip()), start + len(text.rstrip())
