"""Fine-tune Wav2Vec2 on audio files and transcripts, and see what becomes of the padding.

python examples/finetune_ctc.py [DATA]
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from transformers import (
    AutoModelForCTC,
    AutoProcessor,
    PrinterCallback,
    TrainerCallback,
    TrainingArguments,
    logging,
    set_seed,
)

from collators import AutoCollator, diagnose
from collators.data import read
from collators.training import Trainer, WordErrorRate, mask_padding

parser = argparse.ArgumentParser(description="Fine-tune a CTC model for a few steps.")
parser.add_argument("data", nargs="?", default=Path(__file__).with_name("clips"))
parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
parser.add_argument("--steps", type=int, default=4)
parser.add_argument("--seconds", type=float, default=9, help="of audio in a batch")
parser.add_argument("--out", help="where to save the model")
call = parser.parse_args()


def hear(title, model, collate, rows):
    """Print what the model writes for the first of these rows, when they are one batch."""
    batch = collate(rows)
    with torch.inference_mode():
        text = collate.decode(model(**batch), batch)[0]
    print(f"  {title:<37}{text}")


def draw(title, loader, rate, longest):
    """Print a loader's first batches, with a line for each clip."""
    masks = [batch["attention_mask"] for batch in islice(loader, 2)]
    real, cells = sum(mask.sum() for mask in masks), sum(mask.numel() for mask in masks)
    print(f"\n  {title}: {1 - real / cells:.0%} padding")
    step = max(longest // 50, 1)
    for number, mask in enumerate(masks, 1):
        for row in mask:
            bar = "".join("#" if is_sound else "." for is_sound in row[::step])
            print(f"    batch {number}  {row.sum() / rate:4.1f} s  {bar}")


class PrintSteps(TrainerCallback):
    def on_log(self, args, state, control, logs, **others):
        if "loss" in logs:
            padding = logs["padding_share"]
            print(f"  step {state.global_step}: loss {logs['loss']:.3f}, {padding:.0%} padding")


set_seed(0)
logging.disable_progress_bar()
processor = AutoProcessor.from_pretrained(call.model)
# Few steps on little data: time masking would only add noise.
model = AutoModelForCTC.from_pretrained(call.model, ctc_loss_reduction="mean", mask_time_prob=0)
model.freeze_feature_encoder()
collate = AutoCollator.from_model(model, processor)

rows = read(call.data)
report = diagnose(rows, collate)
report.raise_errors()
rate, longest = report.sampling_rate, int(report.lengths.max())

print("1. Right or wrong, what the model writes for a clip should not depend on its batch mates.\n")
pair = [rows[int(report.lengths.argmin())], rows[int(report.lengths.argmax())]]
shortest = collate(pair[:1])
print(f"  {'the shortest clip says:':<37}{collate.decode(shortest['labels'], shortest)[0]}")
hear("heard alone:", model, collate, pair[:1])
hear("beside the longest, stock model:", model, collate, pair)
mask_padding(model)
collate = AutoCollator.from_model(model, processor)  # Made anew, so that it gives a mask.
hear("beside the longest, mask_padding:", model, collate, pair)

held_out = rows[2::4]
training = [row for index, row in enumerate(rows) if index % 4 != 2]
budget = max(call.seconds, longest / rate)

with tempfile.TemporaryDirectory() as scratch:
    trainer = Trainer(
        model,
        TrainingArguments(
            scratch,
            max_steps=call.steps,
            learning_rate=2e-5,
            logging_steps=1,
            per_device_eval_batch_size=2,
            save_strategy="no",
            dataloader_pin_memory=False,
            disable_tqdm=True,
            report_to="none",
        ),
        data_collator=collate,
        train_dataset=training,
        eval_dataset=held_out,
        max_batch_seconds=budget,
        compute_metrics=WordErrorRate(collate),
        preprocess_logits_for_metrics=WordErrorRate.argmax,
        callbacks=[PrintSteps],
    )
    trainer.remove_callback(PrinterCallback)

    print("\n2. Two ways to batch the training clips. # is sound, and . is padding.")
    by_budget = trainer.get_train_dataloader()
    size = round(len(training) / len(by_budget))  # So that both make as many batches.
    at_random = DataLoader(training, size, shuffle=True, collate_fn=collate)
    draw(f"At random, {size} to a batch", at_random, rate, longest)
    draw(f"With max_batch_seconds={budget:g}", by_budget, rate, longest)

    print(f"\n3. Training on {len(training)} clips with that budget.\n")
    before = trainer.evaluate()
    trainer.train()
    after = trainer.evaluate()
    if call.out:
        trainer.save_model(call.out)

print(f"\n  On {len(held_out)} other clips")
for name, scores in (("before", before), ("after", after)):
    print(f"  {name:>6}: loss {scores['eval_loss']:.3f}, WER {scores['eval_wer']:.1%}")
