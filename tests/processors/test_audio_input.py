"""What the headers condemn is not decoded, and long clips are never all held at once."""

import tracemalloc

import numpy as np
import pytest
import soundfile
import transformers

from collators import AudioClassificationCollator, AutoCollator, diagnose
from tests.support import CLIPS, WAV2VEC2, WHISPER, assert_same, noise, refused, summary

MINUTES = 5
DECODED = MINUTES * 60 * 16000 * 2  # Bytes, as 16-bit samples.


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "long.flac"
    soundfile.write(path, np.tile(noise(16000), MINUTES * 60), 16000)
    return path


def peak_of(call, *arguments):
    tracemalloc.start()
    try:
        return call(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "build",
    [
        lambda: AutoCollator.from_pretrained(WHISPER),
        lambda: AutoCollator.from_pretrained(WAV2VEC2, max_length=160000),
        lambda: AudioClassificationCollator(
            transformers.SeamlessM4TFeatureExtractor(), max_length=500
        ),
    ],
)
def test_a_clip_that_is_too_long_by_its_header_is_not_decoded(long_file, build):
    collate = build()
    rows = [
        {"audio": CLIPS / "clip1.flac"},
        {"audio": long_file},
        {"audio": long_file.read_bytes()},
    ]
    refused(collate, rows)  # The extractor is probed once.
    expected = [("too-long", "audio", [1, 2])]
    found, peak = peak_of(refused, collate, rows)
    assert (found, peak < DECODED / 4) == (expected, True)
    report, peak = peak_of(diagnose, rows, collate)
    assert (summary(report.diagnostics), peak < DECODED / 2) == (expected, True)
    assert report.lengths[1] == DECODED // 2
    assert collate([{"audio": long_file, "offset": 60, "duration": 2}])


def test_nor_are_its_batch_mates_if_the_batch_is_refused_anyway(long_file):
    collate = AutoCollator.from_pretrained(WAV2VEC2, max_length=200 * 16000)
    rows = [{"audio": long_file, "offset": 0, "duration": 199}] * 4 + [{"audio": long_file}]
    found, peak = peak_of(refused, collate, rows)
    assert (found, peak < DECODED / 4) == ([("too-long", "audio", [4])], True)


def test_nor_is_a_batch_past_the_size_limit(long_file, monkeypatch):
    monkeypatch.setenv("COLLATORS_MAX_BATCH_BYTES", str(4 * DECODED))
    collate = AutoCollator.from_pretrained(WAV2VEC2)
    found, peak = peak_of(refused, collate, [{"audio": long_file}] * 3)
    assert (found, peak < DECODED / 4) == ([("too-large", "audio", [])], True)


@pytest.mark.parametrize(("side", "offset"), [("right", 0), ("left", MINUTES * 60 - 1)])
def test_what_is_cut_off_is_let_go(long_file, side, offset):
    collate = AutoCollator.from_pretrained(WAV2VEC2, max_length=16000, truncation=side)
    batch, peak = peak_of(collate, [{"audio": long_file}] * 24)
    assert_same(batch, collate([{"audio": long_file, "offset": offset, "duration": 1}] * 24))
    assert peak < 20 * DECODED


def test_a_crop_or_an_augmentation_may_bring_a_clip_within_the_limit(long_file):
    extractor = transformers.Wav2Vec2FeatureExtractor()
    for options in ({"crop_seconds": 1}, {"augment": lambda clip: clip[:16000]}):
        collate = AudioClassificationCollator(extractor, max_length=16000, **options)
        assert collate([{"audio": long_file}])["input_values"].shape == (1, 16000)
