"""Streams in a DataLoader's workers: which part a worker reads, and the memory that they share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from collators.padding.arrays import Array
from collators.protocols import worker_info


class Part(NamedTuple):
    """What worker `number` out of `total` reads."""

    number: int
    total: int

    def turned(self, steps: int) -> Part:
        return Part((self.number + steps) % self.total, self.total)


WHOLE = Part(0, 1)


def own_part() -> Part:
    worker = worker_info()
    return Part(worker.id, worker.num_workers) if worker else WHOLE


class PartReader:
    """One pass over a stream, as the worker for `part` would get it. The first row is read now.

    Args:
        in_worker: False reads it as if there were no workers, and True as if there were. A
            shuffled stream of `datasets` has another order even in an only worker.

    Attributes:
        is_split: Whether the stream asked which worker it is in. If not, it gives all of its rows.
        is_empty: Whether it has no row for this part.
    """

    def __init__(self, stream: Iterable[Any], part: Part, in_worker: bool | None = None) -> None:
        worker, is_in_worker = _PosedWorker(part, stream), worker_info() is not None
        if in_worker is None:
            in_worker = is_in_worker or part != WHOLE
        if in_worker or is_in_worker:
            rows = _read_as(worker if in_worker else None, stream)
        else:
            rows = iter(stream)
        first = list(islice(rows, 1))
        self.is_split, self.is_empty = worker.was_asked, not first
        self._rows = chain(first, rows)

    def __iter__(self) -> Iterator[Any]:
        return self._rows


class _PosedWorker:
    """What `get_worker_info()` returns while a `PartReader` reads."""

    def __init__(self, part: Part, stream: Any) -> None:
        real = worker_info()
        self.was_asked = False
        self._number, self.num_workers = part
        self.seed = part.number + (real.seed - real.id if real else 0)
        self.dataset = real.dataset if real else stream
        self.rng = getattr(real, "rng", None)
        self.worker_method = getattr(real, "worker_method", "multiprocessing")

    @property
    def id(self) -> int:
        self.was_asked = True
        return self._number


def _read_as(posed: Any, stream: Iterable[Any]) -> Iterator[Any]:
    # torch has no public way to set what `get_worker_info()` returns.
    from torch.utils.data._utils import worker

    rows = chain.from_iterable([stream])  # Lazy, so that the stream's `__iter__` sees it too.
    while True:
        real, worker._worker_info = worker._worker_info, posed
        try:
            row = next(rows)
        except StopIteration:
            return
        finally:
            worker._worker_info = real
        yield row


class Shared:
    """A record that forked, spawned and persistent workers all see. It starts as zeros."""

    def __init__(self, dtype: Any) -> None:
        import torch

        dtype = np.dtype(dtype)
        self.__setstate__((dtype, torch.zeros(dtype.itemsize, dtype=torch.uint8)))

    def __getstate__(self) -> tuple[Any, Any]:
        return self.value.dtype, self._bytes

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        # A spawned worker is handed the same memory. Any other copy gets memory of its own.
        dtype, self._bytes = state
        self.value: Array = self._bytes.share_memory_().numpy().view(dtype).reshape(())
