"""Sees which model a loop gives its batch to, and in what form: the loop may mend a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from collators.audit.asking import Feed, parameters_of
from collators.audit.leaves import Arrays, arrays_in
from collators.protocols import is_a

Arguments = dict[str, Any]


class NextCall:
    """Tells `notice` of the calls to some models, until it is removed."""

    def __init__(self, models: Iterable[Any], notice: Callable[[Any, Arguments], None]) -> None:
        self._notice = notice
        self._handles = [
            model.register_forward_pre_hook(self, with_kwargs=True)
            for model in models
            # A hook would fail on these, or be compiled with them.
            if not is_a(model, "ScriptModule") and model._compiled_call_impl is None
        ]

    def __call__(self, model: Any, positional: tuple[Any, ...], named: Arguments) -> None:
        self._notice(model, dict(zip(parameters_of(model), positional, strict=False)) | named)

    def __reduce__(self) -> tuple[Any, ...]:
        return NextCall, ((), _pay_no_heed)  # A copy of the model is not watched.

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()


def _pay_no_heed(model: Any, arguments: Arguments) -> None:
    return None


def is_given(batch: Arrays, arguments: Arguments) -> bool:
    """Whether the call has one of the batch's sequences."""
    sequences = [each for each in batch.values() if each.ndim > 1]
    given = arrays_in(arguments).values()
    return any(np.array_equal(one, other) for one in sequences for other in given)


def feed_of(batch: Arrays, arguments: Arguments) -> Feed | None:
    """None if the loop has made or changed an input, since a row alone would then lack that."""
    feed = {}
    for (name, *within), value in arrays_in(arguments).items():
        equal = [path for path, each in batch.items() if np.array_equal(each, value)]
        if equal and not within:
            feed[name] = (name,) if (name,) in equal else equal[0]
        elif value.ndim and name != "labels":
            return None
    return feed
