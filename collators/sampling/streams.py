"""Budget batches from a stream, whose lengths are not known in advance."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Literal

import numpy as np

from collators.diagnostics.errors import check_choice, check_count
from collators.diagnostics.findings import Findings
from collators.protocols import worker_info
from collators.sampling.budget import (
    BudgetBatchSampler,
    check_budget,
    fit_to_budget,
    refuse_or_skip,
)
from collators.sampling.epochs import Resumable, check_ranks
from collators.sampling.lengths import sizes_of
from collators.sampling.measuring import Column, lengths_from, usual_column

_MOST_WORKERS = 1024


class BucketBatcher(Resumable[Any]):
    """Reads a buffer of rows at a time, and gives lists of similar rows within a budget.

    It is an iterable dataset: `DataLoader(batcher, batch_size=None, collate_fn=collator)`.
    Resuming reads the stream again, and passes over the batches that were given before.

    >>> list(BucketBatcher(["a", "long", "a"], len, budget=4))
    [['long'], ['a', 'a']]

    Args:
        rows: Any iterable. One with `set_epoch` is told the epoch.
        length: A function of a row, or a column as for `lengths_of`, or None for its default.
        budget, max_rows, seed, on_error: As for `BudgetBatchSampler`.
        buffer_size: The most rows that are held at once. More of them means less padding.
        num_replicas, rank: Every rank reads the whole stream, and keeps equally many batches.
    """

    def __init__(
        self,
        rows: Iterable[Any],
        length: Column,
        budget: float,
        *,
        buffer_size: int = 2_000,
        max_rows: int | None = None,
        seed: int = 0,
        num_replicas: int = 1,
        rank: int | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        import torch
        from torch.utils.data import IterableDataset

        # Registered and not inherited, so that importing the samplers does not import torch.
        IterableDataset.register(BucketBatcher)
        check_budget("budget", budget)
        check_count("buffer_size", buffer_size or 0)
        check_count("max_rows", max_rows)
        check_ranks(num_replicas, rank)
        check_choice("on_error", on_error, ("raise", "skip"))
        settings = (budget, buffer_size, max_rows, num_replicas)
        super().__init__(seed, zlib.crc32(repr(settings).encode()))
        self._rows, self._length, self._budget = rows, length, budget
        self._buffer_size, self._on_error = buffer_size, on_error
        self._options: dict[str, Any] = {
            "max_rows": max_rows,
            "num_replicas": num_replicas,
            "rank": rank,
        }
        self._splits_itself = isinstance(rows, IterableDataset)
        self._is_on_ranks = num_replicas > 1
        self._has_begun = False
        # A worker is a copy that ends with its pass, so each counts its passes in shared memory.
        self._worker_passes = torch.zeros(_MOST_WORKERS, dtype=torch.int64)
        self._worker_passes.share_memory_()  # type: ignore[no-untyped-call]

    def __reduce__(self) -> tuple[Any, ...]:
        # Through __init__, so that a spawned worker also knows it for an iterable dataset.
        return BucketBatcher, ((), self._length, self._budget), self.__dict__

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        if hasattr(self._rows, "set_epoch"):
            self._rows.set_epoch(epoch)

    def state_dict(self, consumed: int | None = None) -> dict[str, int]:
        state = super().state_dict(consumed)
        if not self._is_told:
            state["epoch"] += max(int(self._worker_passes.max()) - 1, 0)
        return state

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        super().load_state_dict(state)
        self._worker_passes.zero_()

    def _begin_pass(self) -> None:
        worker = worker_info()
        # A persistent worker lives on, and counts as the main process would.
        is_fresh_worker = worker and not self._has_begun and not self._is_told
        if is_fresh_worker:
            self._go_to(self._epoch + int(self._worker_passes[worker.id]))
        else:
            super()._begin_pass()
        if worker:
            self._worker_passes[worker.id] += 1
            self._has_begun = True

    def _batches(self, rng: np.random.Generator, skip: int) -> Iterator[list[Any]]:
        if hasattr(self._rows, "set_epoch"):
            self._rows.set_epoch(self._epoch)
        worker = worker_info()
        if worker and not self._splits_itself:
            # Every worker sees the whole stream, so they take its batches in turn.
            return islice(self._all_batches(rng), skip + worker.id, None, worker.num_workers)
        if worker:
            # The workers' batches were taken in turn, so each passes over its share of them.
            skip = len(range(worker.id, skip, worker.num_workers))
        return islice(self._all_batches(rng), skip, None)

    def _all_batches(self, rng: np.random.Generator) -> Iterator[list[Any]]:
        stream, start = iter(self._rows), 0
        while buffer := list(islice(stream, self._buffer_size)):
            lengths, kept = self._measure(buffer, start)
            seed = int(rng.integers(2**62))
            for batch in BudgetBatchSampler(
                lengths[kept], self._budget, seed=seed, costliest_first=not start, **self._options
            ):
                yield [buffer[kept[index]] for index in batch]
            start += len(buffer)
            buffer.clear()

    def _measure(self, buffer: list[Any], start: int) -> tuple[Any, list[int]]:
        """The rows' lengths, and which of them are fit for a batch."""
        found = Findings()
        column = usual_column(buffer) if self._length is None else self._length
        lengths = lengths_from(sizes_of(buffer, column, found)).astype(np.float64)
        fit_to_budget(lengths, self._budget, "budget", found)
        in_stream = Findings()
        in_stream.adopt(found, range(start, start + len(buffer)))
        refuse_or_skip(in_stream, self._on_error, "the stream")
        return lengths, [index for index in range(len(buffer)) if index not in found.refused]
