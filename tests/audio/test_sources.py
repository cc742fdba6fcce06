"""A `datasets.Audio` column, with the real torchcodec, gives the same samples on every path."""

import pickle
import sys
import zipfile

import datasets
import numpy as np
import pyarrow as pa
import pytest
import soundfile

from collators.audio import duration, load
from collators.data import ArrowRows
from tests.audio.recordings import RATE, chirp, encoded, sample, two_tracks
from tests.support import refused

try:
    from torchcodec.decoders import AudioDecoder
except (ImportError, OSError, RuntimeError):  # The last two: without FFmpeg's libraries.
    pytest.skip("torchcodec does not load", allow_module_level=True)
if not hasattr(datasets.Audio(), "stream_index"):
    pytest.skip("this datasets does not decode with torchcodec", allow_module_level=True)


def column(stored, **cast):
    stored = {"bytes": stored} if isinstance(stored, bytes) else {"path": str(stored)}
    audio = pa.array([stored], datasets.Audio.pa_type)
    return datasets.Dataset(pa.table({"audio": audio})).cast_column("audio", datasets.Audio(**cast))


def on_every_path(rows):
    viewed = ArrowRows(rows)[0]["audio"]
    assert set(viewed) == {"bytes", "path"}
    streamed = next(iter(rows.to_iterable_dataset()))["audio"]
    return [rows[0]["audio"], viewed, pickle.loads(pickle.dumps(viewed)), streamed]


def samples_of(rows, **options):
    first, *others = (load(audio, **options) for audio in on_every_path(rows))
    for other in others:
        np.testing.assert_array_equal(other, first)
    return first


@pytest.fixture
def stereo(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (44100, 2))
    soundfile.write(path := tmp_path / "noise.wav", noise, 44100)
    return path


@pytest.mark.parametrize(
    "cast", [{}, {"sampling_rate": 16000}, {"sampling_rate": 48000}, {"decode": False}]
)
def test_a_cast_that_loses_nothing_gives_the_files_own_samples(stereo, cast):
    for stored in (stereo, stereo.read_bytes()):
        np.testing.assert_array_equal(samples_of(column(stored, **cast)), load(stereo))


def test_channels_are_mixed_alike(stereo):
    if not hasattr(datasets.Audio(), "num_channels"):
        pytest.skip("this datasets has no num_channels")
    np.testing.assert_array_equal(samples_of(column(stereo, num_channels=1)), load(stereo))


def test_a_cast_to_a_lower_rate_is_heard(stereo):
    energy = np.abs(np.fft.rfft(samples_of(column(stereo, sampling_rate=8000)))) ** 2
    assert energy[4100:].sum() < 1e-3 * energy.sum()


def test_a_track_is_chosen_alike():
    for index, seconds in enumerate((1, 2)):
        rows = column(two_tracks(), stream_index=index)
        np.testing.assert_allclose(samples_of(rows), chirp(seconds), atol=1e-4)
    missing = ArrowRows(column(two_tracks(), stream_index=2))[0]["audio"]
    assert refused(load, missing)[0][0] == "audio-undecodable"
    assert len(samples_of(column(two_tracks(default=1)))) == 2 * RATE


def test_a_segment_of_a_recording_past_the_limit():
    part = samples_of(column(sample("m4a")), offset=12, duration=1, max_seconds=2)
    np.testing.assert_array_equal(part, load(sample("m4a"), offset=12, duration=1))


def test_a_cut_file_is_refused_on_every_path():
    for audio in on_every_path(column(sample("mp3")[:20000])):
        assert refused(load, audio)[0][0] == "audio-cut-short"


def test_a_file_in_a_local_zip(stereo, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "clips.zip", "w") as opened:
        opened.write(stereo, "a/noise.wav")
    rows = column(f"zip://a/noise.wav::{archive}")
    np.testing.assert_array_equal(samples_of(rows), load(stereo))
    assert refused(load, {"path": f"zip://b.wav::{archive}"})[0][0] == "file-unreadable"
    assert refused(load, {"path": f"zip://b.wav::{stereo}"})[0][0] == "file-unreadable"


def test_what_only_torchcodec_can_read_still_loads(stereo, monkeypatch):
    flash = column(encoded("flv", "libmp3lame", rate=22050, seconds=1))[0]["audio"]
    assert duration(flash) == pytest.approx(len(load(flash)) / RATE, abs=1e-3)
    assert len(load(AudioDecoder(str(stereo)))) == RATE
    deleted = column(stereo)[0]["audio"]
    stereo.unlink()
    assert len(load(deleted)) == RATE
    m4a = column(sample("m4a"))[0]["audio"]
    monkeypatch.setitem(sys.modules, "av", None)
    assert len(load(m4a)) / RATE == pytest.approx(14, abs=0.1)
