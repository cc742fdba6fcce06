"""TFRecord files of `Example` or `SequenceExample`, without TensorFlow. Checksums are verified."""

from __future__ import annotations

import gzip
import struct
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from collators.data.fetching import RowSequence
from collators.data.formats.files import GZIP, GZIP_ERRORS, opened
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import Blobs, Chain, Computed
from collators.diagnostics.errors import CollationError, refusal, require
from collators.padding.limits import check_size

MAX_RECORD_BYTES = 2**28
_HEADER = struct.Struct("<QI")
_BERT_NAMES = {"input_mask": "attention_mask", "segment_ids": "token_type_ids"}
_SEQUENCES = ("input_ids", *_BERT_NAMES, *_BERT_NAMES.values())


def read_tfrecord(request: Request) -> Manifest:
    request.account.files.update(request.shards)
    shards = list(map(Examples, request.shards))
    sequences = set(_SEQUENCES)
    for payload in chain.from_iterable(shard.payloads for shard in shards):
        with suppress(CollationError):  # It is refused when its row is read.
            sequences.update(_plural_in(_parsed(payload, "")))
    rows = Chain([_ForCollators(shard, sequences) for shard in shards])
    return Manifest(rows, places=Chain([Computed(shard.locate, len(shard)) for shard in shards]))


class Examples(RowSequence):
    """A file's records, held as bytes and parsed on access."""

    def __init__(self, path: Path) -> None:
        self._path, self._offsets, self.payloads = path, array("q"), Blobs()
        for offset, payload in records(path):
            check_size((offset + len(payload),), 1, path.name)
            self._offsets.append(offset)
            self.payloads.append(payload)

    def __len__(self) -> int:
        return len(self.payloads)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        return [parse_example(self.payloads[at], self.place(at)) for at in indices]

    def locate(self, index: int) -> str:
        return f"{self._path.name}, byte {self._offsets[index]:,}"

    def place(self, index: int) -> str:
        return _place(self._path, self._offsets[index])


class _ForCollators(RowSequence):
    """BERT's features under transformers' names, and scalars for what is always one value."""

    def __init__(self, examples: Examples, sequences: set[str]) -> None:
        self._examples, self._sequences = examples, sequences

    def __len__(self) -> int:
        return len(self._examples)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        return list(map(self._row, indices))

    def _row(self, index: int) -> dict[str, Any]:
        example = _parsed(self._examples.payloads[index], self._examples.place(index))
        row = {}
        for entry in example.features.entries:
            row[entry.key] = self._value(entry.key, entry.value)
        for entry in example.lists.entries:
            if entry.key in row:
                detail = f"{self._examples.place(index)} has {entry.key!r} twice"
                raise refusal("bad-file", detail, fix="rename its context feature")
            row[entry.key] = _stacked([self._value(entry.key, each) for each in entry.value.steps])
        return {_BERT_NAMES.get(name, name): value for name, value in row.items()}

    def _value(self, name: str, feature: Any) -> Any:
        values = _values(feature)
        return values[0] if len(values) == 1 and name not in self._sequences else values


def _plural_in(example: Any) -> Iterator[str]:
    """The features that have several values, at some step if they have steps."""
    for entry in example.features.entries:
        if len(_listed(entry.value)) > 1:
            yield entry.key
    for entry in example.lists.entries:
        if any(len(_listed(step)) > 1 for step in entry.value.steps):
            yield entry.key


def _stacked(steps: list[Any]) -> Any:
    shapes = {getattr(step, "shape", None) for step in steps}
    if len(shapes) != 1 or None in shapes:
        return steps
    stacked = np.stack(steps)
    # Even an id at each step comes as a list of one, if its name is that of a sequence.
    return stacked[:, 0] if stacked.shape[1:] == (1,) and stacked.dtype.kind == "i" else stacked


def records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each record with its offset, which in a gzip file counts uncompressed bytes."""
    with opened(path) as file:
        head = file.read(_HEADER.size)
        file.seek(0)
        # A plain file may start with gzip's two bytes too, but then its first checksum holds.
        zipped = head[:2] == GZIP and _masked_crc(head[:8]).to_bytes(4, "little") != head[8:]
        stream, offset = gzip.GzipFile(fileobj=file) if zipped else file, 0
        try:
            while (payload := _next_record(stream, path, offset)) is not None:
                yield offset, payload
                offset += _HEADER.size + len(payload) + 4
        except GZIP_ERRORS as error:
            how = f"is in a gzip stream that is cut or damaged ({error})"
            raise _damaged(path, offset, how) from None


def _next_record(stream: Any, path: Path, offset: int) -> bytes | None:
    if not (header := stream.read(_HEADER.size)):
        return None
    if len(header) < _HEADER.size:
        raise _damaged(path, offset, "is cut short")
    length, stated = _HEADER.unpack(header)
    if _masked_crc(header[:8]) != stated:
        raise _damaged(path, offset, "fails the checksum of its length, or is no TFRecord")
    if length > MAX_RECORD_BYTES:
        raise _damaged(path, offset, f"claims {length:,} bytes; the limit is {MAX_RECORD_BYTES:,}")
    body: bytes = stream.read(length + 4)
    if len(body) < length + 4:
        raise _damaged(path, offset, f"is cut short of its {length:,} bytes")
    if _masked_crc(body[:-4]) != int.from_bytes(body[-4:], "little"):
        raise _damaged(path, offset, "fails the checksum of its data")
    return body[:-4]


def _masked_crc(data: bytes) -> int:
    crc = int(require("google_crc32c", "tfrecord", "Reading TFRecord").value(data))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _place(path: Path, offset: int) -> str:
    return f"{path}: the record at byte {offset:,}"


def _damaged(path: Path, offset: int, how: str) -> CollationError:
    return refusal("bad-file", f"{_place(path, offset)} {how}", fix="copy or write the file again")


def parse_example(payload: bytes, place: str = "the record") -> dict[str, Any]:
    """The features: an int64 array, a float32 array or a list of bytes for each."""
    return {entry.key: _values(entry.value) for entry in _parsed(payload, place).features.entries}


def _parsed(payload: bytes, place: str) -> Any:
    example = _example_class()()
    try:
        example.ParseFromString(payload)
    except Exception:  # protobuf's own DecodeError, or a key that is no text.
        raise refusal("bad-file", f"{place} is no tf.train.Example") from None
    return example


def _listed(feature: Any) -> Any:
    return feature.strings.values or feature.floats.values or feature.integers.values


def _values(feature: Any) -> Any:
    if feature.HasField("strings"):
        return list(feature.strings.values)
    if feature.HasField("floats"):
        return np.array(feature.floats.values, np.float32)
    return np.array(feature.integers.values, np.int64)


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
        "Entry": [("key", "string", False), ("value", "Feature", False)],
        "Features": [("entries", "Entry", True)],
        "Steps": [("steps", "Feature", True)],
        "ListEntry": [("key", "string", False), ("value", "Steps", False)],
        "Lists": [("entries", "ListEntry", True)],
        # A SequenceExample is an Example with a second field.
        "Example": [("features", "Features", False), ("lists", "Lists", False)],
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
