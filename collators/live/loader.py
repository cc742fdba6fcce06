"""Decides which batches of one DataLoader get the dear checks."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from collators.audit.batch import BatchCheck, BuiltCollators
from collators.audit.foreign import follows_conventions
from collators.audit.isolation import isolated, quietly
from collators.audit.leaves import arrays_in
from collators.audit.sources import Setting
from collators.live.reviewing import Case, Use, review, why_it_failed
from collators.live.teller import Teller
from collators.live.uses import WaitingRoom, setting_of, trainer_of, use_by

FIRST_BATCHES = 3
MOST_REVIEWS = 25  # Of later batches, for faults that have been reported already.


class LoaderWatch:
    """What is known of one loader, over all its epochs. It keeps no model alive.

    The first batches are reviewed. Later ones get a quick look, and a review if it finds a fault.
    """

    def __init__(self, name: str, teller: Teller) -> None:
        self.name, self._teller = name, teller
        self.unreviewed = FIRST_BATCHES
        self._later_reviews = 0
        self._waiting_room = WaitingRoom(self._review, partial(teller.guarding, name))
        self._cleared: set[str] = set()  # Suspicions that a review did not bear out.
        self._confirmed: set[str] = set()
        # What the quick looks need to know.
        self._setting = Setting()
        self._model: Callable[[], Any] = lambda: None
        self._built: BuiltCollators = {}

    @property
    def knows_the_model(self) -> bool:
        return self._model() is not None

    def failed(self, case: Case, error: Exception, taken: Collection[Any]) -> None:
        setting = setting_of(case)
        with quietly():
            found = why_it_failed(case, setting, error, taken)
        self._teller.of_failure(self.name, case.place, found)

    def delivered(self, case: Case) -> None:
        self._waiting_room.count_batch()
        case.is_early = self.unreviewed > 0
        self.unreviewed -= 1
        if not case.is_early:
            case.suspicions = self._quick_look(case) - self._cleared
            if self._later_reviews >= MOST_REVIEWS:
                case.suspicions -= self._confirmed
            if not case.suspicions:
                return
            self._later_reviews += 1
        if trainer := trainer_of(case.collator):
            self._review(case, use_by(trainer, case))
        else:
            self._waiting_room.admit(case)

    def close(self) -> None:
        self._waiting_room.close()

    def _quick_look(self, case: Case) -> set[str]:
        signs = {f"{rate} Hz" for rate in case.fetch.rates}
        if case.fetch.is_uneven:
            signs.add("misaligned")
        if follows_conventions(self._setting, case.batch):
            check = BatchCheck(self._setting.processor, self._model(), built=self._built)
            return signs | check(case.batch).codes
        # Told apart, since a batch may be padded with infinity and yet get a NaN.
        for path, values in arrays_in(case.batch).items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                signs.add(f"{'NaN' if np.isnan(values).any() else 'infinity'} in {path}")
        return signs

    def _review(self, case: Case, use: Use) -> None:
        setting = use.setting
        if use.model is not None or self._model() is None:
            self._remember(setting)
        check = BatchCheck(setting.processor, setting.config, built=self._built)
        if case.is_early and follows_conventions(setting, use.as_given):
            with quietly():
                check(use.as_given)  # What it builds is kept for the quick looks.
        found = isolated(partial(review, case, use, check), case.batch, use.model)
        if found:
            self._confirmed |= case.suspicions
        else:
            self._cleared |= case.suspicions
        self._teller.of_findings(self.name, case.place, found)

    def _remember(self, setting: Setting) -> None:
        if setting.config is not self._model():
            self._built = {}
        self._model = (lambda: None) if setting.config is None else weakref.ref(setting.config)
        self._setting = replace(setting, config=None)
