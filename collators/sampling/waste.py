"""How much padding each way of batching would leave."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from collators.padding.arrays import Array
from collators.sampling.budget import BudgetBatchSampler
from collators.sampling.epochs import Batches, BatchSampler
from collators.sampling.packing import fill_bins
from collators.sampling.sortish import SortishBatchSampler


class Waste(NamedTuple):
    """`padding` is padded cells over all cells; `largest` is the costliest batch, padded."""

    padding: float
    batches: int
    largest: float

    @classmethod
    def of(cls, costs: Array, lengths: Array) -> Waste:
        total = costs.sum()
        share = float(1 - lengths.sum() / total) if total else 0.0
        return cls(share, len(costs), float(costs.max(initial=0)))


def telling_batch_size(rows: int, wanted: int) -> int:
    """`wanted`, or less for few rows. One batch of all rows is the same under every sampler.

    >>> [telling_batch_size(rows, 16) for rows in (1000, 8, 3, 1)]
    [16, 4, 2, 1]
    """
    return min(wanted, rows, max(rows // 2, 2))


def budget_like(lengths: Array, batch_size: int) -> float:
    """A round budget that holds about `batch_size` average rows, and any one row."""
    wanted = max(batch_size * float(lengths.mean()), float(lengths.max()), 1e-6)
    step = 10.0 ** (np.floor(np.log10(wanted)) - 1)
    return max(float(f"{np.ceil(wanted / step) * step:.3g}"), float(lengths.max()))


def strategies(lengths: Array, batch_size: int, budget: float) -> dict[str, Batches]:
    """One epoch's batches under each sampler."""
    shuffled = np.random.default_rng(0).permutation(len(lengths))
    edges = np.append(np.arange(0, len(lengths), batch_size), len(lengths))
    return {
        "random": Batches(shuffled, edges),
        "sortish": _first_epoch(SortishBatchSampler(lengths, batch_size)),
        "budget": _first_epoch(BudgetBatchSampler(lengths, budget)),
    }


def packing_waste(lengths: Array, size: int) -> Waste:
    return Waste.of(np.full(len(fill_bins(lengths, size, 0).edges) - 1, size), lengths)


def _first_epoch(sampler: BatchSampler) -> Batches:
    return Batches(sampler._plan(np.random.default_rng(0))[0], sampler._edges)
