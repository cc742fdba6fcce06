import io
import os
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

from collators import CollationError
from collators.audio import duration, load
from tests.support import refused, warned

RATE = 16000
TONE = (0.5 * np.sin(np.arange(RATE) * 2 * np.pi * 440 / RATE)).astype(np.float32)
PCM = np.round(TONE * 32768).astype(np.int16)


class Decoder:
    """The part of torchcodec's interface that datasets' rows have."""

    metadata = SimpleNamespace(sample_rate=48000, duration_seconds=1.0)

    def get_all_samples(self):
        return SimpleNamespace(data=torch.from_numpy(TONE)[None], sample_rate=RATE)


@pytest.fixture
def wav(tmp_path):
    soundfile.write(path := tmp_path / "tone.wav", PCM, RATE)
    return path


def test_every_container_gives_the_same_samples(wav):
    data, stereo = wav.read_bytes(), np.stack([TONE, TONE])
    for source in (
        *(wav, str(wav), data, io.BytesIO(data), Decoder()),
        *({"bytes": data, "path": "gone.wav"}, {"bytes": None, "path": str(wav)}),
        {"array": TONE.astype(np.float64), "sampling_rate": RATE},
        *((TONE.tolist(), RATE), (RATE, PCM), (torch.from_numpy(TONE)[None], RATE)),
        *((stereo, RATE), (stereo.T, RATE), (PCM.astype(np.int32) << 16, RATE)),
    ):
        samples = load(source)
        assert samples.dtype == np.float32
        np.testing.assert_allclose(samples, TONE, atol=1e-4)


def test_resampling_keeps_the_pitch():
    samples = load((TONE, RATE), 8000)
    assert (len(samples), np.abs(np.fft.rfft(samples)).argmax()) == (8000, 440)


def test_segments(wav):
    np.testing.assert_array_equal(load(wav, offset=0.25, duration=0.5), load(wav)[4000:12000])
    assert duration(wav) == 1
    assert refused(load, wav, offset=2)[0][0] == "bad-segment"
    assert refused(load, wav, offset=0.5, duration=1)[0][0] == "bad-segment"


def test_a_guess_is_refused_and_an_option_settles_it():
    assert refused(load, TONE)[0][0] == "unknown-sampling-rate"
    wide = PCM.astype(np.int64)
    assert refused(load, (wide, RATE))[0][0] == "unknown-sample-scale"
    np.testing.assert_allclose(load(wide, source_rate=RATE, pcm_bits=16), TONE, atol=1e-4)


def test_suspect_audio_is_reported():
    inverted = (np.stack([TONE, -TONE]), RATE)
    assert warned(load, inverted)[0][0] == "channels-cancel"
    np.testing.assert_array_equal(load(inverted, channel=1), -TONE)
    assert warned(load, (TONE * 20, RATE))[0][0] == "loud-audio"
    assert refused(load, (np.append(TONE, np.nan), RATE))[0][0] == "not-finite"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "is missing"),
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>Sign in", "is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"just some words " * 40, "no audio that can be read"),
    ],
)
def test_a_file_that_is_no_audio_is_refused_by_name_and_cause(tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "a.mp3").write_bytes(contents)
    with pytest.raises(CollationError, match=f"a.mp3.* {cause}"):
        load(tmp_path / "a.mp3")


def test_nothing_is_fetched_run_or_waited_for(tmp_path):
    assert refused(load, "https://example.invalid/a.wav")[0][0] == "not-local"
    assert refused(load, f"touch {tmp_path}/ran |")[0][0] == "not-local"
    os.mkfifo(tmp_path / "pipe")
    assert refused(load, tmp_path / "pipe")[0][0] == "file-unreadable"
    assert not (tmp_path / "ran").exists()


def test_the_limit_on_length(wav):
    assert refused(load, wav, max_seconds=0.5)[0][0] == "audio-over-limit"
    ten_hours = np.broadcast_to(np.float32(0), 36_000 * RATE)
    assert refused(load, (ten_hours, RATE))[0][0] == "audio-over-limit"


@pytest.mark.filterwarnings("ignore::collators.CollationWarning")
def test_real_files_decode_whole_but_for_three_odd_sample_widths(real_data):
    paths, refusals = sorted(real_data.glob("formats/*/*")), {}
    for path in paths:
        try:
            samples = load(path)
        except CollationError as error:
            assert path.name in str(error)  # noqa: PT017
            refusals[path.name] = error.diagnostics[0].code
        else:
            assert len(samples) / RATE == pytest.approx(duration(path), abs=0.06), path
    assert len(paths) >= 29
    # Neither libsndfile nor FFmpeg reads integers of these widths.
    odd = [f"test-8000Hz-le-3ch-5S-{bits}bit.wav" for bits in (36, 45, 53)]
    assert refusals == dict.fromkeys(odd, "audio-undecodable")
