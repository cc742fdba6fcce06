"""What `mix` makes of corpora of which some are streams."""

from __future__ import annotations

import copy
import heapq
import random
from collections import deque
from collections.abc import Iterator, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import IterableDataset

from collators.data.fetching import has_rows_by_number, is_drawn_again, place_of
from collators.data.mixing import blamed, blaming, empty_corpus, fetch_from, place_in, tell_corpora
from collators.data.ordering import check_epoch
from collators.data.selecting import FilteredStream, select
from collators.data.workers import WHOLE, Part, PartReader, Shared, own_part
from collators.diagnostics import wording
from collators.diagnostics.errors import problem, warn

_PLACES_KEPT = 100_000
_NOT_TOLD = -1
_READ_AGAIN = "pass an object whose __iter__ starts anew, such as a torch IterableDataset"


class Draw(NamedTuple):
    """A row, with the number of its corpus, and its own number there."""

    row: Any
    corpus: int
    number: int
    place: str
    is_repeat: bool


class MixedStream(IterableDataset[Any]):
    """Its order follows from the seed, the epoch and the number of workers."""

    def __init__(self, corpora: dict[int, Any], shares: dict[int, float] | None, seed: int) -> None:
        self._corpora, self._shares, self._seed = corpora, shares, seed
        self._epoch = Shared(np.int64)
        self._epoch.value[()] = _NOT_TOLD
        # The corpora seen to split themselves. One may ask for its worker on its first pass only.
        self._split: set[int] = set()
        self._given = 0
        self._latest: deque[tuple[str, bool]] = deque()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_split": set(), "_given": 0, "_latest": deque()}

    def __repr__(self) -> str:
        return f"<MixedStream of corpora {wording.listing(self._corpora)}>"

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, here and in the corpora, with the same number on every rank."""
        check_epoch(epoch)
        self._epoch.value[()] = epoch
        tell_corpora(self._corpora, epoch)

    def __iter__(self) -> Iterator[Any]:
        self._given, self._latest = 0, deque(maxlen=_PLACES_KEPT)
        for draw in self._draws():
            self._given += 1
            self._latest.append((draw.place, draw.is_repeat))
            yield draw.row

    def locate(self, number: int) -> str | None:
        """Where a row of this pass came from, if it is among the latest that this process read."""
        return self._recalled(number)[0]

    def _is_drawn_again(self, number: int) -> bool:
        return self._recalled(number)[1]

    def _recalled(self, number: int) -> tuple[str | None, bool]:
        back = self._given - number
        return self._latest[-back] if 0 < back <= len(self._latest) else (None, False)

    def _only(self, kept: Sequence[int]) -> MixedStream:
        """The same mix, of corpora without the other rows. Finding those takes a pass."""
        wanted = set(kept)
        good: dict[int, set[int]] = {number: set() for number in self._corpora}
        bad: dict[int, set[int]] = {number: set() for number in self._corpora}
        for position, draw in enumerate(self._draws()):
            (good if position in wanted else bad)[draw.corpus].add(draw.number)
        corpora = dict(self._corpora)
        for number, corpus in self._corpora.items():
            rows = sorted(good[number] - bad[number])
            if not rows:
                raise empty_corpus(number, "mend its rows, which are all bad, or leave it out")
            if bad[number]:
                keep = select if has_rows_by_number(corpus) else FilteredStream
                corpora[number] = keep(corpus, rows)
        return MixedStream(corpora, self._shares, self._seed)

    def _draws(self) -> Iterator[Draw]:
        epoch, part = int(self._epoch.value), own_part()
        if epoch != _NOT_TOLD:
            tell_corpora(self._corpora, epoch)  # A persistent worker has its own copies of them.
        key = (self._seed, max(epoch, 0))
        taps = {
            number: _Tap(corpus, number, part, key, self._shares is not None, self._split)
            for number, corpus in self._corpora.items()
        }
        unfinished = {number for number, tap in taps.items() if tap.next_new is not None}
        rates = self._shares or _sizes(self._corpora)
        rng = random.Random(repr((key, part.number)))
        # As in a map-style mix, each corpus is drawn at a random time in each of its slots.
        turns = [(rng.random() / rates[number], 0, number) for number in taps]
        heapq.heapify(turns)
        while unfinished:
            _, slot, number = heapq.heappop(turns)
            tap = taps[number]
            if tap.next_new is not None:
                yield tap.next_new
                if not tap.advance():
                    unfinished.remove(number)
            elif self._shares and (repeat := next(tap.repeats, None)):
                yield repeat
            else:
                continue
            heapq.heappush(turns, ((slot + 1 + rng.random()) / rates[number], slot + 1, number))


def _sizes(corpora: dict[int, Any]) -> dict[int, float]:
    """Rates at which all corpora end together, if each tells its size. Else they take turns."""
    if all(isinstance(corpus, Sized) for corpus in corpora.values()):
        with suppress(TypeError):  # As torch's streams say that they do not know.
            return {number: max(len(corpus), 1) for number, corpus in corpora.items()}
    return dict.fromkeys(corpora, 1)


class _Tap:
    """One corpus as one worker draws from it: its part once, and then repeats without end.

    Attributes:
        next_new: The part's next row, or None. It is read ahead, so that an epoch can end on it.
    """

    def __init__(
        self,
        corpus: Any,
        number: int,
        part: Part,
        key: tuple[int, int],
        has_share: bool,
        split: set[int],
    ) -> None:
        self._corpus, self._number, self._part, self._key = corpus, number, part, key
        self._is_stream, self._split = not has_rows_by_number(corpus), split
        # A worker that got no shard of a corpus could not keep the shares.
        self._is_read_whole = has_share and self._is_stream and self._has_too_few_shards()
        self._new, self.repeats = self._pass(0), self._repeats()
        self.next_new: Draw | None = None
        self.advance()

    def advance(self) -> bool:
        self.next_new = next(self._new, None)
        return self.next_new is not None

    def _has_too_few_shards(self) -> bool:
        """Every worker comes to the same answer. The first or the last is the one left out."""
        total = self._part.total
        if total == 1 or isinstance(self._corpus, Iterator):
            return False
        return any(self._is_empty(Part(number, total)) for number in (0, total - 1))

    def _repeats(self) -> Iterator[Draw]:
        if isinstance(self._corpus, Iterator):
            detail = (
                f"corpus {self._number} has ended and cannot be read again, "
                "so the rest of the epoch is without its share"
            )
            warn([replace(problem("bad-option", detail, fix=_READ_AGAIN), severity="warning")])
            return
        empty_in_a_row = 0
        for lap in count(1):
            empty_in_a_row += 1
            for draw in self._pass(lap):
                empty_in_a_row = 0
                yield draw
            if empty_in_a_row == self._part.total:
                raise empty_corpus(self._number, _READ_AGAIN)

    def _pass(self, lap: int) -> Iterator[Draw]:
        # Another part on each lap, so that the rows of a small part are not repeated more often.
        part = self._part.turned(lap)
        return self._read(part, lap) if self._is_stream else self._fetch(part, lap)

    def _fetch(self, part: Part, lap: int) -> Iterator[Draw]:
        corpus, number = self._corpus, self._number
        order = np.random.default_rng([*self._key, number, lap]).permutation(len(corpus))
        for at in map(int, order[part.number :: part.total]):
            (row,) = fetch_from(corpus, number, [at])
            is_repeat = lap > 0 or is_drawn_again(corpus, at)
            yield Draw(row, number, at, place_in(corpus, number, at), is_repeat)

    def _read(self, part: Part, lap: int) -> Iterator[Draw]:
        corpus, number = self._corpus, self._number
        with blaming(f"corpus {number}"):
            reader = PartReader(corpus, WHOLE if self._is_read_whole else part)
        if reader.is_split:
            self._split.add(number)
        is_split = number in self._split and part.total > 1 and not self._is_read_whole
        if reader.is_empty and not (is_split and self._has_rows_elsewhere()):
            is_spent = lap > 0 or isinstance(corpus, Iterator)
            raise empty_corpus(number, _READ_AGAIN if is_spent else "")
        rows: Iterator[tuple[int, Any]] = enumerate(reader)
        if not is_split:
            rows = islice(rows, part.number, None, part.total)
        within = f" in worker {part.number}" if is_split else ""
        at = -1
        try:
            for at, row in rows:
                place = f"corpus {number}, {place_of(corpus, at) or f'its row {at}{within}'}"
                yield Draw(row, number, at, place, lap > 0 or is_drawn_again(corpus, at))
        except Exception as error:
            place = f"corpus {number}, after its row {max(at, 0)}{within}"
            raise blamed(error, place) from error

    def _has_rows_elsewhere(self) -> bool:
        return isinstance(self._corpus, Iterator) or not self._is_empty(WHOLE)

    def _is_empty(self, part: Part) -> bool:
        # A copy, in case the stream remembers which worker it is in.
        with blaming(f"corpus {self._number}"):
            return PartReader(copy.copy(self._corpus), part).is_empty
