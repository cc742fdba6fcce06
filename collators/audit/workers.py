"""Checks chunks of a dataset in other processes, and finds the rows that kill one."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

from collators.audit.tally import Tally
from collators.diagnostics.findings import Findings


class Origin(NamedTuple):
    """Where a row came from, and whether a mix has drawn it before."""

    place: str | None
    is_drawn_again: bool


class Chunk(NamedTuple):
    """Row numbers. From a stream, also the rows themselves, and what it told about them."""

    numbers: Sequence[int]
    rows: list[Any] | None = None
    origins: Mapping[int, Origin] | None = None

    def part(self, cut: slice) -> Chunk:
        return Chunk(self.numbers[cut], self.rows and self.rows[cut], self.origins)


Check = Callable[[Chunk], Tally]


class WorkerDied(Exception):
    """The check cannot go on. `findings` name the rows."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings


def in_workers(check: Check, chunks: Iterable[Chunk], workers: int) -> Iterator[Tally]:
    # Only a few chunks are under way, so that a stream is not read into memory.
    under_way: deque[Chunk] = deque()
    results: deque[Future[Tally]] = deque()
    pool = _pool(check, workers)
    try:
        for chunk in chunks:
            under_way.append(chunk)
            results.append(pool.submit(_work, chunk))
            if len(results) > 2 * workers:
                yield results.popleft().result()
                under_way.popleft()
        while results:
            yield results.popleft().result()
            under_way.popleft()
        return
    except BrokenProcessPool:
        pass
    finally:
        pool.shutdown(cancel_futures=True)
    yield from _after_a_death(check, list(under_way))


def _after_a_death(check: Check, suspects: list[Chunk]) -> Iterator[Tally]:
    """A pool does not say which chunk killed it, so each is tried again by itself."""
    findings = Findings()
    for chunk in suspects:
        if (tally := _alone(check, chunk)) is None:
            for row in _deadly_part(check, chunk).numbers:
                findings.add("worker-died", None, row, "a second worker died here too")
            raise WorkerDied(findings)
        yield tally
    first, last = suspects[0].numbers[0], suspects[-1].numbers[-1]
    detail = f"rows {first} to {last} were under way; tried again, they did no harm"
    fix = "check with fewer workers: the machine has probably run out of memory"
    findings.add("worker-died", None, None, detail, fix)
    raise WorkerDied(findings)


def _deadly_part(check: Check, chunk: Chunk) -> Chunk:
    middle = len(chunk.numbers) // 2
    if middle:
        for half in (chunk.part(slice(middle)), chunk.part(slice(middle, None))):
            if _alone(check, half) is None:
                return _deadly_part(check, half)
    return chunk


def _alone(check: Check, chunk: Chunk) -> Tally | None:
    """None if the worker dies."""
    with _pool(check, 1) as pool:
        try:
            return pool.submit(_work, chunk).result()
        except BrokenProcessPool:
            return None


def _pool(check: Check, workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(check,))


_worker_checks: list[Check] = []


def _start_worker(check: Check) -> None:
    import torch

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process decides when to stop.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    _worker_checks.append(check)


def _end_with_parent() -> None:
    """A parent that is killed cannot shut its pool down."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(chunk: Chunk) -> Tally:
    return _worker_checks[0](chunk)
