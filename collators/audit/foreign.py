"""Why someone else's collator fails: our rules for its task, and then trial and error."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from collators.audit.trial import Attempt, failure, find_by_trial
from collators.detection import likely_task
from collators.diagnostics.errors import CollationError
from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator
from collators.engine.draft import Draft
from collators.engine.examining import examine
from collators.engine.forms import Forms
from collators.engine.task import Task
from collators.padding.arrays import has_axes
from collators.padding.columns import first_non_finite
from collators.protocols import extractor_of, tokenizer_of
from collators.tasks.auto import TASKS

_DEEPEST = 4  # Levels of a batch that are searched.
# What our collator leaves unread, theirs may well use.
_ABOUT_OUR_READING = ("column-unused",)


def processor_in(collator: Any) -> Any:
    """The processor, tokenizer or extractor that a collator holds."""
    for name in ("processor", "tokenizer", "feature_extractor"):
        held = getattr(collator, name, None)
        if tokenizer_of(held) is not None or extractor_of(held) is not None:
            return held
    return None


def counterpart(collator: Any, rows: list[Any], processor: Any, config: Any) -> Collator:
    """Our collator for the same task, with the same fixed width."""
    options: dict[str, Any] = {}
    if getattr(collator, "padding", None) == "max_length" and getattr(collator, "max_length", None):
        options["max_length"] = collator.max_length
    processor = processor_in(collator) if processor is None else processor
    if processor is not None:
        config = config or getattr(getattr(collator, "model", None), "config", None)
        task = likely_task(
            config=config, processor=processor, collator=inspect.unwrap(collator), rows=rows
        )
        if task is not None:
            with suppress(CollationError):
                return TASKS[task](processor, config, **options)
    return Collator(**options)


def examine_foreign(collator: Any, ours: Collator, rows: list[Any], tried: Attempt) -> Draft:
    """What our rules find in the rows, and why the collator fails on them, if it does."""
    draft = examine(ours, rows)
    found, draft.findings = draft.findings, Findings()
    draft.findings.adopt(found, range(len(rows)), ignore=_ABOUT_OUR_READING)
    if tried.error is None:
        _drop_what_it_copes_with(draft, tried.batch, knows_task=isinstance(ours, Task))
        return draft
    findings, error = draft.findings, tried.error
    sound = [index for index in range(len(rows)) if index not in findings.refused]
    if not sound:
        return draft
    left = [rows[index] for index in sound]
    if remaining := failure(collator, left) if findings.has_errors else error:
        found = Findings()
        find_by_trial(collator, left, remaining, found)
        findings.adopt(found, sound)
    return draft


def _drop_what_it_copes_with(draft: Draft, batch: Any, knows_task: bool) -> None:
    """The collator gave a batch. It reads the rows its own way, so ours may be no judge of it."""
    codes = {each.code for each in draft.diagnostics()}
    if any(code.endswith("-column") for code in codes):
        draft.findings, draft.forms = Findings(), Forms()
    elif not knows_task:
        # Only the faults that raise no error remain, and only if they may have reached the batch.
        silent = {"misaligned", "not-finite"} if _has_non_finite(batch) else {"misaligned"}
        found, draft.findings = draft.findings, Findings()
        draft.findings.adopt(found, range(len(draft)), ignore=codes - silent)
        if isinstance(batch, Mapping):
            draft.forms.forget(lambda fact: str(fact.name).partition(".")[0] not in batch)
        if codes & {"several-ragged-axes", "wrong-size"}:
            draft.forms.forget(lambda fact: fact.aspect == "shape")


def _has_non_finite(value: Any, depth: int = 0) -> bool:
    if has_axes(value):
        return first_non_finite(value) is not None
    if isinstance(value, float):
        return not abs(value) < float("inf")
    members = getattr(value, "__dict__", {}).values()
    if isinstance(value, Mapping):
        members = value.values()
    elif isinstance(value, (list, tuple)):
        members = value
    return depth < _DEEPEST and any(_has_non_finite(each, depth + 1) for each in members)
