"""TFRecord files of `tf.train.Example`, without TensorFlow. Every checksum is verified."""

from __future__ import annotations

import gzip
import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from collators.audio.sources import map_file
from collators.data.fetching import RowSequence
from collators.data.formats.text import Request
from collators.data.manifest import Manifest
from collators.diagnostics.errors import CollationError, refusal, require
from collators.padding.limits import check_size

MAX_RECORD_BYTES = 2**28
_HEADER = struct.Struct("<QI")
_BERT_NAMES = {"input_mask": "attention_mask", "segment_ids": "token_type_ids"}
_SEQUENCES = ("input_ids", *_BERT_NAMES.values())


def read_tfrecord(request: Request) -> Manifest:
    examples = Examples(request.path)
    places = [f"{request.path.name}, byte {offset:,}" for offset in examples.offsets]
    return Manifest(_ForCollators(examples), places=places)


class Examples(RowSequence):
    """A file's records, held as bytes and parsed on access."""

    def __init__(self, path: Path) -> None:
        self._path, self.offsets, self._payloads = path, [], []
        for offset, payload in records(path):
            check_size((offset + len(payload),), 1, path.name)
            self.offsets.append(offset)
            self._payloads.append(payload)

    def __len__(self) -> int:
        return len(self._payloads)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        return [
            parse_example(self._payloads[at], _place(self._path, self.offsets[at]))
            for at in self._positions(indices)
        ]


class _ForCollators(RowSequence):
    """BERT's features under transformers' names, and single values as scalars."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples

    def __len__(self) -> int:
        return len(self._examples)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        rows = []
        for example in self._examples.__getitems__(indices):
            named = {_BERT_NAMES.get(key, key): value for key, value in example.items()}
            single = {k for k, value in named.items() if len(value) == 1 and k not in _SEQUENCES}
            rows.append(named | {key: named[key][0] for key in single})
        return rows


def records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each record with its offset, which in a gzip file counts uncompressed bytes."""
    data = map_file(str(path))
    # A plain file may start with gzip's two bytes too, but then its first checksum holds.
    zipped = data[:2] == b"\x1f\x8b" and _masked_crc(data[:8]).to_bytes(4, "little") != data[8:12]
    raw: Any = io.BytesIO(data) if isinstance(data, bytes) else data
    stream, offset = gzip.GzipFile(fileobj=raw) if zipped else raw, 0
    try:
        while header := stream.read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise _damaged(path, offset, "is cut short")
            length, stated = _HEADER.unpack(header)
            if _masked_crc(header[:8]) != stated:
                raise _damaged(path, offset, "fails the checksum of its length, or is no TFRecord")
            if length > MAX_RECORD_BYTES:
                raise _damaged(
                    path, offset, f"claims {length:,} bytes; the limit is {MAX_RECORD_BYTES:,}"
                )
            body = _read_in_pieces(stream, length + 4)
            if len(body) < length + 4:
                raise _damaged(path, offset, f"is cut short of its {length:,} bytes")
            if _masked_crc(body[:-4]) != int.from_bytes(body[-4:], "little"):
                raise _damaged(path, offset, "fails the checksum of its data")
            yield offset, body[:-4]
            offset += _HEADER.size + len(body)
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(
            path, offset, f"is in a gzip stream that is cut or damaged ({error})"
        ) from None


def _read_in_pieces(stream: Any, size: int) -> bytes:
    """A false length takes no more memory than the file has bytes."""
    pieces = []
    while size and (piece := stream.read(min(size, 2**20))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _masked_crc(data: bytes) -> int:
    crc = int(require("google_crc32c", "tfrecord", "Reading TFRecord").value(data))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _place(path: Path, offset: int) -> str:
    return f"{path}: the record at byte {offset:,}"


def _damaged(path: Path, offset: int, how: str) -> CollationError:
    return refusal("bad-file", f"{_place(path, offset)} {how}", fix="copy or write the file again")


def parse_example(payload: bytes, place: str = "the record") -> dict[str, Any]:
    """The features: an int64 array, a float32 array or a list of bytes for each."""
    example = _example_class()()
    try:
        example.ParseFromString(payload)
        names = [entry.key.decode() for entry in example.features.entries]
    except Exception:  # protobuf's own DecodeError, or a key that is no text.
        raise refusal("bad-file", f"{place} is no tf.train.Example") from None
    features: dict[str, Any] = {}
    for name, entry in zip(names, example.features.entries, strict=True):
        if entry.value.HasField("strings"):
            features[name] = list(entry.value.strings.values)
        elif entry.value.HasField("floats"):
            features[name] = np.array(entry.value.floats.values, np.float32)
        else:
            features[name] = np.array(entry.value.integers.values, np.int64)
    return features


@cache
def _example_class() -> Any:
    """In a pool of its own: TensorFlow's names may be taken in the default one."""
    descriptors, pools, factory = (
        require(f"google.protobuf.{name}", "tfrecord", "Reading TFRecord")
        for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
    )
    # Each message's fields, numbered from 1: a name, a type, and whether it repeats.
    messages = {
        "Strings": [("values", "bytes", True)],
        "Floats": [("values", "float", True)],
        "Integers": [("values", "int64", True)],
        "Feature": [(kind.lower(), kind, False) for kind in ("Strings", "Floats", "Integers")],
        "Entry": [("key", "bytes", False), ("value", "Feature", False)],
        "Features": [("entries", "Entry", True)],
        "Example": [("features", "Features", False)],
    }
    file = descriptors.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message, fields in messages.items():
        described = file.message_type.add(name=message)
        for number, (name, kind, repeats) in enumerate(fields, 1):
            label = "LABEL_REPEATED" if repeats else "LABEL_OPTIONAL"
            if kind in messages:
                typed = {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
            else:
                typed = {"type": f"TYPE_{kind.upper()}"}
            described.field.add(name=name, number=number, label=label, **typed)
    pool = pools.DescriptorPool()
    pool.Add(file)
    return factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
