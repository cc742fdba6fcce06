"""What joining clips saves, and what cutting and transcribing a long recording lose."""

import jiwer
import numpy as np
import torch
import transformers
from transformers.models.whisper.english_normalizer import BasicTextNormalizer

from benchmarks.harness import once, row, table
from benchmarks.inputs import REAL_DATA, WAV2VEC2, WHISPER
from collators import AutoCollator
from collators.audio import load
from collators.data import read
from collators.sampling import PackedClips
from collators.speech import segment, transcribe
from collators.training import Seq2SeqTrainer

EPOCHS, HELD_OUT = 3, 12


def run(folder):
    if not REAL_DATA:
        print("long_audio needs real speech, in COLLATORS_TEST_DATA.")
        return
    torch.set_num_threads(2)
    clips = list(read(REAL_DATA / "librispeech"))
    packing()
    recognising(clips)
    fine_tuning(clips, folder)


def packing():
    seconds = np.loadtxt(REAL_DATA / "lengths" / "commonvoice_en_seconds.txt")
    seconds = seconds[seconds <= 30]
    windows = PackedClips([{"audio": "unread.mp3", "duration": each} for each in seconds])
    table("Common Voice, for Whisper", "Encoder passes", "Padding")
    for name, passes in {"clip by clip": len(seconds), "`PackedClips`": len(windows)}.items():
        row(name, f"{passes:,}", f"{1 - seconds.sum() / (30 * passes):.1%}")


def recognising(clips):
    wav2vec2, whisper = loaded(WAV2VEC2, "CTC"), loaded(WHISPER, "SpeechSeq2Seq")
    recording = joined(clips)
    segments = segment([recording], *wav2vec2)
    table("WER", "Clips one by one", "Joined into one", f"Cut into {len(segments)} segments")
    for name, listener in {"wav2vec2-base-960h": wav2vec2, "whisper-tiny": whisper}.items():
        row(name, *(error_rate(*listener, rows) for rows in (clips, [recording], segments)))


def fine_tuning(clips, folder):
    # Capitals alone are far from what Whisper writes, and learning them would be the whole trial.
    clips = [dict(each, text=each["text"].capitalize()) for each in clips]
    train, test = clips[:-HELD_OUT], clips[-HELD_OUT:]
    ways = {
        "not at all": None,
        "clip by clip": train,
        "`PackedClips`": PackedClips(train),
        "`PackedClips`, timestamps": PackedClips(train, timestamps=True),
    }
    table("Fine-tuned", "Encoder passes", "Seconds", "WER, clips", "WER, joined")
    for name, rows in ways.items():
        model, processor = loaded(WHISPER, "SpeechSeq2Seq")
        seconds = once(trainer_for(model, processor, rows, folder).train) if rows else 0
        rates = [error_rate(model, processor, each) for each in (test, [joined(test)])]
        row(name, EPOCHS * len(rows or ()), f"{seconds:.0f}", *rates)


def trainer_for(model, processor, rows, folder):
    arguments = transformers.Seq2SeqTrainingArguments(
        str(folder), per_device_train_batch_size=2, num_train_epochs=EPOCHS, learning_rate=1e-5,
        save_strategy="no", report_to="none", disable_tqdm=True, dataloader_pin_memory=False,
    )  # fmt: skip
    collate = AutoCollator.from_model(model, processor, language="en")
    trainer = Seq2SeqTrainer(model, arguments, collate, rows)
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def loaded(name, head):
    model = getattr(transformers, f"AutoModelFor{head}").from_pretrained(name)
    return model, transformers.AutoProcessor.from_pretrained(name)


def joined(clips):
    samples = np.concatenate([load(each["file_name"]) for each in clips])
    return {"audio": (samples, 16_000), "text": " ".join(each["text"] for each in clips)}


def error_rate(model, processor, rows):
    def words(text):
        return BasicTextNormalizer()(text.replace("'", ""))

    heard = transcribe(model, processor, [each | {"language": "en"} for each in rows])
    return f"{jiwer.wer([words(each['text']) for each in rows], list(map(words, heard))):.1%}"
