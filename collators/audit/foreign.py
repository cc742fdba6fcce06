"""Judges someone else's collator: by its batch if it gives one, and else by why it fails."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from collators.audit.batch import BatchCheck, as_model_gets_it
from collators.audit.comparing import Comparison
from collators.audit.leaves import arrays_in, name_of
from collators.audit.pasted import (
    as_for_any_collator,
    for_any_collator,
    padding_option,
    removed_call,
)
from collators.audit.rates import check_resampling
from collators.audit.sources import Setting
from collators.audit.trial import Attempt, attempt, failure, find_by_trial
from collators.conventions import IGNORE, MODEL_INPUTS
from collators.detection import is_audio_chat, likely_task
from collators.diagnostics.errors import CollationError
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import describe_error, where_raised
from collators.engine.collator import Collator
from collators.engine.draft import Draft
from collators.engine.examining import examine
from collators.engine.forms import Forms
from collators.engine.task import Task
from collators.padding.columns import first_non_finite
from collators.protocols import model_and_config
from collators.tasks.auto import TASKS

# What our collator leaves unread or cannot find, theirs may well use.
_ABOUT_OUR_READING = ("column-unused", "missing-column", "ambiguous-column", "labels-not-found")
_ABOUT_THE_MODELS_LOSS = (
    *("padding-in-loss", "ctc-blank-in-target", "loss-mismatch", "bad-label", "nothing-to-learn"),
    *("labels-already-shifted", "labels-not-shifted", "labels-unrelated", "special-token-missing"),
)
# Faults of a row that padding hides, so that its batch cannot confirm them.
_HIDDEN_IN_A_BATCH = ("empty-text", "silent-audio", "audio-cut-short")


class Foreign:
    """Someone else's collator, beside the one of ours whose rules are held against it."""

    def __init__(self, collator: Any, setting: Setting, check: BatchCheck | None = None) -> None:
        self._collator, self._setting = collator, setting
        self._given = setting.config or getattr(inspect.unwrap(collator), "model", None)
        self._counterparts: dict[str | None, Collator] = {}
        self._check = check or BatchCheck(setting.processor, self._given)

    def counterpart(self, rows: list[Any]) -> Collator:
        """Our collator for the same task, with the same fixed width."""
        collator, processor = inspect.unwrap(self._collator), self._setting.processor
        model, config = model_and_config(None, self._given)
        task = None
        if processor is not None:
            named = collator if model is None else None  # It may be the wrong one for the model.
            task = likely_task(
                model=model, config=config, processor=processor, collator=named, rows=rows
            )
        if task not in self._counterparts:
            options: dict[str, Any] = {}
            if getattr(collator, "padding", None) == "max_length":
                options["max_length"] = getattr(collator, "max_length", None)
            self._counterparts[task] = Collator(**options)
            with suppress(CollationError):
                if task is not None:
                    build = TASKS["audio-chat" if is_audio_chat(task, processor) else task]
                    self._counterparts[task] = build(processor, self._given, **options)
        return self._counterparts[task]

    def examine(self, ours: Collator, rows: list[Any], tried: Attempt, only_causes: bool) -> Draft:
        """The `counterpart`'s draft of the rows, with the findings that hold for their collator.

        Args:
            only_causes: If it failed, say why, and leave its other rows alone.
        """
        draft = examine(ours, rows)
        in_rows = draft.findings
        if tried.error is None:
            comparison = Comparison(self._collator, rows, tried.batch)
            draft.findings = self._review(ours, in_rows, comparison, tried.batch)
            _forget_what_it_copes_with(draft, in_rows, tried.batch, ours)
            return draft
        draft.findings = _reworded(self._causes(ours, rows, tried.error, in_rows))
        left = list(filter(draft.findings.is_sound, range(len(rows))))
        if left and not only_causes:
            others = [rows[index] for index in left]
            if (again := attempt(self._collator, others)).error is None:
                comparison = Comparison(self._collator, others, again.batch)
                draft.findings.adopt(self.review(comparison, again.batch), left)
        return draft

    def review(self, comparison: Comparison, batch: Any) -> Findings:
        """What is wrong with a batch. `batch` is that batch as the model got it."""
        ours = self.counterpart(comparison.rows)
        return self._review(ours, examine(ours, comparison.rows).findings, comparison, batch)

    def _review(
        self, ours: Collator, in_rows: Findings, comparison: Comparison, batch: Any
    ) -> Findings:
        """What ours finds `in_rows` counts only where the batch bears it out."""
        findings, rows = Findings(), range(len(comparison.rows))
        is_conventional = follows_conventions(self._setting, batch)
        if is_conventional:
            findings.adopt(in_rows, rows, _all_but(in_rows, ["misaligned"]))
        findings.adopt(comparison.findings, rows)
        check_resampling(comparison, ours, findings)
        for row in {each.row for each in findings.items() if each.row is not None}:
            findings.excuse(None, row)  # Whatever else is wrong with it follows from this.
        if is_conventional:
            _add_by_row(self._check_batch(batch), comparison.owners, in_rows, findings)
        else:
            findings.adopt(
                in_rows, rows, _all_but(in_rows, self._unseen_faults(ours, in_rows, batch))
            )
            _check_makes_no_nan(comparison, findings)
        return _reworded(findings)

    def _check_batch(self, batch: Any) -> Findings:
        if not self._setting.has_own_loss:
            return self._check(batch)
        batch = as_model_gets_it(batch)
        if (labels := arrays_in(batch).get(("labels",))) is not None and labels.dtype.kind == "i":
            batch["labels"] = np.where(labels < 0, IGNORE, labels)  # It may ignore any of those.
        return self._check(batch).without(_ABOUT_THE_MODELS_LOSS)

    def _unseen_faults(self, ours: Collator, in_rows: Findings, batch: Any) -> list[str]:
        """The codes that count though nothing is known about the batch's keys."""
        codes = list(in_rows.codes)
        if any(code.endswith("-column") for code in codes):  # It reads the rows its own way.
            return []
        if isinstance(ours, Task) and self._setting.is_for_transformers:
            return codes
        return ["misaligned", "not-finite"] if _has_non_finite(batch) else ["misaligned"]

    def _causes(
        self, ours: Collator, rows: list[Any], error: Exception, in_rows: Findings
    ) -> Findings:
        findings = Findings()
        if known := removed_call(error):
            entry, fix = known
            findings.add(entry, None, None, describe_error(error) + where_raised(error), fix)
            return findings
        culprits = self._culprits(rows, in_rows)
        for entry, field, row, detail, fix in in_rows.items():
            is_a_cause = entry.severity == "error" and entry.code not in _ABOUT_OUR_READING
            if is_a_cause and row in culprits:
                findings.add(entry, field, row, detail, fix)
        left = [index for index in range(len(rows)) if index not in findings.refused]
        others = [rows[index] for index in left]
        if others and (remaining := failure(self._collator, others) if findings else error):
            found = Findings()
            name = type(ours).__name__
            find_by_trial(self._collator, others, remaining, found, name, self._setting.removed)
            findings.adopt(found, left)
        return findings

    def _culprits(self, rows: list[Any], in_rows: Findings) -> set[int]:
        """The rows that our rules refuse, and that this collator cannot cope with either."""
        sound = [rows[index] for index in range(len(rows)) if index not in in_rows.refused]
        if not sound:
            is_raw = isinstance(rows[0], Mapping) and rows[0].keys().isdisjoint(MODEL_INPUTS)
            error = failure(self._collator, rows)
            is_option = error is not None and padding_option(error) is not None
            return set() if is_raw or is_option else in_rows.refused
        return {row for row in in_rows.refused if failure(self._collator, [sound[0], rows[row]])}


def follows_conventions(setting: Setting, batch: Any) -> bool:
    """Whether the batch is for a transformers model, whose rules `check_batch` knows."""
    if not (setting.is_for_transformers and hasattr(batch, "keys")):
        return False
    return not as_model_gets_it(batch).keys().isdisjoint((*MODEL_INPUTS, "labels"))


def _add_by_row(
    by_slot: Findings, owners: list[int | None], in_rows: Findings, findings: Findings
) -> None:
    """Add what the batch shows. A row's own wording comes first: it has the user's column."""
    owner_of: dict[int | None, int | None] = dict(enumerate(owners))
    in_batch = [each._replace(row=owner_of.get(each.row)) for each in by_slot.items()]
    shown = {(each.entry.code, each.row) for each in in_batch}
    for each in in_rows.items():
        code = each.entry.code
        is_shown = (code, each.row) in shown or (code, None) in shown
        if code in _HIDDEN_IN_A_BATCH or (is_shown and code not in _ABOUT_OUR_READING):
            findings.add(*each)
    said = {(each.entry.code, each.row) for each in findings.items()}
    settled = in_rows.refused & findings.refused
    for each in in_batch:
        is_said = any(code == each.entry.code and each.row in (row, None) for code, row in said)
        if not is_said and each.row not in settled:
            findings.add(*each)


def _all_but(findings: Findings, codes: Collection[str]) -> set[str]:
    return findings.codes.difference(codes).union(_ABOUT_OUR_READING)


def _reworded(findings: Findings) -> Findings:
    reworded = Findings()
    reworded.cause = findings.cause
    for entry, field, row, detail, fix in findings.items():
        reworded.add(
            as_for_any_collator(entry), field, row, detail, _fix_for(entry.code, field, fix)
        )
    return reworded


def _fix_for(code: str, field: str | None, fix: str) -> str:
    if (code, field) == ("wrong-size", "input_features"):
        return "use the model's own extractor, with its default padding"
    return for_any_collator(fix)


def _forget_what_it_copes_with(draft: Draft, in_rows: Findings, batch: Any, ours: Collator) -> None:
    """It gave a batch. Rows that ours could not put together may be no trouble to it."""
    codes = in_rows.codes
    if any(code.endswith("-column") for code in codes):
        draft.forms = Forms()
    elif not isinstance(ours, Task):
        if isinstance(batch, Mapping):
            draft.forms.forget(lambda fact: str(fact.name).partition(".")[0] not in batch)
        if codes & {"several-ragged-axes", "wrong-size"}:
            draft.forms.forget(lambda fact: fact.aspect == "shape")


def _check_makes_no_nan(comparison: Comparison, findings: Findings) -> None:
    """As dividing a silent clip by its deviation does. A row alone has no padding to excuse it."""
    for row, arrays in comparison.alone.items():
        for path, values in arrays.items():
            if findings.is_sound(row) and values.dtype.kind == "f" and np.isnan(values).all():
                detail = "the collator makes NaN of it, as by dividing 0 by 0"
                findings.add("not-finite", name_of(path), row, detail)


def _has_non_finite(batch: Any) -> bool:
    floats = [each for each in arrays_in(batch).values() if each.dtype.kind == "f"]
    return any(first_non_finite(each) is not None for each in floats)
