"""Opening and reading a store of many rows."""

import time
from functools import partial

import numpy as np

from benchmarks.harness import own_memory, row, table, timings
from collators.data import FeatureStore


def run(folder):
    table("Rows in the store", "Write, s", "Open, ms", "Memory added by 50,000 random reads, MB")
    for count in (10**6, 10**7):
        start = time.perf_counter()
        FeatureStore.write(
            folder / str(count), ({"input_ids": [101, n % 30000, 102]} for n in range(count))
        )
        written = time.perf_counter() - start
        (opening,) = timings([partial(FeatureStore, folder / str(count))], seconds=0.5)
        before, store = own_memory(), FeatureStore(folder / str(count))
        for index in np.random.default_rng(0).integers(count, size=50_000).tolist():
            store[index]
        row(f"{count:,}", f"{written:.0f}", f"{opening:.1f}", f"{own_memory() - before:.1f}")
