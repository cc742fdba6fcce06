"""What any callable makes of some rows: one of our collators, code around one, or another's."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from collators.audit.comparing import Comparison
from collators.audit.corpus import CORPUS_CODES, TRAITS, traits_of
from collators.audit.foreign import Foreign
from collators.audit.sources import Setting
from collators.audit.trial import Attempt, attempt, find_by_trial
from collators.diagnostics.errors import CollationError
from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator, is_plain
from collators.engine.draft import Call, Draft
from collators.engine.examining import examine
from collators.engine.forms import Form
from collators.engine.randomness import Randomness
from collators.engine.task import Task
from collators.engine.watching import Sighting, places_of
from collators.padding.arrays import Array
from collators.padding.columns import commonest

_TELL_THE_AXIS = "say which axis is time, with axis= or a Field"


@dataclass
class Verdict:
    draft: Draft
    lengths: Array
    sampling_rate: int | None = None
    ignored_codes: Sequence[str] = ()
    traits: Array | None = None
    #: For someone else's audio collator, whose report counts samples and states no rate.
    unstated_rate: int | None = None


class Judge:
    """Judges the very callable that it is given.

    Attributes:
        ours: The collator of ours that it is, or that it says it wraps.
        is_plain: Whether none of the user's code runs around that collator's rules.
    """

    def __init__(self, collator: Any, setting: Setting) -> None:
        self._collator, self.setting = collator, setting
        self.foreign = Foreign(collator, setting)
        inner = inspect.unwrap(collator)
        self.ours = inner if isinstance(inner, Collator) else None
        self.is_plain = is_plain(collator)
        self._has_padded = False

    def __call__(self, rows: list[Any], only_causes: bool = False) -> Verdict:
        """With `only_causes`, of a collator that fails nothing is said but why it does."""
        collator = self._collator
        if self.is_plain:
            draft = examine(collator, rows)
            self._try_small_batches(rows, draft)
            lengths = collator.lengths_in(draft)
            return Verdict(
                draft,
                lengths,
                collator.sampling_rate,
                collator.ignored_codes,
                traits_of(collator, draft),
            )
        tried = attempt(collator, rows)
        if self._reaches_ours(rows, tried):
            return _Wrapped(collator, rows).verdict(tried)
        ours = self.foreign.counterpart(rows)
        draft = self.foreign.examine(ours, rows, tried, only_causes)
        return Verdict(
            draft,
            ours.lengths_in(draft),
            traits=traits_of(ours, draft),
            unstated_rate=ours.sampling_rate,
        )

    def _try_small_batches(self, rows: list[Any], draft: Draft) -> None:
        """Find what only a row's batch mates hide, and what fails only in the padding."""
        collator, findings = self._collator, draft.findings
        chosen = set(draft.forms.doubtful)
        if not self._has_padded:  # One sound row is padded, as a trial.
            chosen.update(islice(filter(findings.is_sound, range(len(rows))), 1))
        for index in filter(findings.is_sound, sorted(chosen)):
            alone = examine(collator, [rows[index]])
            errors = [each for each in alone.diagnostics() if each.severity == "error"]
            for each in errors:
                detail = f"in a batch of equally long rows, {each.details[0].partition(': ')[2]}"
                findings.add(each.code, each.field, index, detail, _TELL_THE_AXIS)
            if not errors and not self._has_padded:
                self._has_padded = True
                try:
                    collator.batch_of(alone)
                except CollationError as error:
                    findings.blame(error, None, None)

    def _reaches_ours(self, rows: list[Any], tried: Attempt) -> bool:
        if self.ours is not None:
            return True
        sightings = tried.sightings
        if tried.error is not None and not sightings:
            # A wrapper may have failed on one row before it got that far.
            sightings = next(
                filter(None, (_alone(self._collator, row).sightings for row in rows)), []
            )
        if self.setting.processor is not None:
            # It does the task itself, unless it leaves more than some side column to ours.
            return any(isinstance(each.collator, Task) for each in sightings)
        return bool(sightings)


class _Wrapped:
    """Follows rows through the user's code into our collator, and its findings back."""

    def __init__(self, collator: Any, rows: list[Any]) -> None:
        self._collator, self._rows = collator, rows
        draft = Draft(rows, Call("inspect", Randomness(None)))
        self._traits = np.zeros(len(rows), TRAITS)
        self._verdict = Verdict(draft, np.zeros(len(rows), np.int64), traits=self._traits)
        self._findings = draft.findings
        self._forms: dict[int, tuple[Form, ...]] = {}  # What each row looked like alone.

    def verdict(self, tried: Attempt) -> Verdict:
        sightings = _that_count(tried)
        places = [places_of(each.rows, tried.rows) for each in sightings]
        if sightings and None not in places:
            for each, owners in zip(sightings, places, strict=True):
                self._take(each, owners or [])
        else:
            self._follow_each_row(tried)
        if tried.error is not None or any(each.draft.findings.has_errors for each in sightings):
            self._explain_the_rest()
        else:
            comparison = Comparison(self._collator, self._rows, tried.batch)
            self._findings.adopt(comparison.findings, range(len(self._rows)))
        return self._verdict

    def _follow_each_row(self, together: Attempt) -> None:
        """The code made rows of its own, in any order. Alone, a row cannot be mistaken."""
        for index, row in enumerate(self._rows):
            alone = _alone(self._collator, row)
            self._forms[index] = tuple(each.draft.forms.shared() for each in alone.sightings)
            for each in _that_count(alone):
                self._take(each, [index] * len(each.rows))
            is_cause = together.error is not None and self._findings.is_sound(index)
            if alone.error is not None and is_cause and not _was_filtered_out(alone.error):
                self._findings.blame(alone.error, None, index)

    def _explain_the_rest(self) -> None:
        """Call it on the rows that are sound so far. They may still clash with each other."""
        sound = list(filter(self._findings.is_sound, range(len(self._rows))))
        if not sound:
            return
        tried = attempt(self._collator, [self._rows[index] for index in sound])
        refusing = [each for each in _that_count(tried) if each.draft.findings.has_errors]
        for each in refusing:
            self._take_clash(each, sound, tried)
        if tried.error is None or refusing or _was_filtered_out(tried.error):
            return
        if isinstance(tried.error, CollationError):
            self._findings.blame(tried.error, None, None)
        else:
            found = Findings()
            find_by_trial(self._collator, tried.rows, tried.error, found)
            self._findings.adopt(found, sound)

    def _take_clash(self, sighting: Sighting, sound: list[int], tried: Attempt) -> None:
        findings = sighting.draft.findings
        if places := places_of(sighting.rows, tried.rows):
            self._findings.adopt(findings, [sound[at] for at in places])
            return
        # Each row that looked unlike most is tried beside two copies of one that did not.
        usual = commonest(self._forms.get(index) for index in sound)
        typical = next(self._rows[index] for index in sound if self._forms.get(index) == usual)
        odd = [index for index in sound if self._forms.get(index) != usual]
        for index in odd:
            for each in attempt(self._collator, [typical, typical, self._rows[index]]).sightings:
                self._findings.adopt(each.draft.findings, [index] * len(each.rows))
        if all(map(self._findings.is_sound, odd)):
            self._findings.absorb(findings.diagnostics(), None, None)

    def _take(self, sighting: Sighting, owners: list[int]) -> None:
        ours, draft, verdict = sighting.collator, sighting.draft, self._verdict
        self._findings.adopt(draft.findings, owners, ignore=ours.ignored_codes)
        verdict.draft.unknown.update(draft.unknown)
        verdict.draft.forms.adopt(draft.forms, owners, seen_by=type(ours).__name__)
        verdict.draft.call.id_column = draft.call.id_column
        # Of several collators, one for audio gives the lengths.
        if ours.sampling_rate or not verdict.sampling_rate:
            verdict.sampling_rate = ours.sampling_rate
            np.maximum.at(verdict.lengths, owners, ours.lengths_in(draft))
            self._traits[owners] = traits_of(ours, draft)
        verdict.ignored_codes = (
            *verdict.ignored_codes,
            *CORPUS_CODES.intersection(ours.ignored_codes),
        )


def _alone(collator: Any, row: Any) -> Attempt:
    """A call with nothing but this row. Code that mixes rows may need several copies of it."""
    for copies in (1, 2, 4):
        tried = attempt(collator, [row] * copies)
        if tried.sightings:
            break
    return tried


def _that_count(tried: Attempt) -> list[Sighting]:
    """The calls to our collators, but not those whose refusal the user's code caught."""
    if tried.error is not None:
        return tried.sightings
    return [
        each
        for each in tried.sightings
        if each.collator.on_error == "skip" or not each.draft.findings.has_errors
    ]


def _was_filtered_out(error: Exception) -> bool:
    found = error.diagnostics if isinstance(error, CollationError) else ()
    return any(each.code == "empty-batch" for each in found)
