"""What is noted as a batch is made, in a worker too, and how that reaches the main process."""

from __future__ import annotations

import copy
import pickle
from collections import UserDict
from collections.abc import Callable, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from numbers import Integral
from typing import Any, NamedTuple

from collators.audit.rates import stated_rate
from collators.audit.trial import copied
from collators.protocols import worker_info


@dataclass
class Fetch:
    """One batch in the making.

    Attributes:
        numbers: Its rows' indices in the dataset. A stream has none.
        size: How many rows the collator was given, or None if it was not reached.
        rows: The rows as the collator was given them. A worker sends them only if they are needed.
        is_uneven: Whether a row has another number of labels than of ids, which padding hides.
        rates: The sampling rates that its rows state, which the batch no longer shows.
        taken: The keys that the collator took out of its first row.
    """

    numbers: list[int] | None = None
    size: int | None = None
    rows: list[Any] | None = None
    is_uneven: bool = False
    rates: frozenset[int] = frozenset()
    taken: frozenset[Any] = frozenset()

    def __getstate__(self) -> dict[str, Any]:
        # Pickled apart, since rows that cannot travel must not hold their batch up.
        with suppress(Exception):
            return {**self.__dict__, "rows": pickle.dumps(self.rows)}
        return {**self.__dict__, "rows": pickle.dumps(None)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, rows=None)
        with suppress(Exception):
            self.rows = pickle.loads(state["rows"])  # noqa: S301


class Delivery(NamedTuple):
    """What a worker sends in place of a batch. torch pins the tensors within a named tuple."""

    batch: Any
    fetch: Fetch
    error: Any = None


class NotingCollator:
    """Stands in for the `collate_fn` of one pass over a DataLoader.

    Args:
        first: For how many batches the rows are kept whole.
    """

    def __init__(self, collate: Any, in_workers: bool, first: int) -> None:
        self.collate, self.in_workers = collate, in_workers
        self.first = first
        self.fetch = Fetch()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        patch_fetchers()  # A worker that was spawned starts with a fresh torch.

    def __call__(self, rows: Any) -> Any:
        if isinstance(rows, list):
            keep = copied if self.first > 0 else _shallow_copy
            self.fetch.size, self.fetch.rows = len(rows), list(map(keep, rows))
            self.fetch.is_uneven = any(map(_is_uneven, rows))
            self.fetch.rates = frozenset(each[-1] for each in map(stated_rate, rows) if each)
        first = rows[0] if self.fetch.rows else None
        batch = self.collate(rows)
        if isinstance(first, dict) and self.fetch.rows:
            self.fetch.taken = frozenset(self.fetch.rows[0].keys() - first.keys())
        return batch

    def make_batch(self, make: Callable[[], Any], indices: Any) -> Any:
        are_numbers = isinstance(indices, (list, tuple)) and all(
            isinstance(each, Integral) for each in indices
        )
        self.fetch = fetch = Fetch(list(map(int, indices)) if are_numbers else None)
        is_first = self.first > 0
        try:
            batch = make()
        except Exception as error:
            if not self.in_workers or isinstance(error, StopIteration):
                raise
            from torch._utils import ExceptionWrapper

            place = f"in DataLoader worker process {worker_info().id}"
            return Delivery(None, fetch, ExceptionWrapper(where=place))  # type: ignore[no-untyped-call]
        self.first -= 1
        if not self.in_workers:
            return batch
        if not is_first and fetch.numbers is not None:
            fetch.rows = None  # They can be read again, should their batch look wrong.
        return Delivery(batch, fetch)


def _shallow_copy(row: Any) -> Any:
    """Several stock collators take keys out of their rows."""
    return copy.copy(row) if isinstance(row, (dict, UserDict)) else row


def _is_uneven(row: Any) -> bool:
    if not (isinstance(row, (dict, UserDict)) and "input_ids" in row and "labels" in row):
        return False
    ids, labels = row["input_ids"], row["labels"]
    are_sequences = all(isinstance(x, Sized) and getattr(x, "ndim", 1) for x in (ids, labels))
    return are_sequences and len(ids) != len(labels)


def patch_fetchers() -> None:
    """Only torch's fetchers know a batch's indices. They serve any other collator as before."""
    from torch.utils.data._utils import fetch

    for fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
        if not hasattr(fetcher.fetch, "is_noting"):
            fetcher.fetch = _noting(fetcher.fetch)  # type: ignore[method-assign]


def _noting(original: Any) -> Any:
    @wraps(original)
    def fetch(fetcher: Any, indices: Any) -> Any:
        if not isinstance(fetcher.collate_fn, NotingCollator):
            return original(fetcher, indices)
        return fetcher.collate_fn.make_batch(lambda: original(fetcher, indices), indices)

    fetch.is_noting = True  # type: ignore[attr-defined]
    return fetch
