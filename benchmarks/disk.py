"""Random batches from datasets and from the store, through a DataLoader."""

from functools import partial

import datasets
import numpy as np
from torch.utils.data import DataLoader

from benchmarks.harness import (
    BERT,
    WAV2VEC2,
    agree,
    clips,
    race,
    race_table,
    row,
    timings,
    token_rows,
    with_pad_sequence,
)  # fmt: skip
from collators import AutoCollator
from collators.data import ArrowRows, FeatureStore


def endless(rows, size):
    rng = np.random.default_rng(0)
    while True:
        yield rng.integers(rows, size=size).tolist()


def feed(dataset, collate, size):
    loader = DataLoader(dataset, batch_sampler=endless(len(dataset), size), collate_fn=collate)
    return partial(next, iter(loader))


def through_a_worker(dataset, collate):
    """A hundred batches at a time: one alone would be waiting in the queue already."""
    batches = np.random.default_rng(0).integers(len(dataset), size=(100, 32)).tolist()
    loader = DataLoader(
        dataset, batch_sampler=batches, collate_fn=collate, num_workers=1, persistent_workers=True
    )

    def last():
        for batch in loader:
            kept = batch
        return kept

    return last


def run(folder):
    race_table()
    rows, collate = token_rows(2000), AutoCollator.from_pretrained(BERT, "causal-lm")
    text = datasets.Dataset.from_list(rows)
    peer = "torch format + `pad_sequence`"
    sides = ((text.with_format("torch"), with_pad_sequence), (ArrowRows(text), collate))
    race("datasets to text batches", peer, *(feed(*side, 32) for side in sides))
    theirs, ours = (through_a_worker(*side) for side in sides)
    agree(ours(), theirs())
    slow, fast = (each / 100 for each in timings([theirs, ours]))
    row("the same, one worker", peer, f"{slow:.2f}", f"{fast:.2f}", "", f"{slow / fast:.1f}x", "")

    ctc = AutoCollator.from_pretrained(WAV2VEC2)
    audio = datasets.Dataset.from_list(
        ctc.prepare([{"audio": (c, 16000), "text": "a cat"} for c in clips(64)])
    )
    race(
        "datasets to audio batches",
        peer,
        feed(audio.with_format("torch"), with_pad_sequence, 16),
        feed(ArrowRows(audio), ctc, 16),
    )

    datasets.concatenate_datasets([text] * 50).save_to_disk(folder / "saved")
    saved = datasets.load_from_disk(folder / "saved")
    store = FeatureStore.write(folder / "store", saved)
    theirs = feed(saved.with_format("torch"), with_pad_sequence, 32)
    race(
        "store, 100,000 rows", "`load_from_disk` + `pad_sequence`", theirs, feed(store, collate, 32)
    )

    ids = FeatureStore.write(folder / "ids", text.remove_columns("labels"))
    size = ids.path.stat().st_size / ids.lengths("input_ids").sum()
    print(f"\nThe store takes {size:.2f} bytes a token for BERT ids with their mask.")
