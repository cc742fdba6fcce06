"""Learns what becomes of a batch: from the Trainer, or by waiting for a loop to call its model."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from collators.audit.asking import usual_feed
from collators.audit.leaves import arrays_in
from collators.audit.sources import Setting, removed_by, setting_in, unwrapped
from collators.audit.trial import copied
from collators.live import surroundings
from collators.live.calls import Arguments, NextCall, feed_of, is_given
from collators.live.reviewing import Case, Use

_PATIENCE = 2  # In batches. accelerate reads one ahead.


def trainer_of(collator: Any) -> Any:
    """The running Trainer, if this is its collator."""
    trainer = surroundings.running_trainer()
    return trainer if trainer is not None and trainer.data_collator is collator else None


def setting_of(case: Case, model: Any = None) -> Setting:
    if trainer := trainer_of(case.collator):
        dataset = trainer.train_dataset if trainer.model.training else trainer.eval_dataset
        setting = setting_in(trainer, case.collator, trainer.model, dataset)
    else:
        removed = removed_by(unwrapped(case.collate_fn)[1], case.dataset)
        setting = replace(Setting.of(case.collator, model), removed=removed)
    if setting.processor is None and setting.config is not None:
        return replace(setting, processor=surroundings.processor_at_hand(case.dataset))
    return setting


def use_by(trainer: Any, case: Case) -> Use:
    """Under Trainer, the model gets the batch as it is."""
    feed = usual_feed(trainer.model, arrays_in(case.batch))
    return Use(setting_of(case), case.batch, trainer.model, feed, trainer=trainer)


def _use_in_call(case: Case, model: Any, arguments: Arguments) -> Use:
    use = Use(setting_of(case, model), case.batch, model, feed_of(arrays_in(case.batch), arguments))
    if use.setting.config is not None:
        use.as_given = {name: value for name, value in arguments.items() if value is not None}
        if "labels" not in use.as_given and hasattr(case.batch, "keys") and "labels" in case.batch:
            use.as_given["labels"] = case.batch["labels"]
            use.setting = replace(use.setting, has_own_loss=True)
    return use


class WaitingRoom:
    """Holds batches until a model is called with them, or until that is no longer likely.

    Args:
        guard: Is put around whatever happens within a call to a model.
    """

    def __init__(
        self, review: Callable[[Case, Use], None], guard: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._review, self._guard = review, guard
        self._waiting: list[tuple[Case, int]] = []  # Each with the batch at which it is given up.
        self._batches = 0
        self._next_call: NextCall | None = None
        self._has_seen_a_model = False

    def count_batch(self) -> None:
        self._batches += 1
        while self._waiting and self._waiting[0][1] <= self._batches:
            self._give_up_first()

    def admit(self, case: Case) -> None:
        case.batch = copied(case.batch)  # The loop may change it in place.
        self._waiting.append((case, self._batches + _PATIENCE))
        self._listen()

    def close(self) -> None:
        while self._waiting:
            self._give_up_first()

    def _listen(self) -> None:
        self._stop_listening()
        models = surroundings.models_at_hand()
        self._has_seen_a_model |= bool(models)
        self._next_call = NextCall(models, self._model_called)

    def _stop_listening(self) -> None:
        if self._next_call is not None:
            self._next_call.remove()
            self._next_call = None

    def _model_called(self, model: Any, arguments: Arguments) -> None:
        with self._guard():
            for at, (case, _) in enumerate(self._waiting):
                if is_given(arrays_in(case.batch), arguments):
                    del self._waiting[at]
                    self._stop_listening()  # The review runs the model too.
                    self._review(case, _use_in_call(case, model, arguments))
                    if self._waiting:
                        self._listen()
                    return

    def _give_up_first(self) -> None:
        case, _ = self._waiting.pop(0)
        if not self._waiting:
            self._stop_listening()
        setting = setting_of(case)
        if self._has_seen_a_model:  # It gets the batch in a form that we did not see.
            setting = replace(setting, is_for_transformers=False)
        self._review(case, Use(setting, case.batch))
