"""Random batches from datasets and from the store, through a DataLoader."""

from itertools import cycle

import datasets
import numpy as np
from torch.utils.data import DataLoader

from benchmarks.harness import race, race_table
from benchmarks.inputs import BERT, WAV2VEC2, raw_rows, token_rows
from benchmarks.peers import with_numpy_loop, with_pad_sequence
from collators import AutoCollator
from collators.data import ArrowRows, FeatureStore

ONE_INPUT = [None]  # A loader draws its own rows, and every contender's draws the same.


def next_batch(dataset, collate, size=32):
    drawn = np.random.default_rng(0).integers(len(dataset), size=(5000, size)).tolist()
    batches = iter(DataLoader(dataset, batch_sampler=cycle(drawn), collate_fn=collate))
    return lambda _: next(batches)


def through_a_worker(dataset, collate):
    """A hundred batches at a time: one alone would be waiting in the queue already."""
    batches = np.random.default_rng(0).integers(len(dataset), size=(100, 32)).tolist()
    loader = DataLoader(
        dataset, batch_sampler=batches, collate_fn=collate, num_workers=1, persistent_workers=True
    )

    def last(_):
        for batch in loader:
            kept = batch
        return kept

    return last


def stock(dataset, size=32):
    torch_format, numpy_format = dataset.with_format("torch"), dataset.with_format("numpy")
    return {
        "torch format + `pad_sequence`": next_batch(torch_format, with_pad_sequence, size),
        "NumPy format + the loop": next_batch(numpy_format, with_numpy_loop, size),
    }


def run(folder):
    race_table()
    text = datasets.Dataset.from_list(token_rows(2000))
    collate = AutoCollator.from_pretrained(BERT, "causal-lm")
    race("Arrow rows to a text batch", ONE_INPUT, next_batch(ArrowRows(text), collate), stock(text))
    peers = {
        "NumPy format + the loop": through_a_worker(text.with_format("numpy"), with_numpy_loop)
    }
    race(
        "100 of them through a worker", ONE_INPUT, through_a_worker(ArrowRows(text), collate), peers
    )

    datasets.concatenate_datasets([text] * 50).save_to_disk(folder / "saved")
    saved = datasets.load_from_disk(folder / "saved")
    store = FeatureStore.write(folder / "store", saved)
    race("store of 100,000 rows", ONE_INPUT, next_batch(store, collate), stock(saved))

    ctc = AutoCollator.from_pretrained(WAV2VEC2)
    audio = datasets.Dataset.from_list(ctc.prepare(raw_rows(64)))
    ours = next_batch(ArrowRows(audio), ctc, 16)
    race("Arrow rows to a CTC batch", ONE_INPUT, ours, stock(audio, 16))

    ids = FeatureStore.write(folder / "ids", text.remove_columns("labels"))
    size = ids.path.stat().st_size / ids.lengths("input_ids").sum()
    print(f"\nThe store takes {size:.2f} bytes a token for BERT ids with their mask.")
