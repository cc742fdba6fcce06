"""What `mask_padding` gains on real speech, and what it costs a training step."""

import copy

import jiwer
import numpy as np
import torch
from transformers import AutoModelForCTC, AutoProcessor

from benchmarks.harness import row, table, timings
from benchmarks.inputs import REAL_DATA, WAV2VEC2, clips
from collators import AutoCollator
from collators.data import read
from collators.training import mask_padding

BATCH_SIZE = 8


def run(folder):
    torch.set_num_threads(2)
    processor = AutoProcessor.from_pretrained(WAV2VEC2)
    stock = AutoModelForCTC.from_pretrained(WAV2VEC2, layerdrop=0, mask_time_prob=0)
    models = {"stock": stock, "`mask_padding`": mask_padding(copy.deepcopy(stock))}
    if REAL_DATA:
        compare_with_clips_alone(models, processor, read(REAL_DATA / "librispeech"))
    time_steps(models, processor)


def transcribe(model, processor, rows, batches):
    """Each row's text and its own logits, by its number."""
    collate = AutoCollator.from_model(model, processor, ignore=["extreme-padding"])
    texts, logits = [None] * len(rows), [None] * len(rows)
    for numbers in batches:
        batch = collate([rows[number] for number in numbers])
        with torch.inference_mode():
            outputs = model(**batch).logits
        decoded, frames = collate.decode(outputs, batch), collate.frame_lengths(batch)
        for place, number in enumerate(numbers):
            texts[number], logits[number] = decoded[place], outputs[place, : frames[place]]
    return texts, logits


def compare_with_clips_alone(models, processor, rows):
    order = np.random.default_rng(0).permutation(len(rows)).tolist()
    batches = [order[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]
    said = [each["text"] for each in rows]
    texts_alone, logits_alone = transcribe(models["stock"], processor, rows, [[n] for n in order])
    table(f"{len(rows)} clips", "WER", "Transcripts unlike those alone", "Largest gap in a logit")
    row("each alone", f"{jiwer.wer(said, texts_alone):.1%}", "", "")
    for name, model in models.items():
        texts, logits = transcribe(model, processor, rows, batches)
        unlike = sum(ours != alone for ours, alone in zip(texts, texts_alone, strict=True))
        gap = max((a - b).abs().max() for a, b in zip(logits, logits_alone, strict=True))
        row(
            f"batches of {BATCH_SIZE}, {name}",
            f"{jiwer.wer(said, texts):.1%}",
            unlike,
            f"{gap:.3f}",
        )


def time_steps(models, processor):
    rows = [{"audio": (samples, 16000), "text": "A CAT"} for samples in clips(4, longest=6)]

    def step_of(model, is_frozen):
        model = copy.deepcopy(model).train()
        if is_frozen:
            model.freeze_feature_encoder()
        batch = AutoCollator.from_model(model, processor)(rows)
        return lambda: model(**batch).loss.backward()

    table("Forward and backward", *(f"{name}, s" for name in models), "Cost")
    for name, is_frozen in (("frozen feature encoder", True), ("all weights", False)):
        steps = [step_of(model, is_frozen) for model in models.values()]
        stock, masked = timings(steps, least=7)
        row(name, f"{stock / 1000:.2f}", f"{masked / 1000:.2f}", f"{masked / stock - 1:+.0%}")
