"""Decides which batches of one DataLoader get the dear checks."""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import Any

from collators.audit.asking import Feed, usual_feed
from collators.audit.batch import BatchCheck, BuiltCollators
from collators.audit.foreign import Foreign, follows_conventions, has_non_finite
from collators.audit.isolation import isolated, quietly
from collators.audit.leaves import arrays_in
from collators.audit.sources import Setting, setting_in
from collators.audit.trial import copied
from collators.diagnostics.diagnostic import Diagnostic
from collators.live import surroundings
from collators.live.calls import Arguments, NextCall, feed_of, is_given
from collators.live.reviewing import Case, check_has_labels, review, why_it_failed
from collators.live.teller import Teller

FIRST_BATCHES = 3
_MOST_REVIEWS = 25  # Of later batches, for faults that have been reported already.
_MOST_WAITING = 2  # accelerate reads one batch ahead.
# They hold for the model's own loss. A loop that keeps the labels from the model has another.
_ABOUT_THE_LOSS = (
    *("padding-in-loss", "negative-id", "ctc-blank-in-target", "loss-mismatch", "bad-label"),
    *("labels-already-shifted", "labels-not-shifted", "labels-unrelated", "special-token-missing"),
)


class LoaderWatch:
    """What is known of one loader, over all its epochs. It keeps no model alive.

    The first batches are reviewed. Later ones get a quick look, and a review if it finds a fault.
    """

    def __init__(self, name: str, teller: Teller) -> None:
        self.name, self._teller = name, teller
        self.unreviewed = FIRST_BATCHES
        self._reviews = 0
        self._setting = Setting()
        self._model: Any = lambda: None
        self._built: BuiltCollators = {}
        self._cleared: set[str] = set()  # Suspicions that a review did not bear out.
        self._reported: set[str] = set()
        self._waiting: list[Case] = []
        self._waited = 0
        self._next_call: NextCall | None = None
        self._feeds_no_model = False

    def failed(self, case: Case, error: Exception) -> None:
        trainer = surroundings.running_trainer()
        setting = self._setting_in(trainer, case) if trainer else self._plain_setting(case, None)
        with quietly():
            found = why_it_failed(case, setting, error)
        self._teller.of_failure(self.name, case.place, found)

    def delivered(self, case: Case) -> None:
        case.is_early = self.unreviewed > 0
        self.unreviewed -= 1
        if not case.is_early:
            case.suspicions = self._quick_look(case) - self._cleared
            if self._reviews >= _MOST_REVIEWS:
                case.suspicions -= self._reported
            if not case.suspicions:
                if self._waiting:
                    self._stop_waiting_for(self._waiting[:1] if self._is_overdue() else [])
                return
            self._reviews += 1
        trainer = surroundings.running_trainer()
        if trainer is not None and trainer.data_collator is case.collator:
            self._review_for(trainer, case)
        else:
            self._wait_for_the_model(case)

    def close(self) -> None:
        self._stop_waiting_for(self._waiting)

    def _quick_look(self, case: Case) -> set[str]:
        codes = {f"{rate} Hz" for rate in case.fetch.rates}
        if case.fetch.is_uneven:
            codes.add("misaligned")
        if follows_conventions(self._setting, case.batch):
            check = BatchCheck(self._setting.processor, self._model(), built=self._built)
            return codes | check(case.batch).codes
        return codes | ({"not-finite"} if has_non_finite(case.batch) else set())

    # Under Trainer, the model gets the batch as it is.

    def _setting_in(self, trainer: Any, case: Case) -> Setting:
        is_training = trainer.model.training
        dataset = trainer.train_dataset if is_training else trainer.eval_dataset
        setting = setting_in(trainer, case.collator, trainer.model, dataset)
        return self._with_a_processor(setting, case)

    def _review_for(self, trainer: Any, case: Case) -> None:
        feed = usual_feed(trainer.model, arrays_in(case.batch))
        setting = self._setting_in(trainer, case)
        self._review(case, setting, case.batch, trainer.model, feed, trainer=trainer)

    # In a loop of the user's own, the review waits to see what the model gets.

    def _plain_setting(self, case: Case, model: Any) -> Setting:
        return self._with_a_processor(replace(Setting.of(case.collator, model), removed=()), case)

    def _with_a_processor(self, setting: Setting, case: Case) -> Setting:
        if setting.processor is not None or setting.config is None:
            return setting
        return replace(setting, processor=surroundings.processor_at_hand(case.dataset))

    def _wait_for_the_model(self, case: Case) -> None:
        case.batch = copied(case.batch)  # The loop may change it in place.
        self._waiting.append(case)
        self._waited = 0
        self._remove_hooks()
        models = surroundings.models_at_hand()
        self._feeds_no_model = not models
        self._next_call = NextCall(models, self._model_called)
        self._stop_waiting_for(self._waiting[:-_MOST_WAITING])

    def _is_overdue(self) -> bool:
        self._waited += 1
        return self._waited >= _MOST_WAITING

    def _model_called(self, model: Any, arguments: Arguments) -> None:
        with self._teller.guarding(self.name):
            for at, case in enumerate(self._waiting):
                if is_given(batch := arrays_in(case.batch), arguments):
                    self._feeds_no_model = False
                    del self._waiting[at]
                    self._stop_waiting_for(self._waiting[:at])
                    self._review_call(case, model, arguments, feed_of(batch, arguments))
                    return

    def _review_call(self, case: Case, model: Any, arguments: Arguments, feed: Feed | None) -> None:
        setting = self._plain_setting(case, model)
        as_given = {name: value for name, value in arguments.items() if value is not None}
        ignored: tuple[str, ...] = ()
        if setting.config is None:
            as_given = case.batch
        elif "labels" not in as_given and hasattr(case.batch, "keys") and "labels" in case.batch:
            as_given["labels"], ignored = case.batch["labels"], _ABOUT_THE_LOSS
        self._review(case, setting, as_given, model, feed, ignored)

    def _stop_waiting_for(self, cases: list[Case]) -> None:
        """No model was seen to get these. If there is one, nothing is known of its conventions."""
        self._waiting = [each for each in self._waiting if not any(each is case for case in cases)]
        if not self._waiting:
            self._remove_hooks()
        for case in cases:
            setting = self._plain_setting(case, None)
            if not self._feeds_no_model:
                setting = replace(setting, is_for_transformers=False)
            self._review(case, setting, case.batch, None, None)

    def _remove_hooks(self) -> None:
        if self._next_call is not None:
            self._next_call.remove()
            self._next_call = None

    def _review(
        self,
        case: Case,
        setting: Setting,
        as_given: Any,
        model: Any,
        feed: Feed | None,
        ignored: tuple[str, ...] = (),
        trainer: Any = None,
    ) -> None:
        if model is not None or self._model() is None:
            self._remember(setting)
        check = BatchCheck(setting.processor, setting.config, built=self._built)
        if case.is_early and follows_conventions(setting, as_given):
            with quietly():
                check(as_given)  # What it builds is kept for the quick looks.

        def work() -> list[Diagnostic]:
            foreign = Foreign(case.collator, setting, check)
            findings = review(case, foreign, as_given, model, feed if case.is_early else None)
            if trainer is not None:
                check_has_labels(case, trainer, setting, findings)
            return case.diagnostics(findings.without(ignored))

        # The next call of the model must not be taken for the loop's own.
        self._remove_hooks()
        found = isolated(work, case.batch, model if case.is_early else None)
        if self._waiting:
            self._next_call = NextCall(surroundings.models_at_hand(), self._model_called)
        codes = {each.code for each in found}
        if not codes:
            self._cleared |= case.suspicions
        self._reported |= codes | (case.suspicions if codes else set())
        self._teller.of_findings(self.name, case.place, found)

    def _remember(self, setting: Setting) -> None:
        if setting.config is not self._model():
            self._built = {}
        self._model = (lambda: None) if setting.config is None else weakref.ref(setting.config)
        self._setting = replace(setting, config=None)
