"""Calls the user's collator for Trainer, and notes what became of the batch's rows.

A refusal or a batch without a good row must not stop one rank alone. So here it becomes a note,
which the ranks compare before they go on.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from collators.data.fetching import has_rows_by_number
from collators.diagnostics.errors import CollationError
from collators.diagnostics.wording import listing
from collators.engine.collator import Collator
from collators.engine.draft import Purpose
from collators.engine.watching import Sighting, places_of, watching
from collators.provenance import DatasetRows
from collators.training.datasets import Numbered

NOTE = "collators.note"  # The key of a note in a training batch. A healthy one has none.
_STAND_INS_TRIED = 1000


@dataclass
class Note:
    """What became of a batch's rows.

    Attributes:
        numbers: The rows' numbers in their dataset.
        kept: The numbers of those in the batch, in its order. If none, it holds a stand-in.
        transcripts: By place in the batch, those that the labels do not spell out.
    """

    numbers: Sequence[int]
    kept: Sequence[int] = ()
    transcripts: dict[int, str] = field(default_factory=dict)
    error: CollationError | None = None


def ours_in(collator: Any) -> Collator | None:
    """The collator of ours that this is, or that it says it wraps."""
    inner = inspect.unwrap(collator) if callable(collator) else None
    if isinstance(inner, partial):
        return ours_in(inner.func)
    return inner if isinstance(inner, Collator) else None


class Feeder:
    """A DataLoader's `collate_fn`, as one of its methods.

    Args:
        dataset: Where to find a stand-in for a batch of nothing but bad rows.
        mended: The codes of warnings whose cause the trainer removes.
    """

    def __init__(
        self, collate: Callable[[Any], Any], dataset: Any, mended: Sequence[str] = ()
    ) -> None:
        self._collate, self._dataset, self._mended = collate, dataset, mended
        self._stand_in: Mapping[str, Any] | None = None

    def for_evaluation(self, rows: list[Any]) -> tuple[Any, Note]:
        return self._feed(rows, "evaluate")

    def for_training(self, rows: list[Any], defers_errors: bool) -> Any:
        batch, note = self._feed(rows, None)
        if note.error is not None and not defers_errors:
            raise note.error
        return batch if note.kept else {**batch, NOTE: note}

    def _feed(self, given: list[Any], purpose: Purpose | None) -> tuple[Any, Note]:
        rows = _as_dataset_rows(given)
        numbers = rows.numbers or range(len(rows))
        with watching(purpose, rows, self._mended) as sightings:
            try:
                batch = self._collate(list(rows))
            except CollationError as error:
                return self._after_refusal(error, rows, sightings)
        if len(sightings) != 1:
            return batch, Note(numbers, numbers)
        (seen,) = sightings
        places = places_of(seen.rows, rows)
        if places is None and len(seen.rows) != len(rows):
            return batch, Note(numbers, numbers)
        # Code that makes a new row of each is taken to keep their order.
        kept = [numbers[places[at] if places else at] for at in seen.kept]
        labels = getattr(seen.accepted and seen.accepted.parts, "labels", None)
        return batch, Note(numbers, kept, getattr(labels, "transcripts", {}))

    def _after_refusal(
        self, error: CollationError, rows: DatasetRows, sightings: list[Sighting]
    ) -> tuple[Any, Note]:
        numbers = rows.numbers or range(len(rows))
        last = sightings[-1] if sightings else None
        if last and last.collator.on_error == "skip" and _is_all_about_rows(error):
            self._stand_in = self._stand_in or self._find_stand_in()
            if self._stand_in is not None:
                last.collator.warn_of_skipped(error.diagnostics, len(last.rows))
                return dict(self._stand_in), Note(numbers)
        is_placed = last is not None and last.draft.call.numbers is not None
        if rows.numbers is not None and not is_placed:
            held = listing(rows.numbers, len(rows))
            error.args = (f"{error}\n\nRows are counted within the batch. In the dataset: {held}",)
        return {}, Note(numbers, error=error)

    def _find_stand_in(self) -> Mapping[str, Any] | None:
        """The batch of some good row. None if there seems to be no good row at all."""
        for row in _some_rows(self._dataset):
            with watching(), suppress(CollationError):
                batch = self._collate([row])
                return batch if isinstance(batch, Mapping) else None
        return None


def _as_dataset_rows(rows: list[Any]) -> DatasetRows:
    if isinstance(rows, DatasetRows):
        return rows
    if rows and isinstance(rows[0], Numbered):
        return DatasetRows.of_stream((each.number, each.row, each.place) for each in rows)
    return DatasetRows(rows)


def _is_all_about_rows(error: CollationError) -> bool:
    return bool(error.diagnostics) and all(each.rows for each in error.diagnostics)


def _some_rows(dataset: Any) -> Iterator[Any]:
    if not has_rows_by_number(dataset):
        return islice(dataset, _STAND_INS_TRIED)
    spread = range(0, len(dataset), -(-len(dataset) // _STAND_INS_TRIED))
    return (dataset[number] for number in spread)


def collate_only_item(collate: Callable[[Any], Any], items: list[Any]) -> Any:
    return collate(items[0])


def raise_on_every_rank(own: Sequence[Note], everyone: Sequence[Note]) -> None:
    """Raise the first refusal, if there is one. This rank's own still has its traceback."""
    for note in (*own, *everyone):
        if note.error is not None:
            raise note.error
