"""Wav2Vec2 training throughput: budget batches against the tutorial's random ones."""

import numpy as np
import torch
from transformers import AutoModelForCTC, AutoProcessor

from benchmarks.audio import stock_ctc
from benchmarks.harness import REAL_DATA, WAV2VEC2, once, row, table
from collators import CTCCollator
from collators.sampling import BudgetBatchSampler

ROWS, STEPS = 8, 5


def run(folder):
    torch.set_num_threads(2)
    rng = np.random.default_rng(0)
    seconds = rng.lognormal(1.7, 0.4, 10_000)
    if REAL_DATA:
        seconds = np.loadtxt(REAL_DATA / "lengths" / "commonvoice_en_seconds.txt")
    seconds = seconds[(seconds > 1) & (seconds < 20)]  # The tutorial filters as well.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor = AutoProcessor.from_pretrained(WAV2VEC2)
    model = (
        AutoModelForCTC.from_pretrained(WAV2VEC2, layerdrop=0, mask_time_prob=0).to(device).train()
    )
    model.freeze_feature_encoder()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-6)

    def step(collate, batch):
        rows = [
            {"audio": (rng.random(int(s * 16000), np.float32), 16000), "text": "A CAT"}
            for s in seconds[batch]
        ]
        loss = model(**{key: value.to(device) for key, value in collate(rows).items()}).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.item()

    budget = BudgetBatchSampler(seconds, ROWS * seconds.mean(), costliest_first=False)
    sides = {
        f"random, {ROWS} rows": (
            lambda rows: stock_ctc(processor, rows),
            rng.integers(len(seconds), size=(STEPS, ROWS)),
        ),
        f"budget, {ROWS * seconds.mean():.0f} s": (
            CTCCollator(processor, model.config),
            list(budget),
        ),
    }
    step(CTCCollator(processor), [0])  # The first step allocates the optimiser's state.
    totals = {name: np.zeros(3) for name in sides}
    for number in range(STEPS):
        for name, (collate, batches) in sides.items():
            batch = batches[number]
            spent = once(lambda collate=collate, batch=batch: step(collate, batch))
            totals[name] += seconds[batch].sum(), len(batch) * seconds[batch].max(), spent
    table(f"Batches ({STEPS} steps, {device})", "Padding", "Seconds of audio a second")
    for name, (audio, padded, spent) in totals.items():
        row(name, f"{1 - audio / padded:.0%}", f"{audio / spent:.2f}")
