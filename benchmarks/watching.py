"""What `collators run` adds to a training step: once for a loader, and then for each batch."""

import time
from statistics import median

import numpy as np
import torch
import transformers
from torch.utils.data import DataLoader

import collators
from benchmarks.harness import once, row, table
from benchmarks.inputs import BERT, WAV2VEC2
from collators.live.loader import FIRST_BATCHES

STEPS = 8


def classification(rng):
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    rows = [
        {"input_ids": [101, *rng.integers(2000, 9000, size).tolist(), 102], "label": 1}
        for size in rng.integers(16, 126, 16 * STEPS)
    ]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(BERT)
    return model, DataLoader(rows, 16, collate_fn=transformers.DataCollatorWithPadding(tokenizer))


def causal(rng):
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilgpt2", pad_token="<|endoftext|>")
    texts = [rng.integers(300, 9000, size).tolist() for size in rng.integers(64, 256, 4 * STEPS)]
    rows = [{"input_ids": ids, "labels": [-100] * 20 + ids[20:]} for ids in texts]
    model = transformers.AutoModelForCausalLM.from_pretrained("distilgpt2")
    return model, DataLoader(rows, 4, collate_fn=transformers.DataCollatorForSeq2Seq(tokenizer))


def speech(rng):
    processor = transformers.AutoProcessor.from_pretrained(WAV2VEC2)
    clips = [
        rng.normal(size=size).astype("float32") for size in rng.integers(32000, 96000, 4 * STEPS)
    ]

    def collate(rows):
        batch = processor.pad([{"input_values": each} for each in rows], return_tensors="pt")
        return {**batch, "labels": torch.arange(5, 25).repeat(len(rows), 1)}

    model = transformers.AutoModelForCTC.from_pretrained(WAV2VEC2, mask_time_prob=0)
    return model, DataLoader(clips, 4, collate_fn=collate)


def epoch(model, loader):
    """The seconds of each fetch, and of each whole step."""
    fetches, steps, batches = [], [], iter(loader)
    for _ in range(STEPS):
        start = time.perf_counter()
        batch = next(batches)
        fetches.append(time.perf_counter() - start)
        model(**batch).loss.backward()
        model.zero_grad()
        steps.append(time.perf_counter() - start)
    return fetches, steps


def run(folder):
    torch.set_flush_denormal(True)  # Or tiny gradients would slow the steps, and flatter us.
    table("Work", "Step, ms", "Added to a step, ms", "Share", "Added once, s")
    for name, build in (
        ("DistilBERT, 16 rows of up to 128 tokens", classification),
        ("DistilGPT2, 4 rows of up to 256 tokens", causal),
        ("wav2vec2-base, 4 clips of up to 6 s", speech),
    ):
        model, loader = build(np.random.default_rng(0))
        once(lambda model=model, loader=loader: model(**next(iter(loader))).loss.backward())
        plain_fetches, plain_steps = epoch(model.train(), loader)
        with collators.watch():
            fetches, steps = epoch(model, loader)
        added = median(np.subtract(fetches, plain_fetches)[FIRST_BATCHES:])
        first = sum(steps[:FIRST_BATCHES]) - sum(plain_steps[:FIRST_BATCHES])
        step = median(plain_steps)
        row(
            name,
            f"{1000 * step:,.0f}",
            f"{1000 * added:.1f}",
            f"{added / step:.2%}",
            f"{first:.1f}",
        )
