"""`diagnose` on text rows, beside tokenising them."""

import numpy as np

from benchmarks.harness import once, own_memory, row, table
from benchmarks.inputs import BERT
from collators import AutoCollator, diagnose
from collators.data.fetching import chunks_of


def run(folder):
    collate, rng = AutoCollator.from_pretrained(BERT, "classification"), np.random.default_rng(0)
    words = np.array(sorted(word for word in collate.tokenizer.get_vocab() if word.isalpha()))
    texts = [" ".join(rng.choice(words, size)) for size in rng.integers(5, 40, 10_000)]
    table("Rows", "Tokenise, s", "`diagnose`, s", "Ratio", "Memory added, MB")
    for repeats in (10, 100):
        rows = [{"text": text, "label": 0} for text in texts] * repeats
        reports, before = [], own_memory()

        def tokenise(rows=rows):
            for chunk in chunks_of(rows, 1000):
                collate.tokenizer([each["text"] for each in chunk])

        ours = once(lambda rows=rows, reports=reports: reports.append(diagnose(rows, collate)))
        added, plain = own_memory() - before, once(tokenise)
        row(
            f"{reports[0].checked:,}",
            f"{plain:.1f}",
            f"{ours:.1f}",
            f"{ours / plain:.2f}x",
            f"{added:.0f}",
        )
