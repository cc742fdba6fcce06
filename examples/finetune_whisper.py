"""Fine-tune Whisper on audio files and transcripts, and evaluate it by generating.

python examples/finetune_whisper.py [DATA]
"""

import argparse
import tempfile
from pathlib import Path

from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor, Seq2SeqTrainingArguments

from collators import SpeechSeq2SeqCollator
from collators.audio import SpecAugment, Speed
from collators.data import read
from collators.text import normalise_transcript
from collators.training import Seq2SeqTrainer, WordErrorRate

parser = argparse.ArgumentParser(description="Fine-tune Whisper for a few steps.")
parser.add_argument("data", nargs="?", default=Path(__file__).with_name("clips"))
parser.add_argument("--model", default="openai/whisper-tiny")
parser.add_argument("--language", default="en")
parser.add_argument("--steps", type=int, default=4)
call = parser.parse_args()

processor = AutoProcessor.from_pretrained(call.model)
model = AutoModelForSpeechSeq2Seq.from_pretrained(call.model)
model.generation_config.language, model.generation_config.task = call.language, "transcribe"
collate = SpeechSeq2SeqCollator(
    processor, config=model.config, language=call.language, augment=[Speed(), SpecAugment()]
)
rows = read(call.data)

with tempfile.TemporaryDirectory() as scratch:
    trainer = Seq2SeqTrainer(
        model,
        Seq2SeqTrainingArguments(
            scratch,
            max_steps=call.steps,
            learning_rate=1e-5,
            per_device_train_batch_size=2,
            predict_with_generate=True,
            generation_max_length=128,
            logging_steps=2,
            save_strategy="no",
            dataloader_pin_memory=False,
            disable_tqdm=True,
            report_to="none",
        ),
        data_collator=collate,
        train_dataset=[row for index, row in enumerate(rows) if index % 4],
        eval_dataset=rows[::4],
        compute_metrics=WordErrorRate(processor, normalise=normalise_transcript),
    )
    trainer.train()
    scores = trainer.evaluate()

print(f"Held-out loss {scores['eval_loss']:.3f}, WER {scores['eval_wer']:.1%}")
