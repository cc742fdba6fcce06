import io
import sys

import av
import numpy as np
import pytest
import soundfile

from collators import CollationError
from collators.audio import duration, load
from tests.audio.recordings import Pipe
from tests.support import noise, refused

RATE, SECONDS = 48000, 3
# Loud and then quiet, so that a variable bit rate does vary.
SIGNAL = noise(RATE * SECONDS) * np.repeat([0.8, 0.001, 0.001], RATE).astype(np.float32)


def encoded(container, codec, piped=False, **options):
    target = Pipe() if piped else io.BytesIO()
    with av.open(target, "w", format=container) as file:
        stream = file.add_stream(codec, RATE, layout="mono", options=options)
        frame = av.AudioFrame.from_ndarray(SIGNAL[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    return target.getvalue()


def written(container, subtype=None):
    soundfile.write(target := io.BytesIO(), SIGNAL, RATE, subtype, format=container)
    return target.getvalue()


def without_size(wav):
    at = wav.index(b"data") + 4
    return wav[:at] + bytes(4) + wav[at + 4 :]


WHOLE = {
    "mu-law": lambda: written("WAV", "ULAW"),
    "adpcm": lambda: written("WAV", "IMA_ADPCM"),
    "rf64": lambda: written("RF64"),
    "sphere": lambda: written("NIST"),
    "aiff": lambda: written("AIFF"),
    "flac": lambda: written("FLAC"),
    "vorbis": lambda: written("OGG"),
    "wav": lambda: written("WAV"),
    "opus": lambda: encoded("ogg", "libopus"),
    "mp3": lambda: encoded("mp3", "libmp3lame"),
    "m4a": lambda: encoded("ipod", "aac"),
    "webm": lambda: encoded("webm", "libopus"),
    "ogg flac": lambda: encoded("ogg", "flac"),
}
IRREGULAR = {
    "aac": (lambda: encoded("adts", "aac"), 1),
    "piped mp3": (lambda: encoded("mp3", "libmp3lame", piped=True), 1),
    "piped vbr mp3": (lambda: encoded("mp3", "libmp3lame", piped=True, abr="1", b="96k"), 1),
    "piped flac": (lambda: encoded("flac", "flac", piped=True), 1),
    "piped wav": (lambda: encoded("wav", "pcm_s16le", piped=True), 1),
    "wav of size 0": (lambda: without_size(written("WAV")), 1),
    "float wav of size 0": (lambda: without_size(written("WAV", "FLOAT")), 1),
    "joined mp3s": (lambda: encoded("mp3", "libmp3lame") * 2, 2),
    "chained ogg": (lambda: encoded("ogg", "libopus") + encoded("ogg", "libopus"), 2),
}
FILES = {name: (make, 1) for name, make in WHOLE.items()} | IRREGULAR


@pytest.mark.parametrize("name", FILES)
def test_a_whole_file_decodes_whole(name, tmp_path):
    make, parts = FILES[name]
    (path := tmp_path / "clip").write_bytes(make())
    for seconds in (len(load(path)) / 16000, len(load(path.read_bytes())) / 16000, duration(path)):
        assert seconds == pytest.approx(SECONDS * parts, abs=0.12)


@pytest.mark.parametrize("name", WHOLE)
def test_a_cut_file_is_refused(name):
    data = WHOLE[name]()
    assert refused(load, data[: len(data) * 2 // 3])[0][0] == "audio-cut-short"


@pytest.mark.parametrize("name", ["flac", "mp3", "m4a"])
def test_a_segment_equals_that_part_of_the_whole(name):
    data = WHOLE[name]()
    part = load(data, RATE, offset=0.5, duration=0.25)
    np.testing.assert_allclose(part, load(data, RATE)[24000:36000], atol=1e-4)


def test_without_pyav_the_extra_is_named(monkeypatch):
    data = WHOLE["m4a"]()
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(CollationError, match=r"collators\[av\]"):
        load(data)
