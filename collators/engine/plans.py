"""Plans: the short way to a batch, for a kind of row that the collator has read before.

On a small batch, most of a call goes to working out what the columns are. That depends only on
their names, so it is done once. A plan checks the values and pads them. It never reports anything:
if it cannot show that the plain way would find nothing, it declines, and the plain way is taken.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import CollationError
from collators.padding.arrays import has_axes, on_host, to_tensor
from collators.provenance import PreparedRow, Provenance, records_of

#: Each column's values, by its name or by its place in a tuple.
Columns = Mapping[Any, Sequence[Any]]
#: Gives a batch of NumPy arrays that it has just made, or None.
Plan = Callable[[Columns], dict[Any, Any] | None]

_MOST_KINDS = 32
_MOST_TRIALS = 8


class _Proven(NamedTuple):
    plan: Plan
    records: Sequence[Provenance]


class Plans:
    """A collator's plans, by the kind of row.

    Args:
        gives_tensors: Whether its batches hold tensors, and not NumPy arrays.
    """

    def __init__(self, gives_tensors: bool) -> None:
        self._gives_tensors = gives_tensors
        self._proven: dict[Hashable, _Proven] = {}
        self._trials: Counter[Hashable] = Counter()

    def blank(self) -> Plans:
        return Plans(self._gives_tensors)

    def batch_of(self, rows: list[Any]) -> Any:
        """None unless the rows fit a plan."""
        proven = self._proven.get(_kind_of(rows[0]))
        return None if proven is None else self._follow(proven, rows)

    def learn(self, rows: list[Any], batch: Any, make_plan: Callable[[], Plan | None]) -> None:
        """Keep a plan for rows in which nothing was found, if it gives the batch that they gave."""
        kind = _kind_of(rows[0])
        if kind is None or kind in self._proven or len(self._trials) >= _MOST_KINDS:
            return
        self._trials[kind] += 1
        if self._trials[kind] <= _MOST_TRIALS and (plan := make_plan()):
            candidate = _Proven(plan, records_of(rows[0]))
            if _are_equal(self._follow(candidate, rows), batch):
                self._proven[kind] = candidate

    def _follow(self, proven: _Proven, rows: list[Any]) -> Any:
        columns = _columns_of(rows, proven.records)
        try:
            batch = None if columns is None else proven.plan(columns)
        except CollationError:  # The batch is too large, which the plain way says better.
            return None
        if batch is None:
            return None
        if self._gives_tensors:
            for key, value in batch.items():
                if type(value) is np.ndarray:
                    batch[key] = to_tensor(value)
        return tuple(batch.values()) if type(rows[0]) is tuple else batch


def _kind_of(row: Any) -> tuple[Any, ...] | None:
    kind = type(row)
    if kind is dict or kind is PreparedRow:
        return kind, *row
    return (kind, len(row)) if kind is tuple else None


def _columns_of(rows: list[Any], records: Sequence[Provenance]) -> Columns | None:
    """None unless every row is of the first one's kind, and was prepared as the records say."""
    kind = type(rows[0])
    if set(map(type, rows)) != {kind}:
        return None
    if kind is PreparedRow:
        if any(row.records != records for row in rows):
            return None
        rows = [row.data for row in rows]
    if len(set(map(len, rows))) > 1:
        return None
    if kind is tuple:
        return dict(enumerate(zip(*rows, strict=True)))
    try:
        return {key: [row[key] for row in rows] for key in rows[0]}
    except KeyError:
        return None


def _are_equal(planned: Any, plain: Any) -> bool:
    if type(planned) is not type(plain):
        return False
    if isinstance(plain, dict):
        values = tuple(planned.values()), tuple(plain.values())
        return list(planned) == list(plain) and _are_equal(*values)
    if isinstance(plain, tuple):
        return len(planned) == len(plain) and all(map(_are_equal, planned, plain))
    if has_axes(plain):
        return planned.dtype == plain.dtype and np.array_equal(on_host(planned), on_host(plain))
    return bool(planned == plain)
