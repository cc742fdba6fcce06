"""Seeded randomness that does not repeat across workers, epochs or ranks."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief
from collators.protocols import worker_info


class KeyedRows(list[Any]):
    """A batch whose random draws follow from `key` alone, so that a resumed run repeats them."""

    key: Sequence[int]


class Randomness:
    """One generator for each process that uses it.

    A generator stored on a collator would be copied into every worker, every epoch, in the same
    state. A worker's own seed differs in both, so it is mixed in. Without `seed`, torch's is used.
    """

    def __init__(self, seed: int | None) -> None:
        check_count("seed", seed, least=0)
        self.seed = seed
        self.batch_key: Sequence[int] = ()
        self._key: list[int] = []
        self._generator: np.random.Generator | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Randomness, (self.seed,)

    def generator(self) -> np.random.Generator:
        import torch

        worker = worker_info()
        seed = self.seed if self.seed is not None else 0 if self.batch_key else torch.initial_seed()
        place = self.batch_key or (worker.seed if worker else 0, int(os.environ.get("RANK", "0")))
        key = [seed, *place]
        if self._generator is None or key != self._key:
            self._key, self._generator = key, np.random.default_rng(key)
        return self._generator


def steps_of(given: Any) -> tuple[Callable[..., Any], ...]:
    """None, one callable or several, as a tuple."""
    steps = tuple(given) if isinstance(given, (list, tuple)) else () if given is None else (given,)
    for step in steps:
        if not callable(step):
            raise refusal("bad-option", f"{brief(step)} is given as a step, but is not callable")
    return steps


def bind(
    steps: Sequence[Callable[..., Any]], randomness: Randomness | None
) -> Iterator[Callable[[Any], Any]]:
    """Give the steps that have an `rng` parameter their generator, or leave them out."""
    for step in steps:
        try:
            is_random = "rng" in inspect.signature(step).parameters
        except (TypeError, ValueError):  # Some built-in callables have no signature.
            is_random = False
        if not is_random:
            yield step
        elif randomness is not None:
            yield partial(step, rng=randomness.generator())
