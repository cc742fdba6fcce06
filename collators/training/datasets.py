"""A dataset as Trainer's DataLoader gets it: its batches know which rows they hold."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import IterableDataset

from collators.data.arrow_rows import audio_features, fastest_view
from collators.data.fetching import RowSequence, SameRows, chunks_of, fetch, place_of
from collators.data.mixing import Mix, viewed
from collators.data.ordering import tell_epoch
from collators.data.workers import Shared
from collators.engine.collator import Collator, is_plain
from collators.engine.task import Task
from collators.provenance import DatasetRows


class KeyedDataset(SameRows, RowSequence):
    """Keys each batch by its epoch and rows, so that a resumed run augments it the same."""

    def __init__(self, rows: Any, seed: int) -> None:
        super().__init__(rows)
        self._seed = seed
        self._epoch = Shared(np.int64)  # So that persistent workers see it change.

    def set_epoch(self, epoch: int) -> None:
        self._epoch.value[()] = epoch
        tell_epoch(self._rows, epoch)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitems__(self, indices: Sequence[int]) -> DatasetRows:
        numbers = np.array(indices, np.int64)
        key = (self._seed, int(self._epoch.value), zlib.crc32(numbers.tobytes()))
        locate = getattr(self._rows, "locate", None)
        return DatasetRows(fetch(self._rows, indices), numbers.tolist(), key, locate)


class Numbered(NamedTuple):
    number: int
    row: Any
    place: str | None


class Stream(IterableDataset[Any]):
    """A stream that accelerate deals out by the row, so that every rank gets as many batches.

    It would give each rank whole shards of a `datasets` stream, which differ in length.
    """

    def __init__(self, rows: Any, numbered: bool, expand: Collator | None = None) -> None:
        self._rows, self._numbered, self._expand = rows, numbered, expand

    def set_epoch(self, epoch: int) -> None:
        tell_epoch(self._rows, epoch)

    def __len__(self) -> int:
        return len(self._rows)  # Most streams raise TypeError, which Trainer takes for "unknown".

    def __iter__(self) -> Iterator[Any]:
        source = self._rows if self._expand is None else expanded(self._rows, self._expand)
        if not self._numbered:
            return iter(source)
        return (Numbered(at, row, place_of(source, at)) for at, row in enumerate(source))


def expanded(rows: Any, collator: Collator) -> Iterator[Any]:
    """A row for each of a batch's own, where one row can make several, as a question's windows."""
    for chunk in chunks_of(enumerate(rows), 64):
        numbers, given = zip(*chunk, strict=True)
        yield from collator.prepare(DatasetRows(given, numbers))


def view_for(dataset: Any, collator: Any, ours: Collator) -> Any:
    """A faster view of a `datasets.Dataset`, if the collator makes the same batches of that."""
    if isinstance(dataset, Mix):
        return viewed(dataset, partial(view_for, collator=collator, ours=ours))
    if (view := fastest_view(dataset)) is dataset or not hasattr(dataset, "format"):
        return view
    is_users_code = not is_plain(getattr(collator, "explains", collator))
    if audio := audio_features(dataset):
        # The view holds files and their cast, which we decode to the same samples without
        # torchcodec. A transform or a wrapper of the user's would not apply the cast.
        rate = ours.sampling_rate or ours.held_processors[0].decoding_rate
        only_we_decode = rate is not None and not is_users_code
        is_cast = any(_changes_audio(feature, rate) for feature in audio)
        return dataset if is_cast and not only_we_decode else view
    # A task chooses its own dtypes, but what is passed on keeps those of the dataset's format.
    has_own_dtypes = isinstance(ours, Task) and not ours.kept_columns
    is_formatted = dataset.format["type"] is not None and not has_own_dtypes
    return dataset if is_formatted or is_users_code else view


def _changes_audio(feature: Any, rate: int | None) -> bool:
    """Whether a cast asks for another rate than the collator's, or for another track."""
    other_rate = feature.sampling_rate not in (None, rate)
    return bool(feature.decode and (other_rate or getattr(feature, "stream_index", None)))
