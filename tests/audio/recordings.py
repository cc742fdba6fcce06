"""Real files in many containers, written by PyAV and libsndfile."""

import io
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

RATE = 16000
# The codec's noise is drawn anew after a seek, so segments could not be compared exactly.
AAC = {"aac_pns": "0", "aac_coder": "fast"}
FAST_OPUS = {"compression_level": "0"}
FRAGMENTED = {"movflags": "empty_moov", "frag_duration": "1000000"}
LATE_FRAGMENTS = FRAGMENTED | {"movflags": "empty_moov+frag_discont", "avoid_negative_ts": "0"}


class Pipe(io.BytesIO):
    """Cannot seek, so that the encoder leaves its headers unfinished."""

    def seekable(self):
        return False


@cache
def chirp(seconds, rate=RATE):
    """No two parts are alike. Bursts of noise make the sizes of frames and blocks vary."""
    time = np.arange(round(seconds * rate)) / rate
    bursts = np.random.default_rng(0).normal(0, 0.05, len(time)) * (time % 3 < 0.5)
    return (0.4 * np.sin(2 * np.pi * (200 + 30 * time) * time) + bursts).astype(np.float32)


def written(container, subtype=None, seconds=14):
    target = io.BytesIO()
    with soundfile.SoundFile(target, "w", RATE, 1, subtype, format=container) as file:
        for block in np.array_split(chirp(seconds), seconds):
            file.write(block)
    return target.getvalue()


def encoded(
    container,
    codec,
    options=None,
    *,
    rate=RATE,
    seconds=14,
    muxer=None,
    piped=False,
    video=False,
    start=0,
    pause=None,
):
    """`start` is the sound's first timestamp. `pause` is when one begins, and how long it is."""
    target = Pipe() if piped else io.BytesIO()
    with av.open(target, "w", format=container, options=muxer or {}) as file:
        stream = file.add_stream(codec, rate, layout="mono", options=dict(options or {}))
        if video:
            _add_video(file, start + seconds)
        for packet in packets_of(stream, chirp(seconds, rate), rate):
            is_after_pause = pause and packet.pts * packet.time_base >= pause[0]
            delay = round((start + (pause[1] if is_after_pause else 0)) / packet.time_base)
            packet.pts, packet.dts = packet.pts + delay, packet.dts + delay
            file.mux(packet)
    return target.getvalue()


def packets_of(stream, samples, rate):
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    return [*stream.encode(frame), *stream.encode()]


def _add_video(file, seconds):
    stream = file.add_stream("mpeg4", 2)
    stream.width = stream.height = 16
    for number in range(2 * seconds):
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
        frame.pts = number
        file.mux(stream.encode(frame))
    file.mux(stream.encode())


def two_tracks(default=None):
    """A Matroska file whose tracks last 1 s and 2 s."""
    target = io.BytesIO()
    with av.open(target, "w", format="matroska") as file:
        streams = [file.add_stream("flac", RATE, layout="mono") for _ in range(2)]
        if default is not None:
            if not hasattr(streams[0], "disposition"):
                pytest.skip("this PyAV cannot mark a track as the default")
            streams[default].disposition = av.stream.Disposition.default
        for seconds, stream in enumerate(streams, 1):
            file.mux(packets_of(stream, chirp(seconds), RATE))
    return target.getvalue()


def remuxed(data, container, earlier=0, **muxer):
    target = io.BytesIO()
    with av.open(io.BytesIO(data)) as old, av.open(target, "w", container, muxer) as new:
        if hasattr(new, "add_stream_from_template"):
            stream = new.add_stream_from_template(old.streams[0])
        else:
            stream = new.add_stream(template=old.streams[0])
        for packet in old.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts - round(earlier / packet.time_base)
                packet.stream = stream
                new.mux(packet)
    return target.getvalue()


_MAKERS = {
    "vorbis": lambda: written("OGG"),
    "opus": lambda: encoded("ogg", "libopus", FAST_OPUS),
    "late opus": lambda: encoded("ogg", "libopus", FAST_OPUS, start=10),
    "ogg flac": lambda: encoded("ogg", "flac"),
    "flac": lambda: written("FLAC"),
    "piped flac": lambda: encoded("flac", "flac", piped=True),
    "mp3": lambda: encoded("mp3", "libmp3lame"),
    "small mp3 frames": lambda: encoded("mp3", "libmp3lame", {"b": "8k"}, rate=24000),
    "piped mp3": lambda: encoded("mp3", "libmp3lame", rate=44100, piped=True),
    "piped vbr mp3": lambda: encoded("mp3", "libmp3lame", {"abr": "1", "b": "96k"}, piped=True),
    "mp3 in wav": lambda: encoded("wav", "libmp3lame", {"abr": "1", "b": "96k"}),
    "mp2": lambda: encoded("mp2", "mp2", {"b": "64k"}),
    "ac3": lambda: encoded("ac3", "ac3", rate=44100),
    "m4a": lambda: encoded("ipod", "aac", AAC, rate=22050),
    "fragmented m4a": lambda: remuxed(sample("m4a"), "ipod", **FRAGMENTED),
    "late fragments": lambda: remuxed(sample("m4a"), "ipod", earlier=-30, **LATE_FRAGMENTS),
    "adts": lambda: remuxed(sample("m4a"), "adts"),
    "aac in matroska": lambda: remuxed(sample("m4a"), "matroska"),
    "transport stream": lambda: remuxed(sample("m4a"), "mpegts"),
    "vorbis in webm": lambda: remuxed(sample("vorbis"), "webm"),
    "webm": lambda: remuxed(sample("opus"), "webm"),
    "live webm": lambda: remuxed(sample("opus"), "webm", live="1"),
    "late webm": lambda: encoded("webm", "libopus", FAST_OPUS, start=10),
    "opus in mp4": lambda: remuxed(sample("opus"), "mp4", strict="-2"),
    "matroska video": lambda: encoded("matroska", "flac", video=True, rate=22050),
    "avi": lambda: encoded("avi", "libmp3lame", video=True),
    "wma": lambda: encoded("asf", "wmav2", {"b": "64k"}),
    "wavpack": lambda: encoded("wv", "wavpack"),
}
NAMES = list(_MAKERS)


@cache
def sample(name):
    """Fourteen seconds, which is long enough for a segment to be sought."""
    return _MAKERS[name]()


def rate_of(data):
    with av.open(io.BytesIO(data)) as file:
        return file.streams.audio[0].rate


def bytes_read(call, *arguments, **options):
    """As the kernel counts them, so that what a C library reads is included."""
    counts = Path("/proc/self/io")
    if not counts.exists():
        pytest.skip("this system does not count the bytes that a process reads")
    before = int(counts.read_text().split()[1])
    call(*arguments, **options)
    return int(counts.read_text().split()[1]) - before
