"""Fuzzes one parser with atheris: `python -m tests.release.fuzz PARSER SECONDS`.

Any outcome but a result or a CollationError is a crash, as is 10 s or 2 GB on one input.
"""

import gzip
import io
import sys
import tarfile
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["collators"]):
    from collators import CollationError
    from collators.audio import duration, load
    from collators.data import FeatureStore, read
    from collators.data.formats.tfrecord import parse_example

DATA = Path(__file__).parent.parent / "data"
MANIFESTS = {
    "a.csv": b'Title\npath;text;duration\na.wav;"b ""c""";1,5\n',
    "a.tsv": b'client_id\tpath\tsentence\n1\ta.mp3\t"b\n',
    "a.json": b'{"data": [{"paragraphs": [{"context": "a", "qas": [{"id": 1}]}]}]}',
    "a.jsonl": b'{"audio": {"path": "a.wav"}, "text": "b"}\n[1]\n',
    "a.conll": b"-DOCSTART-\n\na O\nb B-X\n",
    "a.txt": "a\r\nb".encode("utf-16"),
    "a.source": b"a\r\nb\n",
    "wav.scp": b"a a 0 1\n",
    "b.conll": b"# a\n1\ta\tO\t-\n2\tb\tB-X\t-\n",
    "b.txt": b"text;label\na;1\n",
    "metadata.csv": b"LJ001-0001|a 1|a one\nLJ001-0002|b|b\n",
    "train.tsv": b"/root\na.wav\t16\n",
    "brain.json": b'{"u": {"wav": {"file": "a.wav", "start": 1, "stop": 2}, "words": "a"}}',
    "brain.csv": b"ID,wav,wrd\nu,a.wav,a\n",
    "cuts.jsonl": b'{"type": "MonoCut", "id": "c", "start": 0, "duration": 1, "channel": 0, '
    b'"supervisions": [{"id": "s", "start": 0, "duration": 2}], "recording": {"id": "r", '
    b'"sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}}',
    "supervisions.jsonl": b'{"id": "r", "recording_id": "r", "start": 0, "duration": 1, '
    b'"sources": [{"type": "command", "channels": [0], "source": "a"}]}',
    "RTE/dev.tsv": b"header\n0\ta\tb\tentailment\n",
}
TWINS = {
    "a.source": ["a.target"],
    "wav.scp": ["segments", "text", "reco2file_and_channel"],
    "train.tsv": ["train.ltr"],
    "supervisions.jsonl": ["recordings.jsonl"],
}


def audio_seeds():
    import numpy as np
    import soundfile

    from tests.audio.recordings import encoded

    for kind in ("WAV", "RF64", "FLAC", "OGG", "MP3", "NIST", "AIFF"):
        soundfile.write(file := io.BytesIO(), np.sin(np.arange(900)) / 2, 8000, format=kind)
        yield file.getvalue()
    codecs = {"webm": "libopus", "ogg": "libopus", "adts": "aac", "ipod": "aac", "mpegts": "aac"}
    codecs |= {"mp3": "libmp3lame", "avi": "libmp3lame", "asf": "wmav2", "caf": "pcm_mulaw"}
    for container, codec in codecs.items():
        yield encoded(container, codec, {"b": "24k"}, seconds=1, rate=8000)
    yield b"\0\0\0\x10ftypM4A \0\0\0\0\0\0\0\x08moov"


def audio(data, folder):
    load(data, max_seconds=60)
    duration(data)
    load(data, offset=0.6, duration=0.1)


def manifest(data, folder):
    name = list(MANIFESTS)[sum(data[:1]) % len(MANIFESTS)]
    for twin in TWINS.get(name, []):
        saved(folder / twin, data[1:])
    list(read(saved(folder / name, data[1:])))


def tfrecord(data, folder):
    with suppress(CollationError):  # No mutation gets past a checksum, so this is tried apart.
        parse_example(data[12:-4])
    list(read(saved(folder / "a.tfrecord", data)))


def shard_seed():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, data in {"a.txt": b"a", "a.json": b'{"a": 1}', "b.npy": b"\x93NUMPY"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()[:4096]


def shard(data, folder):
    list(read(saved(folder / "a.tar", data)))


def store(data, folder):
    opened = FeatureStore(saved(folder / "store", data))
    list(opened)
    list(map(opened.lengths, opened.columns))
    opened.verify()


def saved(path, data):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)  # Never written in place, since it may still be mapped.
    path.write_bytes(data)
    return path


RECORDS = (DATA / "tensorflow.tfrecord").read_bytes()
PARSERS = {
    "audio": (audio, audio_seeds()),
    "manifest": (manifest, [bytes([n]) + seed for n, seed in enumerate(MANIFESTS.values())]),
    "tfrecord": (tfrecord, [RECORDS, RECORDS[: len(RECORDS) // 2], gzip.compress(RECORDS)]),
    "shard": (shard, [shard_seed(), gzip.compress(shard_seed())]),
    "store": (store, [(DATA / "version-1.arrow").read_bytes()]),
}


def main(parser, seconds):
    parse, seeds = PARSERS[parser]
    warnings.simplefilter("ignore")
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{parser}-"))
    for number, seed in enumerate(seeds):
        saved(folder / "corpus" / str(number), seed)

    def one_input(data):
        with suppress(CollationError):
            parse(data, folder)

    limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=2048", "-max_len=16384"]
    atheris.Setup(
        [parser, str(folder / "corpus"), f"-artifact_prefix={folder}/", *limits], one_input
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
