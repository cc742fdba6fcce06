import json
import pickle
import shutil

import datasets
import numpy as np
import pytest
import torch

from collators import AutoCollator, CollationError, diagnose
from collators.data import FeatureStore, read
from collators.data.export import export
from tests.data.plain import plain
from tests.support import CLIPS, WAV2VEC2, refused, summary

ROWS = [{"text": "007", "label": 1}, {"text": "b\u2028c", "label": 0}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def tree(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if contents is None:
            shutil.copy(CLIPS / "clip1.flac", folder / name)
        else:
            (folder / name).write_bytes(
                contents if isinstance(contents, bytes) else contents.encode()
            )
    return folder


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.jsonl", LINES),
        ("a.json", LINES),
        ("a.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.jsonl", LINES.replace('"text"', '" Text"').encode("utf-8-sig")),
        ("a.json", json.dumps(ROWS, indent=1)),
        ("a.json", json.dumps({"version": 1, "data": ROWS})),
        ("a.json", json.dumps({"text": ["007", "b\u2028c"], "label": [1, 0]})),
    ],
)
def test_json_in_its_usual_forms(tmp_path, name, contents):
    assert read(tree(tmp_path, {name: contents}) / name) == ROWS


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ('{"a": 1}\n{"a": \n{"a": 2}\n', "line [234]: it is not valid JSON"),
        ('{"a": 1}\n{"a": 1, "a": 2}\n', "line 2: a key occurs twice"),
        ('[{"a": 1},\n{"a": 2}', "line 2: a comma or ] is missing"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(4),
)
def test_broken_json_is_refused_with_its_line(tmp_path, contents, cause):
    with pytest.raises(CollationError, match=cause):
        read(tree(tmp_path, {"a.json": contents}) / "a.json")


def test_parquet_saved_datasets_and_stores(tmp_path):
    dataset = datasets.Dataset.from_list(ROWS)
    dataset.to_parquet(tmp_path / "a.parquet")
    datasets.DatasetDict(train=dataset, test=dataset.select([1])).save_to_disk(tmp_path / "saved")
    FeatureStore.write(tmp_path / "store", ROWS)
    for name in ("a.parquet", "saved", "store"):
        assert read(tmp_path / name) == ROWS
    assert read(tmp_path / "saved", split="test") == ROWS[1:]


def test_a_folder_for_each_class(tmp_path):
    tree(
        tmp_path,
        {"dog/10.flac": None, "dog/9.flac": None, "cat/1.FLAC": None, "cat/._1.flac": b"x"},
    )
    assert [(row["audio"][-6:], row["label"]) for row in read(tmp_path)] == [
        *(("1.FLAC", "cat"), ("9.flac", "dog"), ("0.flac", "dog")),
    ]


def test_librispeech_and_nemo(tmp_path):
    nemo = {"audio_filepath": "1/2/1-2-0.flac", "duration": 0.5, "offset": 0.1, "text": "a"}
    tree(tmp_path, {"1/2/1-2-0.flac": None, "1/2/1-2.trans.txt": "1-2-0 GOOD MORNING\r\n"})
    audio = str(tmp_path / "1/2/1-2-0.flac")
    assert read(tmp_path) == [{"id": "1-2-0", "audio": audio, "text": "GOOD MORNING"}]
    rows = read(tree(tmp_path, {"nemo.json": json.dumps(nemo)}) / "nemo.json")
    assert AutoCollator.from_pretrained(WAV2VEC2)(rows[:])["input_values"].shape == (1, 8000)


def chats_about(path):
    """The same clip in each place where a chat may name one. A text is never a path."""
    parts = [
        {"type": "audio", "audio": path},
        {"type": "audio", "path": path},
        {"type": "audio_url", "audio_url": {"url": path}},
        {"type": "text", "text": "a.flac"},
    ]
    return [{"messages": [{"role": "user", "content": parts}], "audios": [path, path]}]


def test_paths_within_chats_lead_from_the_manifest_and_from_its_copy(tmp_path):
    tree(tmp_path, {"in/a.flac": None, "in/a.json": json.dumps(chats_about("a.flac"))})
    rows = read(tmp_path / "in" / "a.json")
    assert rows == chats_about(str(tmp_path / "in" / "a.flac"))
    export(rows, tmp_path / "copy.jsonl", overwrite=False)
    assert [json.loads((tmp_path / "copy.jsonl").read_text())] == chats_about("in/a.flac")


def test_kaldi_pipes_are_refused_and_not_run(tmp_path):
    files = {
        "a.flac": None,
        "wav.scp": f"a a.flac\nb touch {tmp_path}/ran |\n",
        "segments": "u1 a 0.1 0.6\nu2 b 0 1\nu3 a 0 -1\n",
        "text": "u1 good\nu2 bad\n",
    }
    report = diagnose(read(tree(tmp_path, files)), AutoCollator.from_pretrained(WAV2VEC2))
    assert summary(report.diagnostics) == [
        ("not-local", "audio", [1]),
        ("missing-value", "text", [2]),
    ]
    assert (report.lengths[0], "segments, line 2" in str(report)) == (8000, True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_pairs_split_on_line_feeds_only(tmp_path, encoding):
    files = {"val.source": "é\x0cb\rc\r\nd".encode(encoding), "val.target": "x\ny\n\n"}
    rows = read(tree(tmp_path, files))
    assert rows == [{"source": "é\x0cb\rc", "target": "x"}, {"source": "d", "target": "y"}]
    assert pickle.loads(pickle.dumps(rows)) == rows
    with pytest.raises(CollationError, match=r"line 3: it has 3 lines.*blank lines are 2"):
        read(tree(tmp_path, {"val.target": "x\n\ny\n"}))


def test_conll(tmp_path):
    text = "-DOCSTART- -X- O\n\n# a comment here\n# SYM O\nParis NNP B-LOC\n\n\nNA NN O\n"
    rows = read(tree(tmp_path, {"a.conll": text}) / "a.conll")
    assert rows == [
        {"tokens": ["#", "Paris"], "tags": ["O", "B-LOC"]},
        {"tokens": ["NA"], "tags": ["O"]},
    ]
    assert rows.locate(1) == "a.conll, line 8"
    assert (
        refused(read, tree(tmp_path, {"a.conll": text + "odd\n"}) / "a.conll")[0][0] == "bad-file"
    )


def test_a_folder_of_splits_asks_rather_than_guesses(tmp_path):
    tree(tmp_path, {"dev.csv": "text\na\n", "test.csv": "text\nb\n"})
    assert refused(read, tmp_path)[0][0] == "bad-option"
    assert read(tmp_path, split="test") == [{"text": "b"}]
    assert refused(read, tmp_path / "gone.csv")[0][0] == "file-unreadable"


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
