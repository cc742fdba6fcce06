"""Races contenders side by side, and prints Markdown tables."""

import os
import time
import tracemalloc
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

REAL_DATA = Path(os.environ["COLLATORS_TEST_DATA"]) if "COLLATORS_TEST_DATA" in os.environ else None
WAV2VEC2, BERT = "facebook/wav2vec2-base-960h", "distilbert-base-uncased"
PAD_VALUES = {"input_ids": 0, "attention_mask": 0, "labels": -100}


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def race_table():
    table("Work", "Peer", "Peer, ms", "Ours, ms", "Copy, ms", "Peer / ours", "Ours / copy")


def timings(contenders, seconds=4.0, least=5):
    """Median milliseconds a call. The contenders take turns, so that drift hits all alike."""
    samples, calls = [[] for _ in contenders], []
    for contender in contenders:
        contender()
        calls.append(max(1, int(0.02 / once(contender))))
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(samples[0]) < least:
        for contender, number, seen in zip(contenders, calls, samples, strict=True):
            seen.append(median(once(contender) for _ in range(number)))
    return [1000 * median(seen) for seen in samples]


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def agree(ours, theirs):
    for key, value in theirs.items():
        torch.testing.assert_close(ours[key], value, rtol=0, atol=1e-4, check_dtype=False)


def race(work, peer, theirs, ours, compare=agree):
    """The copy is the limit: allocating a batch of this size, and writing each cell once."""
    batch = ours()
    compare(batch, theirs())
    arrays = [value.numpy() for value in batch.values()]
    slow, fast, limit = timings([theirs, ours, lambda: [array.copy() for array in arrays]])
    row(
        work,
        peer,
        f"{slow:.2f}",
        f"{fast:.2f}",
        f"{limit:.2f}",
        f"{slow / fast:.1f}x",
        f"{fast / limit:.1f}x",
    )


def peak_bytes(call):
    """The result, and the most that Python and NumPy held during the call."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def token_rows(count=32, longest=512):
    rng = np.random.default_rng(0)
    ids = (
        [101, *rng.integers(1000, 30000, n - 2).tolist(), 102]
        for n in rng.integers(16, longest + 1, count)
    )
    return [
        {"input_ids": each, "attention_mask": [1] * len(each), "labels": each[:]} for each in ids
    ]


def clips(count=16, rate=16000, longest=15):
    rng = np.random.default_rng(0)
    sizes = (rng.uniform(2, longest, count) * rate).astype(int)
    return [rng.standard_normal(size, np.float32) / 10 for size in sizes]


def with_pad_sequence(rows):
    """The fastest unchecked collator that people paste."""
    return {
        key: pad_sequence(
            [torch.as_tensor(each[key]) for each in rows], True, PAD_VALUES.get(key, 0)
        )
        for key in rows[0]
    }


def own_memory():
    """Megabytes, without mapped files, which all processes share. Linux only."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1000
