"""Reaches our collators through whatever code the user has put around them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from collators.engine.draft import Draft, Purpose
from collators.provenance import DatasetRows

if TYPE_CHECKING:
    from collators.engine.collator import Collator


@dataclass
class Sighting:
    """A call to one of our collators, with all that it found in the rows.

    Attributes:
        accepted, kept: The draft that became the batch, and the places of its rows among `rows`.
    """

    collator: Collator
    rows: list[Any]
    draft: Draft
    accepted: Draft | None = None
    kept: Sequence[int] = ()


@dataclass
class Watch:
    """What the caller of the user's code knows, and what our collators tell it in return."""

    purpose: Purpose | None
    batch: DatasetRows | None
    #: The codes of warnings whose cause the caller removes.
    mended: Sequence[str] = ()
    sightings: list[Sighting] = field(default_factory=list)

    def placed(self, rows: list[Any]) -> list[Any]:
        """The rows with their batch's key, and with their numbers if they are the dataset's own."""
        batch = self.batch
        if batch is None:
            return rows
        places = places_of(rows, batch)
        if places is None or batch.numbers is None:
            return DatasetRows(rows, key=batch.key)
        return DatasetRows(rows, [batch.numbers[at] for at in places], batch.key, batch.locate)


WATCH: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watching(
    purpose: Purpose | None = "inspect",
    batch: DatasetRows | None = None,
    mended: Sequence[str] = (),
) -> Iterator[list[Sighting]]:
    """Within it, our collators serve this purpose. To "inspect", they neither augment nor warn."""
    watch = Watch(purpose, batch, mended)
    token = WATCH.set(watch)
    try:
        yield watch.sightings
    finally:
        WATCH.reset(token)


def places_of(passed: list[Any], given: list[Any]) -> list[int] | None:
    """Where each row that was passed on stood among those given, if they are the same objects."""
    if list(map(id, passed)) == list(map(id, given)):
        return list(range(len(given)))
    places = {id(row): index for index, row in enumerate(given)}
    if len(places) < len(given) or any(id(row) not in places for row in passed):
        return None
    return [places[id(row)] for row in passed]
