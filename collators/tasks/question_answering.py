"""Extractive question answering: where in a context the answer starts and ends."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.parts import Values
from collators.engine.structure import read_kept
from collators.engine.task import Task
from collators.padding.arrays import Array, as_list
from collators.padding.columns import read_column
from collators.padding.fast import INT64
from collators.processors.text_input import TextInput, TextOptions, model_in, texts_in
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer
from collators.text.alignment import Window, covering, windows

if TYPE_CHECKING:
    from typing_extensions import Unpack

_POSITIONS = ("start_positions", "end_positions")
_USUAL_STRIDE = 128
_PASS_RAW = "pass the raw question, context and answers, and the collator finds the tokens"


class QuestionAnsweringParts(NamedTuple):
    text: Tokens  # One entry for each window, as in the other two.
    start: Values | None
    end: Values | None


class QuestionAnsweringCollator(Task[QuestionAnsweringParts]):
    """Batches SQuAD-style rows, or token ids with `start_positions` and `end_positions`.

    A context that does not fit becomes several overlapping windows, so the batch may have more
    rows than it was given. A window without the whole answer points at the classification token.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        stride: The tokens that neighbouring windows share. By default 128, or half a window.
        label_column: The column of answers, if it is not `answers`.
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`.
            `keep=["offset_mapping"]` adds each token's characters in the context, and -1 for
            other tokens.
    """

    expands_rows = True

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        stride: int | None = None,
        label_column: str | None = None,
        **options: Unpack[TextOptions],
    ) -> None:
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        check_count("stride", stride, least=0)
        self._text = TextInput(tokenizer, config, task="question-answering", **for_text)
        padding = self._text.padding
        self._text.padding = replace(padding, values={**padding.values, "offset_mapping": -1})
        self._stride = stride
        self._label_column = label_column
        self._no_answer = self._text.tokenizer.cls_token_id

    def read(self, draft: Draft) -> QuestionAnsweringParts:
        if self._text.is_prepared(draft):
            if not draft.first(*_POSITIONS):
                _expect_answers(draft, _POSITIONS)
            return self._read_windows(draft)
        entries, owners = self._into_windows(draft)
        with draft.split(entries, owners) as inner:
            inner.keep, draft.expanded = draft.keep, inner
            parts = self._read_windows(inner)
            read_kept(inner)
        for part in filter(None, parts):
            part.owners = owners
        return parts

    def finish(self, parts: QuestionAnsweringParts, draft: Draft) -> dict[str, Any]:
        batch = super().finish(parts, draft)
        if self._text.axis.side == "left":
            padding = batch["input_ids"].shape[1] - parts.text.lengths
            batch.update({key: batch[key] + padding for key in _POSITIONS if key in batch})
        return batch

    def _settings(self) -> dict[str, Any]:
        return {"stride": self._stride}

    def _into_windows(self, draft: Draft) -> tuple[list[dict[Any, Any]], list[int]]:
        """The windows of every context, as prepared rows, and the row that each came from."""
        if not getattr(self._text.tokenizer, "is_fast", False):
            raise refusal("bad-option", "finding answers among tokens needs a fast tokenizer")
        findings, names = draft.findings, self._text.find(draft, [("question", "context")])
        questions, contexts = (texts_in(draft, name) for name in names)
        label = draft.find("label_column", self._label_column, ("answers", "answer"))
        if label is None or draft.is_blank(label):
            label, answers = None, [None] * len(draft)
            _expect_answers(draft, ("answers",))
        else:
            answers = draft.each(label, _first_answer)
        options = {"return_offsets_mapping": True, "return_token_type_ids": self._text.has_types}
        encoded = self._text.encoder.rows(names[0], findings, questions, contexts, **options)
        entries: list[dict[Any, Any]] = []
        owners: list[int] = []
        for index, row in enumerate(draft.rows):
            with findings.blaming(label, index):
                span = _characters(answers[index], contexts[index])
            if not findings.is_sound(index):
                continue
            passed = {key: row[key] for key in (*draft.keep, draft.call.id_column) if key in row}
            with findings.blaming(names[0], index):
                found, holds = zip(*self._windows(encoded, index, span, bool(label)), strict=True)
                if span and not any(holds):
                    detail, fix = "no window holds the whole answer", "raise stride or max_length"
                    findings.add("nothing-to-learn", label, index, detail, fix)
                entries += [passed | window for window in found]
                owners += [index] * len(found)
        return entries, owners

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
            if labelled:
                part.update(zip(_POSITIONS, positions, strict=True))
            yield part, holds

    def _cut(self, context: int, rest: int) -> Iterator[Window]:
        limit = self._text.axis.limit or self._text.vocabulary.usual_length or context + rest
        room = limit - rest
        stride = min(_USUAL_STRIDE, room // 2) if self._stride is None else self._stride
        if context > room and not 0 <= stride < room:
            detail = (
                f"with its special tokens it takes {count(rest, 'token')} of {limit}, which leaves "
                f"no room for windows that share {max(stride, 0)}"
            )
            raise refusal("too-long", detail, fix="raise max_length, or lower stride")
        return windows(context, room, stride)

    def _read_windows(self, draft: Draft) -> QuestionAnsweringParts:
        findings, text = draft.findings, self._text.read_ids(draft)
        sizes = text.lengths
        # Positions count from the row's start, so nothing may be taken from there.
        self._text.settle(draft, text, strip_leading=False)
        if not any(map(draft.has_values, _POSITIONS)):
            return QuestionAnsweringParts(text, None, None)
        start, end = (
            read_column(key, draft.values(key), findings, dtype=INT64, rank=0) for key in _POSITIONS
        )
        first, last, kept = start.flat, end.flat, text.lengths
        if self._text.axis.truncate == "left" and (kept < sizes).any():
            raise refusal("bad-option", 'truncation="left" would move the answers; pass raw rows')
        # A row that was cut keeps its closing token, which is no part of an answer.
        reach: Array = np.where(kept < sizes, kept - len(self._text.vocabulary.closing), kept)
        bad_starts, bad_ends = (first < 0) | (first >= sizes), (last < first) | (last >= reach)
        for column, is_bad in ((start, bad_starts), (end, bad_ends)):
            for row in column.sound(findings, is_bad):
                detail = f"it runs from {first[row]} to {last[row]} in {count(kept[row], 'token')}"
                findings.add("bad-answer", column.name, row, detail, _PASS_RAW)
        return QuestionAnsweringParts(text, *map(Values, _POSITIONS, (start, end)))


def _expect_answers(draft: Draft, usual: tuple[str, ...]) -> None:
    # Evaluation rows have many columns and no targets, so only likely names are suspect.
    draft.overlook(key for key in draft.keys if not re.search("answer_|start|span", str(key)))
    draft.expect_labels(usual)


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
