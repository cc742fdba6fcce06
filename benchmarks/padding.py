"""`pad` and `Collator()`, which know nothing of a model, on 32 rows."""

import subprocess
import sys
from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.harness import race, race_table, row, timings
from benchmarks.inputs import BATCHES, in_batches, token_rows
from benchmarks.peers import by_numpy_loop, by_pad_sequence, with_numpy_loop
from collators import Collator, pad

# Nothing is done for it that its callers would not have to do.
ON_TENSORS = {"`pad_sequence`": partial(pad_sequence, batch_first=True)}


def same_values(ours, theirs):
    torch.testing.assert_close(torch.as_tensor(ours.values), theirs)


def ids_and_label(rows):
    ids = pad_sequence([each["input_ids"] for each in rows], batch_first=True)
    return {"input_ids": ids, "label": torch.tensor([each["label"] for each in rows])}


def run(folder):
    race_table()
    lists = [each["input_ids"] for each in token_rows(32 * BATCHES)]
    tensors = list(map(torch.tensor, lists))
    peers = {"the NumPy loop": by_numpy_loop, "`pad_sequence`": by_pad_sequence}
    race("`pad`, id lists", in_batches(lists, 32), pad, peers, same_values)
    peers = ON_TENSORS | {"the NumPy loop": by_numpy_loop}
    race("`pad`, id tensors", in_batches(tensors, 32), pad, peers, same_values)
    sizes = np.random.default_rng(0).integers(200, 1500, 32 * 4)
    features = [torch.randn(size, 80) for size in sizes]
    race("`pad`, feature tensors", in_batches(features, 32), pad, peers, same_values)

    rows = [{"input_ids": ids, "label": len(ids) % 3} for ids in tensors]
    peers = {"`pad_sequence`": ids_and_label, "the NumPy loop": with_numpy_loop}
    race("`Collator()`, id tensors and a label", in_batches(rows, 32), Collator(), peers)
    rows = [{"input_ids": ids, "label": len(ids) % 3} for ids in lists]
    peers = {"the NumPy loop": with_numpy_loop}
    race("`Collator()`, id lists and a label", in_batches(rows, 32), Collator(), peers)

    for code in ("import collators", "from collators import pad"):
        theirs, ours = timings([partial(start, "import numpy"), partial(start, code)])
        times = f"{theirs:.0f}", f"{ours:.0f}", f"{theirs / ours:.2f}x"
        row(f"`{code}`", "`import numpy`", *times, "")


def start(code):
    subprocess.run([sys.executable, "-c", code], check=True)
