"""Budget batches from a stream, whose lengths are not known in advance."""

from __future__ import annotations

import copy
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

from collators.data.ordering import check_epoch, check_seed, tell_epoch
from collators.data.workers import WHOLE, Part, PartReader, own_part
from collators.diagnostics.errors import check_choice, check_count, refusal
from collators.diagnostics.wording import brief, count
from collators.protocols import worker_info
from collators.sampling.budget import check_budget
from collators.sampling.buffers import Bucketing, Held, as_batch
from collators.sampling.epochs import check_ranks, check_state
from collators.sampling.measuring import Column
from collators.sampling.passes import Board, Start

_Batches = Iterator[list[Held]]


class BucketBatcher:
    """Budget batches for a stream, whose lengths are not known in advance.

    It reads a buffer of rows at a time, and gives lists of rows of similar length. It is an
    iterable dataset, used as in `DataLoader(batcher, batch_size=None, collate_fn=collator)`.
    To resume, it reads the stream again and passes over the batches that it gave before.

    >>> list(BucketBatcher(["a", "long", "a"], len, budget=4))
    [['long'], ['a', 'a']]

    Args:
        rows: Any iterable. One with `set_epoch` is told the epoch. A torch `IterableDataset` is
            trusted to split itself among workers.
        length: A function that gives a row's length, or a column as for `lengths_of`. With None,
            the column is chosen as `lengths_of` chooses it.
        budget, max_rows, seed, on_error: As for `BudgetBatchSampler`.
        buffer_size: The most rows that are held at once. More of them means less padding.
        num_replicas, rank: Every rank reads the whole stream, and keeps equally many batches.
    """

    def __init__(
        self,
        rows: Iterable[Any],
        length: Column,
        budget: float,
        *,
        buffer_size: int = 2_000,
        max_rows: int | None = None,
        seed: int = 0,
        num_replicas: int = 1,
        rank: int | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        from torch.utils.data import IterableDataset

        # Registered and not inherited, so that importing the samplers does not import torch.
        IterableDataset.register(BucketBatcher)
        check_budget("budget", budget)
        check_count("buffer_size", buffer_size or 0)
        check_count("max_rows", max_rows)
        check_seed(seed)
        check_ranks(num_replicas, rank)
        check_choice("on_error", on_error, ("raise", "skip"))
        options = {"max_rows": max_rows, "num_replicas": num_replicas, "rank": rank}
        self._bucketing = Bucketing(length, budget, buffer_size, on_error, options)
        self._fingerprint = zlib.crc32(repr((budget, buffer_size, max_rows, num_replicas)).encode())
        self._rows, self._splits_itself = rows, isinstance(rows, IterableDataset)
        self._is_on_ranks = num_replicas > 1
        self._board = Board()
        # The first pass since the board's notice starts here, and each later one at an epoch.
        self._start, self._notice = Start(int(seed)), 0
        self._is_told = False  # Whether the user's loop says which epoch it is.
        self._given: tuple[int, int] | None = None  # A pass in this process, and its position.
        self._has_worked = False  # Whether this copy has made a pass in a worker.
        # How many batches of its pass this worker has given, and will pass over in the next.
        self._own_given = self._own_skip = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # Through __init__, so that a spawned worker also knows it for an iterable dataset.
        return BucketBatcher, ((), None, 1), self.__dict__

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch, which decides the order. Pass the same number on every rank.

        If you never call it, each pass goes on to the next epoch by itself.
        """
        check_epoch(epoch)
        tell_epoch(self._rows, epoch)
        if self._is_told and epoch == self._start.epoch:
            return
        start = self._start_after(self._board.passes(own_part()))
        self._go_to(start if epoch == start.epoch else Start(start.seed, int(epoch)), is_told=True)

    def state_dict(self, consumed: int | None = None) -> dict[str, int]:
        """The position within the epoch, as a dict of integers to save with a checkpoint.

        A DataLoader with workers draws batches ahead of training. There, pass `consumed`: how
        many of this epoch's batches have been trained on, those before a resume included.
        """
        check_count("consumed", consumed, least=0)
        if worker_info() is not None:  # torchdata's StatefulDataLoader asks each worker.
            start = self._start_after(max(self._board.passes(own_part()) - 1, 0))
            return start.as_state() | {"fingerprint": self._fingerprint, "own": self._own_given}
        latest = self._board.latest
        start = self._start_after(latest)
        if consumed is None:
            consumed = start.position
            if self._given is not None and self._given[0] == latest:
                consumed = self._given[1]
        state = self._board.progress(start, int(consumed)).as_state()
        return state | {"fingerprint": self._fingerprint}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass go on from a saved state, with any number of workers."""
        check_state(state, self._fingerprint)
        start = Start.from_state(state)
        numbers = (*start.taken, start.turn, start.most_files, state.get("own", 0))
        is_whole = all(isinstance(number, int) and number >= 0 for number in numbers)
        if not is_whole or start.unassigned < 0 or start.turn >= max(len(start.taken), 1):
            raise refusal("bad-option", f"{brief(state)} is not a sampler's state")
        self._go_to(start, self._is_told)
        self._own_skip = state.get("own", 0)

    def __iter__(self) -> Iterator[list[Any]]:
        if worker_info() is None:
            return self._pass_here()
        # Counted at once: every worker gets here, even one that is stopped before its first batch.
        if self._has_worked and self._notice != self._board.notices:
            self._notice = self._board.notices
            self._start, self._is_told = self._board.read()
        self._has_worked = True
        before = self._board.passes(own_part())
        self._board.count_pass(own_part())
        self._board.begin(before)
        self._own_given, self._own_skip = self._own_skip, 0
        return self._pass_in_worker(self._start_after(before))

    def _pass_in_worker(self, start: Start) -> Iterator[list[Any]]:
        for batch in islice(self._batches(start), self._own_given, None):
            self._own_given += 1
            yield as_batch(batch)

    def _pass_here(self) -> Iterator[list[Any]]:
        before = self._board.passes(WHOLE)
        self._board.begin(before)
        # A look at the first batch on one rank alone must not put it ahead of the others.
        if not self._is_on_ranks:
            self._board.count_pass(WHOLE)
        start, notice = self._start_after(before), self._notice
        self._given = (before, start.position)
        for position, batch in enumerate(self._batches(start), start.position + 1):
            self._given = (before, position)
            yield as_batch(batch)
        if self._is_on_ranks and notice == self._notice:
            self._board.count_pass(WHOLE)

    def _go_to(self, start: Start, is_told: bool) -> None:
        self._start, self._is_told, self._given = start, is_told, None
        if worker_info() is None:
            self._board.post(start, is_told)
            self._notice = self._board.notices

    def _start_after(self, passes: int) -> Start:
        if not passes:
            return self._start
        return Start(self._start.seed, self._start.epoch + (0 if self._is_told else passes))

    def _batches(self, start: Start) -> _Batches:
        """This worker's batches from `start` on."""
        tell_epoch(self._rows, start.epoch)
        worker, saved_parts = own_part(), len(start.taken)
        if saved_parts not in (0, worker.total) or saved_parts == 1:
            yield from self._every_nth(self._open_all(start), start)
            return
        # A DataLoader begins with its first worker, so that one reads the part that is due.
        part = worker.turned(start.turn)
        reader = PartReader(self._rows, part)
        if worker.total == 1 or not (reader.is_split or self._splits_itself):
            start = replace(start, taken=(0,), in_workers=worker_info() is not None)
            yield from self._every_nth([(reader, self._rows)], start)
            return
        start = replace(start, taken=start.taken or (0,) * worker.total, in_workers=True)
        if not reader.is_split:
            # Split as by a `worker_init_fn`: each worker has its own part, and can read no other.
            self._board.describe(worker.total, in_workers=True, keeps_turn=False)
            first = worker.turned(-start.turn).number
            skip = start.taken[worker.number] + len(range(first, start.unassigned, worker.total))
            yield from self._of_part(reader, self._rows, worker.number, start, skip)
        elif start.unassigned:
            yield from self._every_nth(self._open_all(start), start)
        else:
            self._board.describe(worker.total, in_workers=True)
            skip = start.taken[part.number]
            yield from self._of_part(reader, self._rows, part.number, start, skip)

    def _every_nth(self, opened: list[tuple[PartReader, Any]], start: Start) -> _Batches:
        """Each worker makes all batches, in the order of `start`, and they give them in turn."""
        self._board.describe(len(opened), start.in_workers)
        parts = [
            self._of_part(reader, source, number, start, start.taken[number])
            for number, (reader, source) in enumerate(opened)
        ]
        worker = own_part()
        first = start.unassigned + worker.number
        return islice(_in_turn(parts, start.turn), first, None, worker.total)

    def _of_part(
        self, reader: PartReader, source: Any, number: int, start: Start, skip: int
    ) -> _Batches:
        batches = self._bucketing.batches(reader, source, start)
        return islice(self._board.counted(batches, number), skip, None)

    def _open_all(self, start: Start) -> list[tuple[PartReader, Any]]:
        """A reader for each part that `start` knows, with the stream or the copy that it reads."""
        parts = len(start.taken)
        if parts == 1:
            is_whole_here = own_part() == WHOLE or not self._splits_itself
            if is_whole_here or PartReader(copy.copy(self._rows), own_part()).is_split:
                return [(PartReader(self._rows, WHOLE, start.in_workers), self._rows)]
        elif not isinstance(self._rows, Iterator):
            copies = [copy.copy(self._rows) for _ in range(parts)]
            opened = [(PartReader(each, Part(at, parts)), each) for at, each in enumerate(copies)]
            if all(reader.is_split for reader, _ in opened):
                return opened
        workers = count(parts if start.in_workers else 0, "worker")
        detail = f"the state was saved with {workers}, and this stream cannot be divided anew"
        fix = "resume with the num_workers that it was saved with"
        raise refusal("bad-option", detail, fix=fix)


def _in_turn(parts: list[_Batches], turn: int) -> _Batches:
    waiting = deque(parts)
    waiting.rotate(-turn)
    while waiting:
        part = waiting.popleft()
        if (batch := next(part, None)) is not None:
            waiting.append(part)
            yield batch
