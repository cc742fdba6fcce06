"""One broken batch, as the stock code reports it and as we do."""

from pathlib import Path

import numpy as np
from transformers import AutoProcessor

from collators import AutoCollator, CollationError
from collators.audio import load
from collators.data import read

MODEL = "facebook/wav2vec2-base-960h"
processor = AutoProcessor.from_pretrained(MODEL)

rows = [
    {
        "id": Path(row["file_name"]).name,
        "input_values": processor(load(row["file_name"]), sampling_rate=16000).input_values[0],
        "labels": processor.tokenizer(row["text"].upper()).input_ids,
    }
    for row in read(Path(__file__).with_name("clips"))[:4]
]
rows[1]["input_values"] = np.stack([rows[1]["input_values"]] * 2, axis=1)  # Still in stereo.
rows[2]["input_values"] = rows[2]["input_values"][:8000]  # A download that broke off.

print("The stock code says:\n")
try:
    clips = [{"input_values": row["input_values"]} for row in rows]
    processor.feature_extractor.pad(clips, return_tensors="pt")
except ValueError as error:
    print(f"ValueError: {error}")

print("\ncollators says:\n")
try:
    AutoCollator.from_pretrained(MODEL)(rows)
except CollationError as error:
    print(f"CollationError: {error}")
