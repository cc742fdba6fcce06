import gzip
import struct
from pathlib import Path

import pytest

from collators import CollationError
from collators.data import read
from collators.data.formats.tfrecord import _masked_crc
from tests.data.plain import plain

# The whole file for a=[1, 300].
RECORD = bytes.fromhex("100000000000000095fbfe180a0e0a0c0a016112071a050a0301ac021db60f1b")


def rows_in(tmp_path, data):
    (tmp_path / "a.tfrecord").write_bytes(data)
    return plain(read(tmp_path / "a.tfrecord")[:])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_plain_and_gzip(tmp_path, pack):
    assert rows_in(tmp_path, pack(RECORD * 2)) == [{"a": [1, 300]}] * 2


def test_a_file_that_tensorflow_wrote():
    assert plain(read(Path(__file__).with_name("tensorflow.tfrecord"))[1]) == {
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
