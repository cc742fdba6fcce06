"""A whole file loads whole, and a cut or holed one is refused, in every container."""

import struct
import sys

import numpy as np
import pytest

from collators.audio import duration, load
from tests.audio.recordings import NAMES, RATE, chirp, encoded, remuxed, sample, written
from tests.support import refused

ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
ID3_WITH_FOOTER = b"ID3\4\0\x10\0\0\0\4tags" + b"3DI\4\0\x10\0\0\0\4"


def is_refused_as_incomplete(data, **options):
    return refused(load, data, **options)[0][0] == "audio-cut-short"


@pytest.mark.parametrize("name", NAMES)
def test_a_whole_file_loads_whole(name):
    seconds = len(load(sample(name))) / RATE
    assert seconds == pytest.approx(14, abs=0.12)
    assert duration(sample(name)) == pytest.approx(seconds, abs=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_file_is_refused(name):
    data = sample(name)
    assert is_refused_as_incomplete(data[: len(data) * 2 // 3 + 1])


@pytest.mark.parametrize("filling", [bytes(4096), b""], ids=["zeroed", "left out"])
@pytest.mark.parametrize("name", NAMES)
def test_a_hole_is_refused(name, filling):
    data = sample(name)
    at = len(data) // 2
    assert is_refused_as_incomplete(data[:at] + filling + data[at + 4096 :])


def test_an_ogg_page_that_is_gone_or_altered_is_refused_for_a_segment_too():
    data = sample("vorbis")
    page = data.index(b"OggS", len(data) // 2)
    following = data.index(b"OggS", page + 1)
    assert is_refused_as_incomplete(data[:page] + data[following:], offset=12, duration=1)
    altered = data[: following - 4] + b"hole" + data[following:]
    assert is_refused_as_incomplete(altered, offset=12, duration=1)


def test_an_unfinished_download_that_has_its_full_size_is_refused():
    data = sample("piped mp3")
    assert is_refused_as_incomplete(data[:-20000] + bytes(20000))
    assert is_refused_as_incomplete(bytes(20000) + data[20000:])


@pytest.mark.parametrize(
    "name", ["vorbis", "mp3", "piped mp3", "adts", "m4a", "fragmented m4a", "webm"]
)
def test_a_tag_at_the_end_is_no_damage(name):
    np.testing.assert_allclose(load(sample(name) + ID3V1), load(sample(name)), atol=1e-6)


@pytest.mark.parametrize("name", ["live webm", "transport stream"])
def test_what_follows_a_stream_that_states_no_end_is_no_damage(name):
    for trailer in (ID3V1, b"\r\n", b"\r\n--boundary--\r\n"):
        assert duration(sample(name) + trailer) == duration(sample(name))


def test_tags_and_padding_around_mp3_frames_are_no_damage():
    data = sample("piped mp3")
    frames = len(load(data))
    assert len(load(ID3_WITH_FOOTER + data + bytes(1000))) == frames
    assert len(load(data + ID3V1 + data)) == pytest.approx(2 * frames, abs=1)
    assert is_refused_as_incomplete(ID3_WITH_FOOTER + sample("mp3")[:-5000])


def test_vorbis_with_a_page_for_each_packet_needs_no_pyav(monkeypatch):
    data = remuxed(sample("vorbis"), "ogg", page_duration="1000")
    # Some releases of FFmpeg keep the last packet's padding when they copy it.
    usual_pages = load(remuxed(sample("vorbis"), "ogg"))
    np.testing.assert_array_equal(usual_pages[: 14 * RATE], load(sample("vorbis")))
    monkeypatch.setitem(sys.modules, "av", None)
    np.testing.assert_array_equal(load(data), usual_pages)


@pytest.mark.parametrize("name", ["flac", "m4a", "wma", "AIFF", "AU", "CAF"])
def test_joined_files_of_which_only_the_first_would_play_are_refused(name):
    data = sample(name) if name in NAMES else written(name, seconds=1)
    assert refused(load, data * 2)[0][0] == "audio-undecodable"


@pytest.mark.parametrize(
    ("magic", "speech", "noise_level"),
    [(b"#!AMR\n", b"\x04" + b"U" * 12, b"\x44"), (b"#!AMR-WB\n", b"\x04" + b"U" * 17, b"\x4c")],
    ids=["narrow", "wide"],
)
def test_a_pause_in_amr_is_silence(magic, speech, noise_level):
    pause = noise_level + b"U" * 5 + b"\x7c" * 29
    samples = load(magic + speech * 10 + pause + speech * 10)
    assert len(samples) == RATE
    assert np.abs(samples[RATE * 3 // 10 : RATE * 7 // 10]).max() < 1e-4
    assert is_refused_as_incomplete(magic + speech * 30 + bytes(10 * len(speech)) + speech)


def test_joined_webm_files_load_whole():
    assert len(load(sample("webm") * 2)) / RATE == pytest.approx(28, abs=0.05)


@pytest.mark.parametrize(
    ("container", "subtype", "chunk", "size"),
    [
        ("WAV", "PCM_16", b"data", struct.pack("<I", 0x7FFF0000)),  # GStreamer
        ("WAV", "PCM_24", b"data", struct.pack("<I", 0x7FFFEFFF)),  # sox
        ("AIFF", "PCM_16", b"SSND", struct.pack(">I", 0x7F000008)),  # sox
        ("RF64", "PCM_24", b"ds64", struct.pack("<I24x", 28)),  # FFmpeg
    ],
)
def test_a_size_that_a_pipe_left_unfilled_promises_nothing(container, subtype, chunk, size):
    data = written(container, subtype, seconds=1)
    at = data.index(chunk) + 4
    piped = data[:at] + size + data[at + len(size) :]
    np.testing.assert_allclose(load(piped), chirp(1), atol=1e-4)
    np.testing.assert_array_equal(load(piped, offset=0.5), load(piped)[RATE // 2 :])


@pytest.mark.parametrize(
    "make",
    [
        lambda: written("CAF", seconds=1),
        lambda: b"BW64" + written("RF64", seconds=1)[4:],
        lambda: encoded("matroska", "pcm_s16le", seconds=1, video=True),
    ],
    ids=["caf", "bw64", "matroska"],
)
def test_plain_samples_are_refused_if_cut(make):
    data = make()
    np.testing.assert_allclose(load(data), chirp(1), atol=1e-4)
    assert is_refused_as_incomplete(data[: len(data) // 2])
