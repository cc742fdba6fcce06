from pathlib import Path

import datasets
import numpy as np
import pytest
import soundfile
import torch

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


@pytest.mark.parametrize(
    "row",
    [
        lambda n: (np.ones((n, 80)), 3),
        lambda n: (3, "a name", [1] * n),
        lambda n: (torch.ones(1, n), 16000, "as torchaudio's datasets give them"),
        lambda n: (np.ones((80, n)), [1, 2]),
        lambda n: [1] * n,
    ],
)
def test_a_tuple_is_as_long_as_its_first_sequence(row):
    assert lengths_of([row(n) for n in (5, 9, 2)]).tolist() == [5, 9, 2]


def test_another_item_of_a_tuple_is_named_by_its_place():
    rows = [([1, 1, 1], [1]), ([1], [1, 1])]
    assert lengths_of(rows, 1).tolist() == [1, 2]
    assert refused(lengths_of, rows, 2) == [("missing-key", "2", [0, 1])]


@pytest.mark.parametrize("row", [str, Path, lambda path: (str(path), "its transcript")])
def test_paths_are_measured_by_their_headers(row):
    paths = sorted(CLIPS.glob("*.flac"))
    seconds = [soundfile.info(path).duration for path in paths]
    assert len(seconds) > 2
    assert lengths_of(list(map(row, paths))) == pytest.approx(seconds)
    assert refused(lengths_of, [row(paths[0]), row(CLIPS / "lost.flac")])[0][2] == [1]
