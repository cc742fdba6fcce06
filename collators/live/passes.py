"""One pass over a DataLoader. Each batch is handed on as it is, and shown to its watch."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from collators.audit.isolation import isolated, quietly
from collators.audit.sources import unwrapped
from collators.data.fetching import has_rows_by_number
from collators.diagnostics.errors import CollationError
from collators.engine.collator import is_plain
from collators.live import aftermath, surroundings
from collators.live.fetching import Delivery, Fetch, NotingCollator, patch_fetchers
from collators.live.loader import MOST_REVIEWS, LoaderWatch
from collators.live.reviewing import Case
from collators.live.teller import Teller
from collators.live.uses import trainer_of
from collators.protocols import is_a


class Loaders:
    """The watch of each loader. Those that Trainer builds for each evaluation share one."""

    def __init__(self, teller: Teller) -> None:
        patch_fetchers()
        self.teller = teller
        self.is_stopped = False
        self._watches: dict[Hashable, LoaderWatch] = {}
        #: The last batches, newest first. accelerate reads one ahead of the model.
        self.recent: deque[tuple[LoaderWatch, Case]] = deque(maxlen=2)
        self._infeasible_batches = 0
        #: What each collator takes out of its rows, which a list's rows then lack for good.
        self.taken_keys: defaultdict[Any, set[Any]] = defaultdict(set)

    def watch_for(self, dataset: Any, collator: Any) -> LoaderWatch:
        name = f"the DataLoader at {surroundings.users_line()}"
        if trainer := trainer_of(collator):
            name = f"Trainer's {'training' if trainer.model.training else 'evaluation'} data"
        key: Any = name, id(trainer), _kind_of(collator), _size_of(dataset)
        return self._watches.setdefault(key, LoaderWatch(name, self.teller))

    def ctc_loss_called(self, targets: Any, frames: Any, lengths: Any) -> None:
        """A model from transformers has had its targets checked already."""
        recent = [(watch, case) for watch, case in self.recent if not watch.knows_the_model]
        if not recent or self._infeasible_batches >= MOST_REVIEWS:
            return
        with self.teller.guarding(recent[0][0].name):
            found = aftermath.infeasible_targets(targets, frames, lengths)
            for watch, case in recent if found else ():
                if aftermath.holds(case, [targets, lengths]):
                    self._infeasible_batches += 1
                    named = isolated(partial(aftermath.by_row, case, found), case.batch)
                    self.teller.of_findings(watch.name, case.place, named)
                    return

    def crashed(self, error: BaseException) -> None:
        for watch, case in self.recent:
            found = []
            # After an error on a GPU, no tensor there can be read any more.
            with suppress(Exception), quietly():
                found = aftermath.trace_crash(error, case)
            if found:
                self.teller.of_failure(watch.name, case.place, found)
                return

    def close(self) -> None:
        for watch in self._watches.values():
            with self.teller.guarding(watch.name):
                watch.close()


def _kind_of(collator: Any) -> Any:
    return getattr(collator, "__code__", type(collator))


def _size_of(dataset: Any) -> int | None:
    return len(dataset) if has_rows_by_number(dataset) else None


class Pass:
    """Follows one iterator of a DataLoader, whose `collate_fn` it replaces."""

    def __init__(self, iterator: Any, loaders: Loaders) -> None:
        self._loaders, self._dataset = loaders, iterator._dataset
        self._collate_fn = iterator._collate_fn
        collator = unwrapped(self._collate_fn)[0]
        self._checks_itself = is_plain(collator)
        self._watch = watch = loaders.watch_for(self._dataset, collator)
        self._noting = iterator._collate_fn = NotingCollator(
            self._collate_fn, iterator._num_workers > 0, watch.unreviewed
        )
        self._batches = self._rows = 0
        self._taken = loaders.taken_keys[_kind_of(collator), _size_of(self._dataset)]
        self._taken_earlier: set[Any] = set()

    def next_batch(self, iterator: Any, make: Callable[[], Any]) -> Any:
        self._loaders.teller.go_on()
        if not iterator._num_yielded:  # Persistent workers start each epoch with the same iterator.
            self._batches = self._rows = 0
            self._taken_earlier = set(self._taken)
        self._noting.fetch = Fetch()
        try:
            batch = make()
            if isinstance(batch, Delivery):
                batch, self._noting.fetch, error = batch
                if error is not None:
                    error.reraise()
        except StopIteration:
            raise
        except Exception as error:
            self._show(self._noting.fetch, None, error)
            raise
        self._show(self._noting.fetch, batch, None)
        return batch

    def _show(self, fetch: Fetch, batch: Any, error: Exception | None) -> None:
        teller, watch = self._loaders.teller, self._watch
        size = len(fetch.numbers or ()) if fetch.size is None else fetch.size
        if fetch.numbers is not None and len(fetch.numbers) != size:
            fetch.numbers = None  # The dataset leaves rows out, or makes several of one.
        numbers = fetch.numbers or list(range(self._rows, self._rows + size))
        self._batches, self._rows = self._batches + 1, self._rows + size
        is_watched = not self._loaders.is_stopped and watch.name not in teller.given_up
        if not (is_watched and (fetch.rows or fetch.numbers)):
            return
        self._taken |= fetch.taken
        place = f"batch {self._batches:,}"
        case = Case(self._dataset, self._collate_fn, fetch, numbers, place, batch)
        if error is None:
            self._loaders.recent.appendleft((watch, case))
        with teller.guarding(watch.name):
            if error is None and fetch.size and not self._checks_itself:
                watch.delivered(case)
            elif error is not None and not self._names_its_rows(error):
                watch.failed(case, error, self._taken_earlier)

    def _names_its_rows(self, error: Exception) -> bool:
        """Under our own Trainer, our collators count rows as the dataset does."""
        return isinstance(error, CollationError) and is_a(self._dataset, "KeyedDataset")
