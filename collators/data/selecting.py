"""Some rows of a dataset, as a dataset of the same kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from torch.utils.data import IterableDataset, Subset

from collators.data.fetching import has_rows_by_number, place_in_whole
from collators.data.workers import WHOLE, PartReader, own_part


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
    return FilteredStream(dataset, kept)


def _is_kept(kept: frozenset[int], row: Any, number: int) -> bool:
    return number in kept


class FilteredStream(IterableDataset[Any]):
    """Some rows of a stream, by their numbers. Those hold for one order, so it has no epochs."""

    def __init__(self, stream: Any, kept: Sequence[int]) -> None:
        self._stream, self._kept = stream, frozenset(kept)
        self._latest = (-1, -1)  # The last row given: its number here, and in the whole stream.

    def __iter__(self) -> Iterator[Any]:
        # Each worker reads all of it, since the numbers count the rows of the whole stream.
        part, numbered = own_part(), enumerate(PartReader(self._stream, WHOLE, in_worker=False))
        kept = ((number, row) for number, row in numbered if number in self._kept)
        for given, (number, row) in enumerate(islice(kept, part.number, None, part.total)):
            self._latest = (given, number)
            yield row

    def locate(self, number: int) -> str | None:
        given, whole = self._latest
        if number != given:
            return None
        return place_in_whole(self._stream, whole)
