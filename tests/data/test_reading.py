import gzip
import json
import pickle
import tracemalloc

import datasets
import numpy as np
import pytest
import torch

from collators import AutoCollator, diagnose
from collators.audio import load
from collators.data import ArrowRows, FeatureStore, read
from collators.data.export import export
from tests.data.files import refusal_of, tree
from tests.data.plain import plain
from tests.support import CLIPS, WAV2VEC2, refused, summary

ROWS = [{"text": "007", "label": 1}, {"text": "b\u2028c", "label": 0}]


def test_parquet_saved_datasets_and_stores(tmp_path):
    dataset = datasets.Dataset.from_list(ROWS)
    dataset.to_parquet(tmp_path / "a.parquet")
    datasets.DatasetDict(train=dataset, test=dataset.select([1])).save_to_disk(tmp_path / "saved")
    FeatureStore.write(tmp_path / "store", ROWS)
    for name in ("a.parquet", "saved", "store"):
        assert read(tmp_path / name) == ROWS
    assert read(tmp_path / "saved", split="test") == ROWS[1:]


def test_librispeech_and_nemo(tmp_path):
    nemo = {"audio_filepath": "1/2/1-2-0.flac", "duration": 0.5, "offset": 0.1, "text": "a"}
    tree(tmp_path, {"1/2/1-2-0.flac": None, "1/2/1-2.trans.txt": "1-2-0 GOOD MORNING\r\n"})
    audio = str(tmp_path / "1/2/1-2-0.flac")
    assert read(tmp_path) == [{"id": "1-2-0", "audio": audio, "text": "GOOD MORNING"}]
    rows = read(tree(tmp_path, {"nemo.json": json.dumps(nemo)}) / "nemo.json")
    assert AutoCollator.from_pretrained(WAV2VEC2)(rows[:])["input_values"].shape == (1, 8000)


TEXT_FORMATS = {
    "a.csv": {"a.csv": "text,label\na,1\n"},
    "a.jsonl": {"a.jsonl": '{"text": "a"}\n'},
    "a.txt": {"a.txt": "one line\n"},
    "a.conll": {"a.conll": "a O\n"},
    "a.source": {"a.source": "a\n", "a.target": "b\n"},
    "RTE/dev.tsv": {"RTE/dev.tsv": "index\ts1\ts2\tlabel\n0\ta\tb\tentailment\n"},
    "wav.scp": {"wav.scp": "u /a.wav\n", "text": "u hi\n"},
    "train.tsv": {"train.tsv": "/root\na.wav\t16\n", "train.wrd": "HI\n"},
    "a.srt": {"a.srt": "1\n00:00:00,000 --> 00:00:00,500\nhi\n"},
}


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_gzip_around_any_text_format(tmp_path, name):
    files = TEXT_FORMATS[name]
    expected = list(read(tree(tmp_path, files | {"a.flac": None}) / name))
    for each, text in files.items():
        (tmp_path / each).unlink()
        tree(tmp_path, {f"{each}.gz": gzip.compress(text.encode())})
    rows = read(tmp_path / f"{name}.gz")
    assert rows == expected == pickle.loads(pickle.dumps(rows))


def test_a_cut_gzip_and_one_that_expands_past_the_limit_are_refused(tmp_path, monkeypatch):
    data = gzip.compress(b"text\n" + b"a\n" * 2**20)
    tree(tmp_path, {"cut.csv.gz": data[:-9], "whole.csv.gz": data})
    assert "gzip stream is cut" in refusal_of(tmp_path / "cut.csv.gz")
    monkeypatch.setenv("COLLATORS_MAX_BATCH_BYTES", str(2**20))
    assert refused(read, tmp_path / "whole.csv.gz")[0][0] == "too-large"


def test_a_file_is_held_in_little_more_than_its_size(tmp_path):
    rows = [{"path": f"{n}.wav", "text": f"the quick brown fox {n} \u2026"} for n in range(30_000)]
    files = {
        "a.csv": "path,text\n" + "".join("{path},{text}\n".format(**row) for row in rows),
        "a.jsonl": "\n".join(map(json.dumps, rows)),
        "a.json": json.dumps(rows),
    }
    for name in files:
        read(tree(tmp_path, files) / name)  # Loads what the libraries keep.
        tracemalloc.start()
        found = read(tmp_path / name)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert found[-1]["text"] == rows[-1]["text"]
        assert kept < 1.6 * (tmp_path / name).stat().st_size


def test_glue_is_told_by_its_header_too(tmp_path):
    own = {"sst2/train.tsv": "label\tsentence\n1\tfine\n"}
    assert read(tree(tmp_path, own) / "sst2") == [{"label": 1, "sentence": "fine"}]
    glue = {"sst2/train.tsv": "sentence\tlabel\nfine\t1\n"}
    assert read(tree(tmp_path, glue) / "sst2") == [{"text_a": "fine", "label": 1}]


def test_a_json_feature_in_parquet_is_decoded(tmp_path):
    if not hasattr(datasets, "Json"):
        pytest.skip("this release of datasets has no Json feature")
    row = {"messages": [{"role": "user", "content": "Hi"}], "completion": "Hello"}
    kinds = {"messages": datasets.List(datasets.Json()), "completion": datasets.Json()}
    datasets.Dataset.from_list([row], datasets.Features(kinds)).to_parquet(tmp_path / "a.parquet")
    export(read(tmp_path / "a.parquet"), tmp_path / "b.parquet", overwrite=False)
    assert read(tmp_path / "a.parquet") == read(tmp_path / "b.parquet") == [row]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_files_for_each_example_load_in_natural_order_and_run_nothing(tmp_path):
    for n in (10, 9):
        torch.save([torch.tensor([n]), torch.tensor([1]), torch.tensor(0)], tmp_path / f"f__{n}.pt")
    expected = [{"input_ids": [n], "attention_mask": [1], "label": 0} for n in (9, 10)]
    assert plain(read(tmp_path)[:]) == expected
    torch.save(Trap(tmp_path / "ran"), tmp_path / "g.pt")
    np.save(tmp_path / "h.npy", np.array([Trap(tmp_path / "ran")]))
    assert summary(diagnose(read(tmp_path)).diagnostics) == [("bad-file", None, [2, 3])]
    assert not (tmp_path / "ran").exists()


def test_a_cast_of_audio_holds_in_parquet_as_in_its_dataset(tmp_path):
    clip = {"bytes": (CLIPS / "clip1.flac").read_bytes(), "path": "a.flac"}
    dataset = datasets.Dataset.from_dict({"audio": [clip]})
    dataset = dataset.cast(datasets.Features(audio=datasets.Audio(sampling_rate=8000)))
    dataset.to_parquet(tmp_path / "a.parquet")
    samples = load(read(tmp_path / "a.parquet")[0]["audio"])
    np.testing.assert_array_equal(samples, load(ArrowRows(dataset)[0]["audio"]))
    assert np.abs(samples[:4000] - load(clip)[:4000]).max() > 0
