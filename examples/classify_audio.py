"""Train a new classification head on clips, from a manifest or from a folder for each class.

python examples/classify_audio.py [DATA] --label-column NAME
"""

import argparse
import random
import tempfile
from pathlib import Path

from transformers import (
    AutoFeatureExtractor,
    AutoModelForAudioClassification,
    TrainingArguments,
    set_seed,
)

from collators import AudioClassificationCollator
from collators.data import read
from collators.training import Trainer, freeze

parser = argparse.ArgumentParser(description="Train an audio classifier for a few steps.")
parser.add_argument("data", nargs="?", default=Path(__file__).with_name("clips"))
parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
parser.add_argument("--label-column", default="text")
parser.add_argument("--steps", type=int, default=60)
call = parser.parse_args()

set_seed(0)
rows = list(read(call.data))
random.shuffle(rows)
names = sorted({row[call.label_column] for row in rows})
model = AutoModelForAudioClassification.from_pretrained(
    call.model,
    id2label=dict(enumerate(names)),
    mask_time_prob=0,
    layerdrop=0,
    use_weighted_layer_sum=True,
)
model.freeze_feature_encoder()
freeze(model.base_model)
collate = AudioClassificationCollator(
    AutoFeatureExtractor.from_pretrained(call.model),
    config=model.config,
    label_column=call.label_column,
    crop_seconds=1,
)


def accuracy(evaluation):
    return {"accuracy": (evaluation.predictions == evaluation.label_ids).mean()}


with tempfile.TemporaryDirectory() as scratch:
    trainer = Trainer(
        model,
        TrainingArguments(
            scratch,
            max_steps=call.steps,
            learning_rate=5e-3,
            logging_steps=20,
            per_device_eval_batch_size=1,
            save_strategy="no",
            dataloader_pin_memory=False,
            disable_tqdm=True,
            report_to="none",
        ),
        data_collator=collate,
        train_dataset=rows[len(rows) // 4 :],
        eval_dataset=rows[: len(rows) // 4],
        max_batch_seconds=4,
        compute_metrics=accuracy,
        preprocess_logits_for_metrics=lambda outputs, labels: outputs[0].argmax(-1),
    )
    trainer.train()
    scores = trainer.evaluate()

print(f"Held-out accuracy {scores['eval_accuracy']:.0%} over {len(names)} classes")
