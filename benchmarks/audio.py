"""16 clips of 2 to 15 s, each with a transcript."""

from functools import partial

import numpy as np
import soundfile
import soxr
import torch

from benchmarks.harness import REAL_DATA, WAV2VEC2, clips, race, race_table, with_pad_sequence
from collators import AutoCollator
from collators.data import read

TEXT = "THE RIVER IS COLD IN WINTER AND IT FREEZES"


def stock_ctc(processor, rows):
    def prepared(audio, text):
        samples, rate = soundfile.read(audio, dtype="float32") if isinstance(audio, str) else audio
        samples = samples if rate == 16000 else soxr.resample(samples, rate, 16000)
        values = processor.feature_extractor(samples, sampling_rate=16000).input_values[0]
        return {"input_values": values, "labels": processor.tokenizer(text).input_ids}

    return with_pad_sequence([prepared(**each) for each in rows])


def processor_pad(processor, rows):
    inputs = [{"input_values": each["input_values"]} for each in rows]
    labels = with_pad_sequence([{"labels": each["labels"]} for each in rows])
    return {**processor.feature_extractor.pad(inputs, return_tensors="pt"), **labels}


def stock_whisper(extractor, rows):
    features = [extractor(each["audio"][0], sampling_rate=16000).input_features[0] for each in rows]
    return {"input_features": torch.from_numpy(np.stack(features))}


def files(folder, rate):
    for number, clip in enumerate(clips(rate=rate)):
        soundfile.write(path := folder / f"{rate}-{number}.wav", clip, rate)
        yield {"audio": str(path), "text": TEXT}


def run(folder):
    race_table()
    collate = AutoCollator.from_pretrained(WAV2VEC2)
    processor = collate.tokenizer
    raw = [{"audio": (clip, 16000), "text": TEXT} for clip in clips()]
    arrays = collate.prepare(raw)
    lists = [{key: value.tolist() for key, value in each.items()} for each in arrays]
    race(
        "prepared clips, NumPy",
        "`pad_sequence`",
        partial(with_pad_sequence, arrays),
        partial(collate, arrays),
    )
    race(
        "prepared clips, lists",
        "`processor.pad`",
        partial(processor_pad, processor, lists),
        partial(collate, lists),
    )

    works = [
        ("raw clips to CTC", "extractor + `pad_sequence`", raw),
        ("16 kHz WAV files", "soundfile + extractor", list(files(folder, 16000))),
        ("48 kHz WAV files", "soundfile + soxr + extractor", list(files(folder, 48000))),
    ]
    if REAL_DATA:
        speech = [
            {"audio": r["file_name"], "text": r["text"]}
            for r in read(REAL_DATA / "librispeech")[:16]
        ]
        works.append(("LibriSpeech FLAC files", "soundfile + extractor", speech))
    for threads, chosen in ((1, works), (2, works[1:])):
        torch.set_num_threads(threads)
        for work, peer, rows in chosen:
            name = work + ", 2 threads" * (threads > 1)
            race(name, peer, partial(stock_ctc, processor, rows), partial(collate, rows))
    torch.set_num_threads(1)

    whisper = AutoCollator.from_pretrained("openai/whisper-tiny", language="en")
    stock = partial(stock_whisper, whisper.tokenizer.feature_extractor, raw)
    race("raw clips to Whisper", "extractor per clip", stock, partial(whisper, raw))
