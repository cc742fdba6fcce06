import gzip
import struct

import pytest

from collators import CollationError
from collators.data import read
from collators.data.formats.tfrecord import _masked_crc
from tests.data.plain import plain
from tests.support import ROOT

# The whole file for a=[1, 300].
RECORD = bytes.fromhex("100000000000000095fbfe180a0e0a0c0a016112071a050a0301ac021db60f1b")


def rows_in(tmp_path, data):
    (tmp_path / "a.tfrecord").write_bytes(data)
    return plain(read(tmp_path / "a.tfrecord")[:])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_plain_and_gzip(tmp_path, pack):
    assert rows_in(tmp_path, pack(RECORD * 2)) == [{"a": [1, 300]}] * 2


def test_a_file_that_tensorflow_wrote():
    assert plain(read(ROOT / "tests/data/tensorflow.tfrecord")[1]) == {
        "unique_ids": 1000000001,
        "input_ids": [101, 2001, 102, 0],
        "attention_mask": [1, 1, 1, 0],
        "token_type_ids": [0, 0, 1, 0],
        "scores": [0.5, -1],
        "name": b"q1",
    }


def test_any_damage_or_cut_is_refused_with_its_offset(tmp_path):
    for at in range(len(RECORD)):
        flipped = bytearray(RECORD)
        flipped[at] ^= 4
        for second in filter(None, (flipped, RECORD[:at])):
            with pytest.raises(CollationError, match="the record at byte 32"):
                rows_in(tmp_path, RECORD + second)


@pytest.mark.parametrize(("length", "cause"), [(2**60, "claims"), (2**27, "is cut short")])
def test_a_false_length_is_not_allocated(tmp_path, length, cause):
    header = struct.pack("<Q", length)
    with pytest.raises(CollationError, match=cause):
        rows_in(tmp_path, header + struct.pack("<I", _masked_crc(header)))


def field(number, body):
    return bytes([number << 3 | 2, len(body)]) + body


def integers(*values):
    return field(3, field(1, bytes(values)))


def entries(**features):
    return b"".join(field(1, field(1, k.encode()) + field(2, v)) for k, v in features.items())


def framed(*payloads):
    parts = [part for each in payloads for part in (struct.pack("<Q", len(each)), each)]
    return b"".join(part + struct.pack("<I", _masked_crc(part)) for part in parts)


def test_a_feature_is_a_scalar_only_if_every_record_has_one_value(tmp_path):
    labels = [(7,), (7, 8), (9,)]
    data = framed(*(field(1, entries(n=integers(1), labels=integers(*each))) for each in labels))
    assert rows_in(tmp_path, data) == [{"n": 1, "labels": list(each)} for each in labels]


def test_a_sequence_example_keeps_its_feature_lists(tmp_path):
    tags = b"".join(field(1, integers(tag)) for tag in (1, 2, 0))
    spans = b"".join(field(1, integers(at, at + 1)) for at in (1, 2))
    data = framed(field(1, entries(n=integers(5))) + field(2, entries(labels=tags, spans=spans)))
    assert rows_in(tmp_path, data) == [{"n": 5, "labels": [1, 2, 0], "spans": [[1, 2], [2, 3]]}]


def test_all_shards_decide_together(tmp_path):
    for number, values in enumerate([(1, 2), (3,)]):
        data = framed(field(1, entries(t=integers(*values))))
        (tmp_path / f"a-train.tfrecord-0000{number}-of-00002").write_bytes(data)
    assert plain(read(tmp_path)[:]) == [{"t": [1, 2]}, {"t": [3]}]
