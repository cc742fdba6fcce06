"""The samplers' padding and mixing, and the time to plan and to pack."""

from functools import partial

import datasets
import numpy as np
import pyarrow as pa
from trl import pack_dataset

from benchmarks.harness import once, row, table
from benchmarks.inputs import REAL_DATA
from collators.data import ArrowRows
from collators.sampling import BudgetBatchSampler, PackedRows, SortishBatchSampler


def mates_again(first, second):
    """The share of one epoch's pairs of batch mates that also share a batch in another."""
    home = {index: number for number, batch in enumerate(second) for index in batch}
    meets = np.concatenate([np.bincount([home[index] for index in batch]) for batch in first])
    return (meets * (meets - 1)).sum() / sum(len(batch) * (len(batch) - 1) for batch in first)


def epochs(sampler):
    for number in range(3):
        sampler.set_epoch(number)
        yield list(sampler)


def quality(seconds):
    size = round(200 / seconds.mean())
    table(
        "Common Voice, 200 s a batch",
        "Padding",
        "Mates again next epoch",
        "In two epochs",
        "Largest batch, s",
    )
    for name, sampler in (
        (f"random, {size} rows", SortishBatchSampler(seconds, size, pool_batches=1)),
        (f"`SortishBatchSampler`, {size} rows", SortishBatchSampler(seconds, size)),
        ("`BudgetBatchSampler`", BudgetBatchSampler(seconds, 200)),
    ):
        first, *later = epochs(sampler)
        costs = [len(batch) * seconds[batch].max() for batch in first]
        again = [f"{mates_again(first, each):.2%}" for each in later]
        row(name, f"{1 - seconds.sum() / sum(costs):.2%}", *again, f"{max(costs):,.0f}")


def run(folder):
    if REAL_DATA:
        quality(np.loadtxt(REAL_DATA / "lengths" / "commonvoice_en_seconds.txt"))
    rng = np.random.default_rng(0)
    table("Rows", "Build a `BudgetBatchSampler` and list an epoch, s")
    for count in (10**6, 10**7):
        seconds = rng.lognormal(1.7, 0.4, count)
        row(f"{count:,}", f"{once(lambda s=seconds: list(BudgetBatchSampler(s, 200))):.2f}")

    offsets = np.append(0, np.cumsum(rng.integers(16, 513, 10**6))).astype(np.int32)
    ids = pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], np.int16))
    dataset = datasets.Dataset(pa.table({"input_ids": ids}), fingerprint="tokens")
    table("Packing 1,000,000 rows into 2,048 tokens", "Seconds", "Bins")
    made = []
    for name, packer in (
        ("trl", partial(pack_dataset, dataset)),
        ("`PackedRows`", partial(PackedRows, ArrowRows(dataset))),
    ):
        seconds = once(lambda packer=packer: made.append(packer(2048)))
        row(name, f"{seconds:.2f}", f"{len(made[-1]):,}")
    theirs, ours = made[0].with_format("numpy"), made[1]
    times = [once(lambda each=each: [each[n] for n in range(2000)]) / 2 for each in (theirs, ours)]
    print(
        f"\nReading one bin takes {times[0]:.2f} ms from trl's copy, {times[1]:.2f} ms from ours."
    )
