"""Some rows of a dataset, as a dataset of the same kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from torch.utils.data import IterableDataset, Subset

from collators.data.fetching import has_rows_by_number


def select(dataset: Any, kept: Sequence[int]) -> Any:
    """Nothing is decoded or copied, but for a DataFrame's rows."""
    kind = type(dataset)  # Some datasets make up any attribute that they are asked for.
    if kind in (list, tuple):
        return kind(dataset[number] for number in kept)
    if hasattr(kind, "_only"):
        return dataset._only(kept)
    if hasattr(kind, "iloc"):
        return dataset.iloc[list(kept)]
    is_hugging_face = any(each.__module__.startswith("datasets.") for each in kind.__mro__)
    if has_rows_by_number(dataset):
        return dataset.select(kept) if is_hugging_face else Subset(dataset, kept)
    if is_hugging_face:
        return dataset.filter(partial(_is_kept, frozenset(kept)), with_indices=True)
    return _Filtered(dataset, frozenset(kept))


def _is_kept(kept: frozenset[int], row: Any, number: int) -> bool:
    return number in kept


class _Filtered(IterableDataset[Any]):
    def __init__(self, stream: Any, kept: frozenset[int]) -> None:
        self._stream, self._kept = stream, kept

    def __iter__(self) -> Iterator[Any]:
        return (row for number, row in enumerate(self._stream) if number in self._kept)
