"""Batches that fill a budget of seconds or tokens."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any, Literal

import numpy as np

from collators.data.fetching import place_of
from collators.diagnostics.errors import check_choice, check_count, refusal, warn
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import Array
from collators.padding.widths import Axis
from collators.sampling.epochs import Batches, BatchSampler, batch_sizes
from collators.sampling.lengths import checked_lengths

# Rows are sorted once and cut into cells of whole batches. Each epoch joins neighbouring cells in
# pairs, at the other offset, and shuffles within them. A cell's batches are sized for the longest
# row that can reach it, so every epoch has the same batch sizes, and none passes the budget.
_CELLS_JOINED = 2
# The most that a cell's batches times its relative spread of lengths may be. More mixes better,
# and pads more. Cells are therefore wide where rows are scarce and narrow where they are dense.
_SPREAD = 0.22
_STEEP = 0.4  # Cells whose longest rows differ by more than this share are never joined.


class BudgetBatchSampler(BatchSampler):
    """A batch sampler that puts rows of similar length together, within a budget for each batch.

    A batch costs its number of rows times its longest row, which is its size once padded. Every
    row appears once an epoch, and every epoch has equally many batches.

    >>> sampler = BudgetBatchSampler([9, 2, 2, 8, 3], budget=18)
    >>> sorted(sorted(batch) for batch in sampler)
    [[0, 3], [1, 2, 4]]

    Args:
        lengths: Each row's length, in the budget's unit. See `lengths_of`.
        budget: The most seconds or tokens in a batch, padding included.
        seed: The same on every rank.
        target_lengths, target_budget: A second budget, for the labels.
        max_rows: The most rows in a batch.
        pad_to_multiple_of, buckets: Pass those of the collator, so that its padding is counted.
        costliest_first: Open each epoch with its largest batch, so that memory runs out early.
        num_replicas: The number of ranks. They get equally many batches, of similar cost.
        rank: Give only this rank's batches. Leave it out under accelerate, which deals them.
        on_error: `"skip"` leaves out rows that alone exceed the budget, with a warning.
    """

    _dataset: Any = None  # A subclass that has the rows names them by their places.

    def __init__(
        self,
        lengths: Any,
        budget: float,
        *,
        seed: int = 0,
        target_lengths: Any = None,
        target_budget: float | None = None,
        max_rows: int | None = None,
        pad_to_multiple_of: int | None = None,
        buckets: Sequence[int] = (),
        costliest_first: bool = True,
        num_replicas: int = 1,
        rank: int | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        check_count("max_rows", max_rows)
        findings = Findings()
        axis = Axis(multiple_of=pad_to_multiple_of, buckets=buckets)
        widths = padded_widths(checked_lengths(lengths), axis)
        shares, fits = fit_to_budget(widths, budget, "budget", findings)
        if target_lengths is not None or target_budget is not None:
            targets = checked_lengths(target_lengths, "target_lengths", rows=len(widths))
            target_shares, target_fits = fit_to_budget(
                targets, target_budget, "target_budget", findings
            )
            shares, fits = np.maximum(shares, target_shares), np.minimum(fits, target_fits)
        refuse_or_skip(findings, on_error, count(len(widths), "row"), self._dataset)

        # Stable, since the other sorts order ties differently from one processor to the next.
        order = np.argsort(-shares, kind="stable")
        order = order[self._usable(fits, widths)[order]]
        self._order = order
        fits = np.minimum(fits[order], max_rows or len(order))
        fits = np.minimum.accumulate(fits[::-1])[::-1]  # No more than for any row after it.
        sizes, self._runs = _cut_into_cells(shares[order], fits)
        self._costliest_first = costliest_first
        super().__init__(shares, sizes, seed, num_replicas, rank)

    def _usable(self, fits: Array, lengths: Array) -> Array:
        return fits > 0

    def _plan(self, rng: np.random.Generator) -> tuple[Array, Array]:
        rows = self._order.copy()
        offset = (self._epoch + self._seed) % _CELLS_JOINED
        for cells in self._runs:
            for start, stop in pairwise([cells[0], *cells[offset::_CELLS_JOINED], cells[-1]]):
                rng.shuffle(rows[start:stop])
        by_cost = np.argsort(-Batches(rows, self._edges).costs(self._costs), kind="stable")
        steps = rng.permuted(self._in_steps(by_cost), axis=1)
        rng.shuffle(steps[1:] if self._costliest_first else steps)
        return rows, steps


def _cut_into_cells(shares: Array, fits: Array) -> tuple[Array, list[list[int]]]:
    """The batch sizes for rows sorted longest first, and the edges of the cells.

    The cells come in runs. A run ends where lengths drop too steeply to mix across.
    """
    sizes: list[int] = []
    runs: list[list[int]] = []
    start, total = 0, len(shares)
    while start < total:
        reach = runs[-1][-_CELLS_JOINED:][0] if runs else start
        size = int(fits[start])
        # A large batch has many pairs of batch mates to keep apart, and short rows to pad.
        spread = _SPREAD * min(size / fits[total // 2], 2) ** 2
        batches = _batches_in_cell(shares, start, size, spread)
        drop = _drop(shares, reach, start)
        if not runs or drop > _STEEP or batches * drop > 2 * _CELLS_JOINED * spread:
            reach = start
            runs.append([start])
        size = int(fits[reach])
        stop = min(start + size * _batches_in_cell(shares, start, size, spread), total)
        sizes += batch_sizes(stop - start, size)
        runs[-1].append(stop)
        start = stop
    return np.array(sizes, np.int64), runs


def _batches_in_cell(shares: Array, start: int, size: int, allowed: float) -> int:
    def spread(batches: int) -> float:
        return batches * _drop(shares, start, min(start + batches * size, len(shares)) - 1)

    most = -(-(len(shares) - start) // size)
    return max(bisect_right(range(1, most + 1), allowed, key=spread), 1)


def _drop(shares: Array, first: int, last: int) -> float:
    return float(1 - shares[last] / shares[first]) if shares[first] else 0.0


def padded_widths(lengths: Array, axis: Axis) -> Array:
    """`Axis.width` of every length."""
    widths = np.maximum(lengths, max(axis.min_length, axis.length or 0))
    if axis.buckets:
        at = np.minimum(np.searchsorted(axis.buckets, widths), len(axis.buckets) - 1)
        widths = np.maximum(widths, np.take(axis.buckets, at))
    return widths + -widths % axis.multiple_of if axis.multiple_of else widths


def products(first: Array, second: Array) -> Array:
    """Lengths for a budget on rows x the longest `first` x the longest `second`.

    Those two may be of different rows. So each row takes the largest `second` of any row that
    is no longer in `first`.

    >>> products(np.array([2, 3, 5]), np.array([4, 1, 6])).tolist()
    [8, 12, 30]
    """
    order = np.lexsort((-second, first))
    largest = np.empty_like(second)
    largest[order] = np.maximum.accumulate((second * (first > 0))[order])
    return np.asarray(first * largest)


def check_budget(name: str, budget: Any) -> None:
    if isinstance(budget, bool) or not (isinstance(budget, Real) and 0 < float(budget) < 2**62):
        raise refusal("bad-option", f"{name} is {brief(budget)}; it takes a number above 0")


def fit_to_budget(widths: Array, budget: Any, name: str, findings: Findings) -> tuple[Array, Array]:
    """Each row's share of the budget, and how many such rows fit."""
    check_budget(name, budget)
    for row in np.flatnonzero(widths > budget).tolist():
        detail = f"it takes {widths[row]:,.10g}; the {name} is {budget:,.10g}"
        findings.add("over-budget", None, row, detail)
    fits = np.floor(budget / np.maximum(widths, budget / 2**40))
    fits -= fits * widths > budget  # The division may have rounded up.
    return widths / budget, fits.astype(np.int64)


def refuse_or_skip(
    findings: Findings,
    on_error: str,
    place: str,
    rows: Any = None,
    name_of: Callable[[int], str | None] | None = None,
) -> None:
    """`rows` may tell where each of them came from, or else `name_of`."""
    check_choice("on_error", on_error, ("raise", "skip"))
    name_of = name_of or partial(place_of, rows)
    if on_error == "raise":
        findings.raise_errors(place, name_of)
    elif findings:
        skipped = [
            replace(each, severity="warning") for each in findings.diagnostics(name_of=name_of)
        ]
        warn(skipped, f"{place}; those named are left out")
