"""Seeded randomness that does not repeat across workers, epochs or ranks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from collators.diagnostics.errors import check_count
from collators.protocols import worker_info


class Randomness:
    """One stream of draws for each process that uses it.

    A generator stored on a collator would be copied into every worker, every epoch, in the same
    state. A worker's own seed differs in both, so it is mixed in. Without `seed`, torch's is used.
    """

    def __init__(self, seed: int | None) -> None:
        check_count("seed", seed, least=0)
        self.seed = seed
        self._streams: dict[tuple[int, ...], np.random.Generator] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Randomness, (self.seed,)

    def generator(self, batch_key: Sequence[int] = ()) -> np.random.Generator:
        """This process's stream, or one that follows from the batch's key alone."""
        import torch

        if batch_key:
            return np.random.default_rng([self.seed or 0, *batch_key])
        worker = worker_info()
        seed = torch.initial_seed() if self.seed is None else self.seed
        key = (seed, worker.seed if worker else 0, int(os.environ.get("RANK", "0")))
        if (stream := self._streams.get(key)) is not None:
            return stream
        # A seed that is set again starts its stream again.
        for stale in self._streams.copy().keys() - {key}:
            self._streams.pop(stale, None)
        # Of two threads that get here together, both must draw from the first one's stream.
        return self._streams.setdefault(key, np.random.default_rng(key))
