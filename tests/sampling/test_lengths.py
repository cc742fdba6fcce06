import datasets
import pytest
import soundfile

from collators import AutoCollator, diagnose
from collators.data import read
from collators.sampling import lengths_of
from tests.support import CLIPS, GPT2, T5, WAV2VEC2, refused


def test_from_arrow_offsets_and_from_numbers():
    table = datasets.Dataset.from_dict({"input_ids": [[1], [1, 2, 3], [1, 2]], "n": [4, 5, 6]})
    assert lengths_of(table.select([2, 0])).tolist() == [2, 1]
    assert lengths_of(table, "n").tolist() == [4, 5, 6]
    holed = datasets.Dataset.from_dict({"input_ids": [[1], None]})
    assert refused(lengths_of, holed) == [("missing-value", "input_ids", [1])]


def test_audio_is_measured_in_seconds_without_decoding(monkeypatch):
    rows, collate = read(CLIPS), AutoCollator.from_pretrained(WAV2VEC2)
    seconds = pytest.approx([soundfile.info(row["file_name"]).duration for row in rows])
    assert lengths_of(diagnose(rows, collate)) == seconds
    assert lengths_of(collate.prepare(rows), collator=collate) == seconds
    monkeypatch.delattr(soundfile.SoundFile, "read")
    assert lengths_of(rows) == seconds
    assert lengths_of(rows, collator=collate) == seconds


def test_raw_text_is_measured_as_the_collator_cuts_it():
    collate = AutoCollator.from_pretrained(GPT2, max_length=4, truncation=True)
    assert lengths_of([{"text": "a"}, {"text": "a b c d e"}], collator=collate).tolist() == [2, 4]


def test_a_row_is_as_long_as_it_makes_a_batch():
    wrapped = datasets.Dataset.from_dict({"input_ids": [[[1, 2, 3]], [[1]]]})
    assert lengths_of(wrapped).tolist() == [3, 1]
    padded = {"input_ids": [5, 1, 0, 0], "attention_mask": [1, 1, 0, 0], "labels": [1]}
    rows = [padded, padded | {"labels": [5] * 8 + [1]}]
    assert lengths_of(rows, collator=AutoCollator.from_pretrained(T5)).tolist() == [4, 9]
    assert refused(lengths_of, [{"duration": "12.5"}]) == [("not-a-number", "duration", [0])]
