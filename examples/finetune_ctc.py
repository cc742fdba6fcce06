"""Fine-tune Wav2Vec2 on audio files and transcripts.

python examples/finetune_ctc.py [DATA]
"""

import argparse
import tempfile
from pathlib import Path

from transformers import AutoModelForCTC, AutoProcessor, TrainingArguments, set_seed

from collators import AutoCollator, diagnose
from collators.data import read
from collators.training import Trainer, WordErrorRate, mask_padding

parser = argparse.ArgumentParser(description="Fine-tune a CTC model for a few steps.")
parser.add_argument("data", nargs="?", default=Path(__file__).with_name("clips"))
parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
parser.add_argument("--steps", type=int, default=4)
parser.add_argument("--seconds", type=float, default=8, help="of audio in a batch")
parser.add_argument("--out", help="where to save the model")
call = parser.parse_args()

set_seed(0)
processor = AutoProcessor.from_pretrained(call.model)
# Few steps on little data: time masking would only add noise.
model = AutoModelForCTC.from_pretrained(call.model, ctc_loss_reduction="mean", mask_time_prob=0)
model.freeze_feature_encoder()
mask_padding(model)  # Now no clip hears its batch mates.
collate = AutoCollator.from_model(model, processor)

rows = read(call.data)
report = diagnose(rows, collate)
report.raise_errors()
held_out = rows[::4]
training = [index for index in range(len(rows)) if index % 4]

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
        train_dataset=[rows[index] for index in training],
        eval_dataset=held_out,
        max_batch_seconds=max(call.seconds, report.lengths.max() / report.sampling_rate),
        compute_metrics=WordErrorRate(collate),
        preprocess_logits_for_metrics=WordErrorRate.argmax,
    )
    before = trainer.evaluate()
    trainer.train()
    after = trainer.evaluate()
    if call.out:
        trainer.save_model(call.out)

print(f"\nTrained on {len(training)} clips; evaluated on {len(held_out)} others.")
for name, scores in (("before", before), ("after", after)):
    print(f"{name:>6}: loss {scores['eval_loss']:.3f}, WER {scores['eval_wer']:.1%}")
