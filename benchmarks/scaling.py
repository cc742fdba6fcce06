"""How time and memory grow with rows and length, and over a long run."""

from functools import partial

from benchmarks.audio import TEXT, files
from benchmarks.harness import (
    WAV2VEC2,
    clips,
    once,
    own_memory,
    peak_bytes,
    row,
    table,
    timings,
    token_rows,
)
from collators import AutoCollator


def raw(count, longest=15):
    return [{"audio": (clip, 16000), "text": TEXT} for clip in clips(count, longest=longest)]


def run(folder):
    text = AutoCollator.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    ctc = AutoCollator.from_pretrained(WAV2VEC2)
    whisper = AutoCollator.from_pretrained("openai/whisper-tiny", language="en")
    prepared = [{key: value.tolist() for key, value in r.items()} for r in ctc.prepare(raw(16))]
    table("Batch", "MB", "ms", "ms per MB", "Peak memory / batch")
    for name, collate, rows in (
        ("text lists", text, token_rows()),
        ("10x the rows", text, token_rows(320)),
        ("10x the length", text, token_rows(longest=5120)),
        ("raw clips", ctc, raw(16)),
        ("10x the rows", ctc, raw(160)),
        ("10x the length", ctc, raw(16, 150)),
        ("prepared clips, lists", ctc, prepared),
        ("16 kHz WAV files", ctc, list(files(folder, 16000))),
        ("48 kHz WAV files", ctc, list(files(folder, 48000))),
        ("raw clips to Whisper", whisper, raw(16)),
    ):
        (time,) = timings([partial(collate, rows)], seconds=1)
        batch, peak = peak_bytes(partial(collate, rows))
        size = sum(value.nbytes for value in batch.values())
        row(
            name,
            f"{size / 1e6:.1f}",
            f"{time:.2f}",
            f"{time / size * 1e6:.2f}",
            f"{peak / size:.2f}x",
        )

    rows = token_rows(1000, longest=128)

    def batches():
        for number in range(20_000):
            text(rows[number % 992 :][:8])

    table("Batches", "ms a batch", "Memory, MB")
    for part in range(1, 6):
        row(f"{part * 20_000:,}", f"{once(batches) / 20:.3f}", f"{own_memory():.0f}")
