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
        ("human_eval-train", "human_eval-test"),
        ("TrainSet", "TestSet"),
        ("part-00000-1a2b-c000 part-00002-1a2b-c000", ""),
        ("2024-01-05 2024-01-08", ""),
        ("news-2019 news-2021", ""),
        ("rows_0 rows_1000 rows_2000", ""),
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
        ("a-000002.tar a-000004.tar", "lack 2 numbers: 1, 3"),
        ("train-00000-of-00001.parquet train-00001-of-00002.parquet", "several runs"),
        ("X_train.jsonl y_train.jsonl", "no single split"),
        ("train_fold0.jsonl train_fold1.jsonl", "no single split"),
        ("train_si84/wav.scp train_si284/wav.scp test/wav.scp", "no single split"),
        ("test.parquet other.parquet", "no single split"),
        ("dev-clean/a.flac test-clean/b.flac", "no single split"),
    ],
)
def test_missing_shards_and_unknown_splits_are_refused(tmp_path, names, cause):
    assert cause in refusal_of(shards(tmp_path, names))


@pytest.mark.parametrize(
    "names",
    [
        "a-train.parquet a-test.parquet extra.parquet",
        "train.jsonl train_extra.jsonl",
        "train-0.jsonl train-1.jsonl.zst",
        "train/a.flac test/b.flac labels.csv",
    ],
)
def test_a_file_that_could_belong_to_the_split_is_named(tmp_path, names):
    assert names.split()[-1] in read_with_warning(shards(tmp_path, names), "not-read")[1]


def test_an_empty_shard_is_named(tmp_path):
    tree(shards(tmp_path, "a-0.jsonl a-2.jsonl"), {"a-1.jsonl": ""})
    assert "'a-1.jsonl'" in read_with_warning(tmp_path, "not-read")[1]


@pytest.mark.parametrize(
    "extra", ["codebook.xlsx", "train.tar.gz", "metadata.json", "train_config.json", "old.csv.gz"]
)
@pytest.mark.parametrize("data", ["rows.jsonl", "data/train-00000-of-00001.parquet"])
def test_what_comes_with_a_corpus_does_not_take_its_place(tmp_path, data, extra):
    beside = "data/stats.json" if extra.endswith("csv.gz") and "/" in data else extra
    assert read(tree(shards(tmp_path, data), {beside: '{"rows": 1}'})) == [{"text": data}]


def test_splits_within_the_folder_that_an_archive_unpacks_to(tmp_path):
    for number, split in enumerate(["train-clean-100", "train-other-500", "dev-clean"]):
        chapter = f"LibriSpeech/{split}/1/{number}"
        tree(tmp_path, {f"{chapter}/u.flac": None, f"{chapter}/1.trans.txt": f"u {split}"})
    assert [row["text"] for row in read(tmp_path)] == ["train-clean-100", "train-other-500"]
    for format in (None, "librispeech"):
        (row,) = read(tmp_path / "LibriSpeech", format, split="dev-clean")
        assert row["text"] == "dev-clean"


def test_splits_as_text_files_and_a_corpus_without_any(tmp_path):
    tree(tmp_path, {"a/train.txt": "EU B-ORG\n", "a/valid.txt": "it O\n", "b/m.csv": "text\nx\n"})
    assert read(tmp_path / "a", split="dev") == [{"tokens": ["it"], "tags": ["O"]}]
    assert read(tmp_path / "b", split="train") == [{"text": "x"}]
    assert "no split named 'test'" in refusal_of(tmp_path / "b", split="test")


def test_a_column_that_the_first_shard_lacks_is_kept(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["b"], "n": [1]}), tmp_path / "b.parquet")
    assert [row["n"] for row in read(shards(tmp_path, "a.parquet"))] == [None, 1]


def test_one_metadata_file_for_the_folders_of_all_splits(tmp_path):
    table = "file_name,text\ntrain/a.flac,a\ntest/b.flac,b\n"
    tree(tmp_path, {"metadata.csv": table, "train/a.flac": None, "test/b.flac": None})
    found = [read(tmp_path), read(tmp_path, split="test"), read(tmp_path / "metadata.csv")]
    assert ["".join(row["text"] for row in rows) for rows in found] == ["a", "b", "ab"]


def test_rows_outside_the_splits_are_named_and_an_unlisted_split_is_its_clips(tmp_path):
    table = "path,text\nd/train/a.flac,a\nd/dev/b.flac,b\nc.flac,c\n"
    tree(tmp_path, {"transcripts.csv": table})
    rows, warning = read_with_warning(tmp_path, "not-read")
    assert (len(rows), "transcripts.csv, line 4" in warning) == (1, True)
    tree(tmp_path / "k", {"metadata.csv": "path,text\ntrain/a.flac,a\n", "test/b.flac": None})
    assert read(tmp_path / "k", split="test") == [{"audio": str(tmp_path / "k/test/b.flac")}]


def test_the_archive_that_a_corpus_came_in_is_passed_over(tmp_path):
    files = {"train.tar.gz": b"x", "cat/a.flac": None, "dog/b.flac": None}
    assert [row["label"] for row in read(tree(tmp_path, files))] == ["cat", "dog"]
