import json
import os
import pickle

import pyarrow
import pyarrow.parquet
import pytest

from collators.data import read
from tests.data.files import read_with_warning, refusal_of, tree
from tests.support import refused


def test_a_folder_of_splits_asks_rather_than_guesses(tmp_path):
    tree(tmp_path, {"dev.csv": "text\na\n", "test.csv": "text\nb\n"})
    assert refused(read, tmp_path)[0][0] == "bad-option"
    assert read(tmp_path, split="test") == [{"text": "b"}]
    assert refused(read, tmp_path / "gone.csv")[0][0] == "file-unreadable"


def shards(folder, names):
    """Each file holds its own name."""
    for name in names.split():
        tree(folder, {name: json.dumps({"text": name})})
        if name.endswith(".parquet"):
            pyarrow.parquet.write_table(pyarrow.table({"text": [name]}), folder / name)
    return folder


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
@pytest.mark.parametrize(
    ("train", "others"),
    [
        ("data/train", "data/test"),
        ("train-0 train-1", "test-0"),
        ("squad-train", "squad-dev"),
        ("Training_set", "Eval_set"),
        ("data/train-00000-of-00002 data/train-00001-of-00002", "data/train_x-00000-of-00001"),
        ("train/a-0 train/a-1", "test/a-0"),
        ("data/train/0000", "data/test/0000"),
        ("train-100/a train-360/a", "dev-clean/a"),
        ("part-0 part-1", ""),
        ("test-00001-of-00002 test-00002-of-00002", ""),
        ("news-2019 news-2021", ""),
    ],
)
def test_only_the_training_split_is_read(tmp_path, train, others, suffix):
    shards(tmp_path, " ".join(name + suffix for name in f"{train} {others}".split()))
    rows = pickle.loads(pickle.dumps(read(tmp_path)))
    assert [row["text"] for row in rows] == [name + suffix for name in train.split()]
    assert rows.locate(len(rows) - 1).startswith(os.path.basename(train.split()[-1]))


def test_a_split_by_any_of_its_names(tmp_path):
    shards(tmp_path, "a-train.parquet a-dev.parquet other-00000-of-00001.parquet")
    assert read(tmp_path, split="validation") == [{"text": "a-dev.parquet"}]
    assert read(tmp_path, split="other") == [{"text": "other-00000-of-00001.parquet"}]
    assert "no single split named 'test'" in refusal_of(tmp_path, split="test")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("train-00000-of-00003.parquet train-00002-of-00003.parquet", "lack 1 number: 1"),
        ("train-00000-of-00002.jsonl", "lack 1 number: 1"),
        ("a-000003.tar a-000006.tar", "lack 2 numbers: 4, 5"),
        ("train-00000-of-00001.parquet train-00001-of-00002.parquet", "several runs"),
        ("test.parquet other.parquet", "no single split"),
        ("dev-clean/a.flac test-clean/b.flac", "no single split"),
    ],
)
def test_missing_shards_and_unknown_splits_are_refused(tmp_path, names, cause):
    assert cause in refusal_of(shards(tmp_path, names))


def test_a_file_in_no_split_is_named(tmp_path):
    shards(tmp_path, "a-train.parquet a-test.parquet extra.parquet")
    assert "'extra.parquet'" in read_with_warning(tmp_path, "not-read")[1]


def test_a_column_that_the_first_shard_lacks_is_kept(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["b"], "n": [1]}), tmp_path / "b.parquet")
    assert [row["n"] for row in read(shards(tmp_path, "a.parquet"))] == [None, 1]


def test_one_metadata_file_for_the_folders_of_all_splits(tmp_path):
    table = "file_name,text\ntrain/a.flac,a\ntest/b.flac,b\n"
    tree(tmp_path, {"metadata.csv": table, "train/a.flac": None, "test/b.flac": None})
    found = [read(tmp_path), read(tmp_path, split="test"), read(tmp_path / "metadata.csv")]
    assert ["".join(row["text"] for row in rows) for rows in found] == ["a", "b", "ab"]


def test_the_archive_that_a_corpus_came_in_is_passed_over(tmp_path):
    files = {"train.tar.gz": b"x", "cat/a.flac": None, "dog/b.flac": None}
    assert [row["label"] for row in read(tree(tmp_path, files))] == ["cat", "dog"]
