"""How time and memory grow with rows and length, and over a long run."""

from functools import partial

from benchmarks.harness import once, own_memory, peak_bytes, row, table, timings
from benchmarks.inputs import CHAT, WAV2VEC2, WHISPER, raw_rows, speech, token_rows
from collators import AutoCollator


def run(folder):
    text = AutoCollator.from_pretrained(CHAT)
    ctc = AutoCollator.from_pretrained(WAV2VEC2)
    whisper = AutoCollator.from_pretrained(WHISPER, language="en")
    prepared = [{key: value.tolist() for key, value in r.items()} for r in ctc.prepare(raw_rows())]
    flac = speech()[:16]
    table("Batch", "MB", "ms", "ms per MB", "Peak memory / batch")
    for name, collate, rows in (
        ("text lists", text, token_rows()),
        ("10x the rows", text, token_rows(320)),
        ("10x the length", text, token_rows(longest=5120)),
        ("raw clips", ctc, raw_rows(16)),
        ("10x the rows", ctc, raw_rows(160)),
        ("10x the length", ctc, raw_rows(16, 150)),
        ("prepared clips, lists", ctc, prepared),
        ("16 kHz FLAC files", ctc, flac),
        ("raw clips to Whisper", whisper, raw_rows(16)),
        ("FLAC files to Whisper", whisper, flac),
    ):
        (time,) = timings([partial(collate, rows)], seconds=1, least=20)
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
