"""What a segment costs, and what happens to a file that changes while it is in use."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest

from collators import CollationError
from collators.audio import duration, load
from collators.audio.loading import Loader
from collators.audio.sources import identify
from tests.audio.recordings import FRAGMENTED, bytes_read, remuxed, sample, written
from tests.support import refused

REPEATS = 24
END = 14 * REPEATS


def repeated(name, container, **muxer):
    """The sample's packets again and again, which is quicker than encoding minutes."""
    with av.open(io.BytesIO(sample(name))) as file:
        sizes = [packet.duration for packet in file.demux() if packet.size]
    target, time = io.BytesIO(), 0
    with av.open(target, "w", container, muxer) as new:
        for repeat in range(REPEATS):
            with av.open(io.BytesIO(sample(name))) as old:
                if repeat == 0:
                    add = getattr(new, "add_stream_from_template", new.add_stream)
                    stream = add(template=old.streams[0])
                # Without the last packet, which is shorter.
                for size, packet in zip(sizes[:-1], old.demux(), strict=False):
                    packet.stream, packet.pts, packet.dts = stream, time, time
                    time += size
                    new.mux(packet)
    return target.getvalue()


LONG = {
    "mp3": lambda: repeated("mp3", "mp3"),
    "vbr mp3": lambda: repeated("piped vbr mp3", "mp3", write_xing="0"),
    "joined mp3s": lambda: sample("mp3") * REPEATS,
    "opus": lambda: repeated("opus", "ogg"),
    "adts": lambda: sample("adts") * REPEATS,
    "m4a": lambda: repeated("m4a", "ipod"),
    "fragmented m4a": lambda: remuxed(long("m4a"), "ipod", **FRAGMENTED),
    "webm": lambda: repeated("opus", "webm"),
    "live webm": lambda: repeated("opus", "webm", live="1"),
}


@cache
def long(name):
    return LONG[name]()


@pytest.mark.parametrize("name", LONG)
def test_once_a_file_is_checked_a_segment_reads_little_of_it(name, tmp_path):
    (path := tmp_path / "long").write_bytes(long(name))
    duration(path)
    load(path, offset=END - 5, duration=1)
    for offset in (END - 8, 1, END / 2):
        assert bytes_read(load, path, offset=offset, duration=1) < len(long(name)) / 6
    assert bytes_read(duration, path) < len(long(name)) / 6


def test_threads_get_the_same_segments_and_no_file_stays_open(tmp_path):
    (path := tmp_path / "long").write_bytes(long("m4a"))
    offsets = [2, 100, 20, 300, 7, 200] * 3

    def segment(offset):
        return load(path, offset=offset, duration=1)

    alone = list(map(segment, offsets))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(segment, offsets)), alone)
    assert path not in [each.resolve() for each in Path("/proc/self/fd").glob("*")]


@pytest.mark.parametrize("name", ["mp3", "webm"])
def test_a_rewritten_file_is_checked_again_whatever_its_size_and_time(name, tmp_path):
    data = long(name)
    (path := tmp_path / "long").write_bytes(data)
    load(path, offset=100, duration=1)
    before = path.stat()
    path.write_bytes(data[:50000] + bytes(5000) + data[55000:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert refused(load, path, offset=100, duration=1)[0][0] == "audio-cut-short"


@pytest.mark.parametrize("change", ["truncate", "overwrite", "delete"])
@pytest.mark.parametrize("name", ["wav", "flac", "mp3", "m4a"])
def test_a_file_that_changes_after_its_header_was_read_is_refused(name, change, tmp_path):
    data = written("WAV") if name == "wav" else sample(name)
    (path := tmp_path / "clip").write_bytes(data)
    os.utime(path, (0, 0))
    loader, source = Loader(), identify(path)
    opened = loader.open(source)
    if change == "delete":
        path.unlink()
    else:
        path.write_bytes(data[:100] if change == "truncate" else data[:-900] + bytes(900))
    with pytest.raises(CollationError, match="clip changed while it was read"):
        loader.read(source, opened)
