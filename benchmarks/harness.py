"""Races contenders side by side, and prints Markdown tables."""

import random
import time
import tracemalloc
from itertools import cycle
from statistics import median

import numpy as np
import torch

SECONDS_A_RACE, FEWEST_ROUNDS = 4.0, 8
_OTHER_WORK = np.zeros(2**23)  # 64 MB, which is more than the processor's caches hold.


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def race_table():
    table("Work", "Peer", "Peer, ms", "Ours, ms", "Peer / ours", "With cold caches")


def once(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def rounds(contenders, inputs, seconds, least, is_cold=False):
    """For each contender, the milliseconds that it took in each round.

    In a round each is called once, on the same input. The order is drawn anew, since whoever
    comes first warms the input for the others.
    """
    times = [[] for _ in contenders]
    order, draws = list(range(len(contenders))), random.Random(0)
    deadline = time.perf_counter() + seconds
    for given in cycle(inputs):
        draws.shuffle(order)
        for at in order:
            if is_cold:
                _OTHER_WORK[::8] += 1  # One number in each cache line.
            times[at].append(1000 * once(contenders[at], *given))
        if time.perf_counter() > deadline and len(times[0]) >= least:
            return times


def timings(contenders, seconds=SECONDS_A_RACE, least=5):
    """Median milliseconds of calls that take no argument."""
    rounds(contenders, [()], 0, 1)
    return list(map(median, rounds(contenders, [()], seconds, least)))


def agree(ours, theirs):
    for key, value in theirs.items():
        torch.testing.assert_close(ours[key], value, rtol=0, atol=1e-4, check_dtype=False)


def race(work, batches, ours, peers, compare=agree):
    """Print a row for each peer, the fastest first. Every contender takes one of the batches."""
    for batch in batches:
        made = ours(batch)
        for peer in peers.values():
            compare(made, peer(batch))
    contenders, inputs = [ours, *peers.values()], [(batch,) for batch in batches]
    rounds(contenders, inputs, 0, FEWEST_ROUNDS)  # A collator's first batches get dear checks.
    warm = rounds(contenders, inputs, SECONDS_A_RACE, FEWEST_ROUNDS)
    cold = rounds(contenders, inputs, SECONDS_A_RACE / 2, FEWEST_ROUNDS, is_cold=True)
    for at, name in sorted(enumerate(peers, 1), key=lambda peer: median(warm[peer[0]])):
        ratios = [f"{median(np.divide(times[at], times[0])):.2f}x" for times in (warm, cold)]
        row(work, name, f"{median(warm[at]):.3g}", f"{median(warm[0]):.3g}", *ratios)
        work = ""


def peak_bytes(call):
    """The result, and the most that Python and NumPy held during the call."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def own_memory():
    """Megabytes, without mapped files, which all processes share. Linux only."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1000
