"""Clips that are in memory: 16 of 2 to 15 s, each with a transcript."""

from functools import partial

import numpy as np
import torch

from benchmarks.harness import race, race_table
from benchmarks.inputs import WAV2VEC2, WHISPER, in_batches, raw_rows
from benchmarks.peers import COLLATORS, with_numpy_loop
from collators import AutoCollator


def stock_ctc(processor, clips, texts):
    extractor, tokenizer = processor.feature_extractor, processor.tokenizer
    rows = [
        {
            "input_values": extractor(clip, sampling_rate=16000).input_values[0],
            "labels": tokenizer(text).input_ids,
        }
        for clip, text in zip(clips, texts, strict=True)
    ]
    return with_numpy_loop(rows)


def stock_whisper(extractor, clips):
    features = [extractor(clip, sampling_rate=16000).input_features[0] for clip in clips]
    return {"input_features": torch.from_numpy(np.stack(features))}


def processor_pad(processor, rows):
    inputs = [{"input_values": each["input_values"]} for each in rows]
    labels = with_numpy_loop([{"labels": each["labels"]} for each in rows])
    return {**processor.feature_extractor.pad(inputs, return_tensors="pt"), **labels}


def clips_in(rows):
    return [each["audio"][0] for each in rows]


def texts_in(rows):
    return [each["text"] for each in rows]


def run(folder):
    race_table()
    ctc, raw = AutoCollator.from_pretrained(WAV2VEC2), raw_rows(64)
    processor, arrays = ctc.tokenizer, ctc.prepare(raw)
    race("prepared clips, arrays", in_batches(arrays, 16), ctc, COLLATORS)
    lists = [{key: value.tolist() for key, value in each.items()} for each in arrays[:32]]
    peers = {
        "the NumPy loop": with_numpy_loop,
        "`processor.pad`": partial(processor_pad, processor),
    }
    race("prepared clips, lists", in_batches(lists, 16), ctc, peers)

    peers = {"the extractor": lambda rows: stock_ctc(processor, clips_in(rows), texts_in(rows))}
    race("raw clips to CTC", in_batches(raw, 16), ctc, peers)

    whisper = AutoCollator.from_pretrained(WHISPER, language="en")
    extractor = whisper.tokenizer.feature_extractor
    peers = {"the extractor": lambda rows: stock_whisper(extractor, clips_in(rows))}
    race("raw clips to Whisper", in_batches(raw, 16), whisper, peers)
