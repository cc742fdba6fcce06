"""Batches of one size, with rows of similar length."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.diagnostics.errors import check_count
from collators.padding.arrays import Array
from collators.sampling.epochs import Batches, BatchSampler, batch_sizes
from collators.sampling.lengths import checked_lengths


class SortishBatchSampler(BatchSampler):
    """A batch sampler for a fixed batch size, which puts rows of similar length together.

    It shuffles the rows, sorts them within pools, and shuffles the batches. The batch with the
    longest row comes first. A batch with fewer rows than the others comes last.

    >>> list(SortishBatchSampler([1, 9, 2, 8, 5], batch_size=2))
    [[1, 3], [4, 2], [0]]

    Args:
        lengths: Each row's length. See `lengths_of`.
        batch_size: The rows in a batch.
        shuffle: False gives all the rows from longest to shortest, as evaluation wants.
        pool_batches: How many batches are sorted together.
        seed, num_replicas, rank: As for `BudgetBatchSampler`.
    """

    def __init__(
        self,
        lengths: Any,
        batch_size: int,
        *,
        shuffle: bool = True,
        pool_batches: int = 50,
        seed: int = 0,
        num_replicas: int = 1,
        rank: int | None = None,
    ) -> None:
        check_count("batch_size", batch_size or 0)
        check_count("pool_batches", pool_batches or 0)
        lengths = checked_lengths(lengths)
        self._shuffle = shuffle
        self._pool = batch_size * pool_batches if shuffle else max(len(lengths), 1)
        self._short_batches = 1 if len(lengths) % batch_size else 0
        sizes = np.array(batch_sizes(len(lengths), batch_size), np.int64)
        super().__init__(lengths, sizes, seed, num_replicas, rank)

    def _plan(self, rng: np.random.Generator) -> tuple[Array, Array]:
        lengths = self._costs
        rows = rng.permutation(len(lengths)) if self._shuffle else np.arange(len(lengths))
        for start in range(0, len(rows), self._pool):
            pool = rows[start : start + self._pool]
            pool[:] = pool[np.argsort(-lengths[pool], kind="stable")]
        longest = Batches(rows, self._edges).costs(lengths) / np.diff(self._edges)
        whole = len(longest) - self._short_batches
        by_length = np.argsort(-longest[:whole], kind="stable")
        steps = self._in_steps(np.append(by_length, np.arange(whole, len(longest))))
        if self._shuffle:
            rng.shuffle(steps[1 : len(steps) - self._short_batches])
        return rows, steps
