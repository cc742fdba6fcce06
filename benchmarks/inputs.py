"""What the contenders are given. Real speech and text come from `COLLATORS_TEST_DATA`."""

import os
import re
from pathlib import Path

import numpy as np
import soundfile
import soxr

from collators.data import read
from collators.data.fetching import chunks_of

REAL_DATA = Path(os.environ["COLLATORS_TEST_DATA"]) if "COLLATORS_TEST_DATA" in os.environ else None
WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
BERT, CHAT = "distilbert-base-uncased", "HuggingFaceTB/SmolLM2-135M-Instruct"
TRANSCRIPT = "THE RIVER IS COLD IN WINTER AND IT FREEZES"
BATCHES = 16  # Several, so that nobody gains by remembering one.


def in_batches(rows, size):
    return [batch for batch in chunks_of(rows, size) if len(batch) == size]


def token_rows(count=32, longest=512):
    """Ids, mask and labels. The prompt, which is 10 to 70% of a row, is not in the loss."""
    rng, rows = np.random.default_rng(0), []
    for size in rng.integers(16, longest + 1, count).tolist():
        ids = np.array([101, *rng.integers(1000, 30000, size - 2), 102])
        labels = np.where(np.arange(size) < size * rng.uniform(0.1, 0.7), -100, ids)
        rows.append(
            {"input_ids": ids.tolist(), "attention_mask": [1] * size, "labels": labels.tolist()}
        )
    return rows


def paragraphs():
    """XQuAD's English paragraphs, or without real data those of the licence."""
    if REAL_DATA:
        rows = read(REAL_DATA / "text" / "xquad" / "xquad.en.first6.json")
        return list(dict.fromkeys(each["context"] for each in rows))
    licence = (Path(__file__).parents[1] / "LICENSE").read_text()
    return [" ".join(each.split()) for each in licence.split("\n\n") if each.strip()]


def texts(count, most_sentences):
    """Each is some sentences in a row."""
    rng, sentences = np.random.default_rng(0), re.split(r"(?<=\.) +", " ".join(paragraphs()))
    sentences = [each for each in sentences if each.strip()]
    starts, sizes = (
        rng.integers(len(sentences), size=count),
        rng.integers(most_sentences, size=count),
    )
    return [" ".join(sentences[at : at + 1 + more]) for at, more in zip(starts, sizes, strict=True)]


def chats(count, turns):
    said = iter(texts(count * turns, most_sentences=2))
    roles = ("user", "assistant") * (turns // 2)
    return [[{"role": role, "content": next(said)} for role in roles] for _ in range(count)]


def clips(count=16, rate=16000, longest=15):
    rng = np.random.default_rng(0)
    sizes = (rng.uniform(2, longest, count) * rate).astype(int)
    return [rng.standard_normal(size, np.float32) / 10 for size in sizes]


def raw_rows(count=16, longest=15):
    return [{"audio": (each, 16000), "text": TRANSCRIPT} for each in clips(count, longest=longest)]


def speech():
    """LibriSpeech's FLAC files, or without real data the demo's synthetic clips."""
    if REAL_DATA:
        rows = list(read(REAL_DATA / "librispeech"))
    else:
        rows = list(read(Path(__file__).parents[1] / "examples" / "clips")) * 8
    return [{"audio": each["file_name"], "text": each["text"].upper()} for each in rows]


def saved_as(rows, folder, suffix, rate):
    """The same speech in files of another format and rate."""
    saved = []
    for number, each in enumerate(rows):
        samples, own_rate = soundfile.read(each["audio"], dtype="float32")
        path = str(folder / f"{rate}-{number}{suffix}")
        soundfile.write(path, soxr.resample(samples, own_rate, rate).clip(-1, 1), rate)
        saved.append({**each, "audio": path})
    return saved
