"""Where a pass over a stream starts, and how far its workers have come."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import TypeVar

import numpy as np

from collators.data.workers import Part, Shared

T = TypeVar("T")

_MOST_WORKERS = 1024
_MOST_FILES = 128


@dataclass(frozen=True)
class Start:
    """A place in an epoch.

    A stream that splits itself has a part for each worker, and a DataLoader takes their batches
    in turn, passing over those that have ended. Any other stream is one part.

    Attributes:
        position: How many of the epoch's batches came before.
        taken: How many of those each part gave, as far as that is known. Their sum may be less
            than `position`: the rest were taken in turn.
        turn: The part that comes next after `taken`.
        in_workers: Whether the parts were read in workers.
        most_files: The open files at which a buffer is full. Version 0.1.0 had no limit, or 0.
    """

    seed: int
    epoch: int = 0
    position: int = 0
    taken: tuple[int, ...] = ()
    turn: int = 0
    in_workers: bool = False
    most_files: int = _MOST_FILES

    @classmethod
    def from_state(cls, state: Mapping[str, int]) -> Start:
        keys = takewhile(state.__contains__, (f"part_{number}" for number in count()))
        taken = tuple(state[key] for key in keys)
        place = (state["seed"], state["epoch"], state["position"])
        in_workers, most_files = bool(state.get("in_workers")), state.get("most_files", 0)
        return cls(*place, taken, state.get("turn", 0), in_workers, most_files)

    def as_state(self) -> dict[str, int]:
        state = {"seed": self.seed, "epoch": self.epoch, "position": self.position}
        if self.most_files:
            state["most_files"] = self.most_files
        if self.taken:
            state |= {"turn": self.turn, "in_workers": int(self.in_workers)}
        return state | {f"part_{number}": taken for number, taken in enumerate(self.taken)}

    @property
    def unassigned(self) -> int:
        """How many batches came from parts that are not known."""
        return self.position - sum(self.taken)

    def moved_to(self, position: int) -> Start:
        if position == 0:
            return replace(self, position=0, taken=(), turn=0)
        if position < sum(self.taken):
            return replace(self, position=position, taken=(0,) * len(self.taken), turn=0)
        return replace(self, position=position)

    def assigned(self, made: list[int], has_ended: list[bool]) -> Start:
        """With each batch put down to its part, as far as the parts have `made` theirs."""
        taken, turn = list(self.taken or [0] * len(made)), self.turn
        left, passed_over = self.unassigned, 0
        while left and passed_over < len(taken):
            if taken[turn] < made[turn]:
                taken[turn] += 1
                left, passed_over = left - 1, 0
            elif has_ended[turn]:
                passed_over += 1
            else:
                break
            turn = (turn + 1) % len(taken)
        return replace(self, taken=tuple(taken), turn=turn)


_RECORD = np.dtype(
    [
        # Written by the main process: a count of its notices, and the latest, as JSON.
        ("notices", np.int64),
        ("notice", f"S{32 * _MOST_WORKERS}"),
        # The rest is about the passes since that notice. The latest is counted from 1.
        ("passes", np.int64, _MOST_WORKERS),
        ("latest", np.int64),
        ("parts", np.int64),
        ("in_workers", np.int64),
        ("keeps_turn", np.int64),
        ("made", np.int64, _MOST_WORKERS),
        ("ended_in", np.int64, _MOST_WORKERS),
        ("total", np.int64, _MOST_WORKERS),
    ]
)


class Board:
    """What a batcher and the copies of it in its workers tell each other, in shared memory."""

    def __init__(self) -> None:
        self._shared = Shared(_RECORD)

    @property
    def notices(self) -> int:
        return int(self._shared.value["notices"])

    def post(self, start: Start, is_told: bool) -> None:
        """Say where the next pass starts, and forget the earlier ones."""
        record, notices = self._shared.value, self.notices + 1
        record[()] = np.zeros((), _RECORD)
        record["notice"] = json.dumps([start.as_state(), is_told]).encode()
        record["notices"] = notices

    def read(self) -> tuple[Start, bool]:
        state, is_told = json.loads(self._shared.value["notice"].item())
        return Start.from_state(state), is_told

    def passes(self, worker: Part) -> int:
        return int(self._shared.value["passes"][worker.number])

    def count_pass(self, worker: Part) -> None:
        # Also for the workers that there are not, since the next pass may have more of them.
        self._shared.value["passes"][worker.number :: worker.total] += 1

    @property
    def latest(self) -> int:
        """How many passes came before the latest."""
        return max(int(self._shared.value["latest"]) - 1, 0)

    def begin(self, passes_before: int) -> None:
        self._shared.value["latest"] = passes_before + 1

    def describe(self, parts: int, in_workers: bool, keeps_turn: bool = True) -> None:
        """`keeps_turn` says that the pass went on with the part whose turn it was."""
        self._shared.value["keeps_turn"] = keeps_turn
        self._shared.value["in_workers"] = in_workers
        self._shared.value["parts"] = parts

    def counted(self, batches: Iterator[T], part: int) -> Iterator[T]:
        """A part's batches, from its first on, each noted as it is made."""
        record, made = self._shared.value, 0
        this_pass, all_made = int(record["latest"]), record["made"]
        for made, batch in enumerate(batches, 1):
            all_made[part] = made
            yield batch
        record["total"][part] = made
        record["ended_in"][part] = this_pass

    def progress(self, start: Start, position: int) -> Start:
        """Where the latest pass, which began at `start`, stands once `position` is reached."""
        record = self._shared.value
        parts = int(record["parts"])
        if not parts or position <= start.position:
            return start.moved_to(position)
        start = replace(start, in_workers=bool(record["in_workers"]))
        if parts == 1:
            return replace(start, position=position, taken=(position,))
        has_ended = record["ended_in"][:parts] == record["latest"]
        made = np.where(has_ended, record["total"][:parts], record["made"][:parts])
        known = made.tolist(), has_ended.tolist()
        if not record["keeps_turn"]:
            start = replace(start.assigned(*known), turn=0)
        return start.moved_to(position).assigned(*known)
