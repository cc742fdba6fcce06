"""Teach Wav2Vec2 a new language from a Common Voice folder, save it, reload it, and transcribe.

python examples/new_language.py FOLDER OUT

FOLDER has train.tsv, test.tsv and clips/, as Common Voice ships them.
examples/spanish is such a folder, though too small to learn from.
"""

import argparse
import tempfile

import torch
from transformers import (
    AutoFeatureExtractor,
    AutoModelForCTC,
    AutoProcessor,
    TrainingArguments,
    Wav2Vec2Processor,
    set_seed,
)

from collators import AutoCollator, diagnose
from collators.data import read
from collators.text import build_ctc_tokenizer, normalise_transcript
from collators.training import Trainer, WordErrorRate, mask_padding, replace_ctc_head

parser = argparse.ArgumentParser(description="Fine-tune a CTC model with a new vocabulary.")
parser.add_argument("folder")
parser.add_argument("out", help="where to save the model")
parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--seconds", type=float, default=60, help="of audio in a batch")
parser.add_argument("--learning-rate", type=float, default=3e-4)
call = parser.parse_args()

set_seed(0)
train, test = read(call.folder, split="train"), read(call.folder, split="test")
tokenizer = build_ctc_tokenizer((row["sentence"] for row in train), normalise=normalise_transcript)
processor = Wav2Vec2Processor(AutoFeatureExtractor.from_pretrained(call.model), tokenizer)

model = AutoModelForCTC.from_pretrained(call.model, ctc_loss_reduction="mean")
replace_ctc_head(model, tokenizer)
mask_padding(model)
model.freeze_feature_encoder()
collate = AutoCollator.from_model(model, processor, normalise=normalise_transcript)
print(report := diagnose(train, collate))
report.raise_errors()

with tempfile.TemporaryDirectory() as scratch:
    trainer = Trainer(
        model,
        TrainingArguments(
            scratch,
            max_steps=call.steps,
            learning_rate=call.learning_rate,
            warmup_steps=call.steps // 10,
            logging_steps=max(call.steps // 10, 1),
            save_strategy="no",
            dataloader_pin_memory=torch.cuda.is_available(),
            disable_tqdm=True,
            report_to="none",
        ),
        data_collator=collate,
        train_dataset=train,
        max_batch_seconds=call.seconds,
        lengths=report,
        compute_metrics=WordErrorRate(collate),
        preprocess_logits_for_metrics=WordErrorRate.argmax,
    )
    trainer.train()
    scores = trainer.evaluate(test)
    trainer.save_model(call.out)
print(f"\nOn {len(test)} test clips: WER {scores['eval_wer']:.1%}, CER {scores['eval_cer']:.1%}")

# What was saved is a stock checkpoint, so it is masked again after loading.
model = mask_padding(AutoModelForCTC.from_pretrained(call.out))
collate = AutoCollator.from_model(model, AutoProcessor.from_pretrained(call.out))
rows = test[:4]
with torch.inference_mode():
    outputs = model(**collate([{"audio": row["path"]} for row in rows]))
for row, text in zip(rows, collate.decode(outputs), strict=True):
    print(f"said:  {row['sentence']}\nheard: {text}")
