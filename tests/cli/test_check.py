"""`--write-valid`."""

import json
import shutil

import pyarrow
import pyarrow.parquet
import pytest

from collators.cli import main
from collators.data import read
from tests.support import CLIPS, GPT2, WAV2VEC2


def check(data, model, *words):
    return main(["check", str(data), "--model", model, *map(str, words)])


@pytest.mark.parametrize(("out", "path"), [("clips/a.jsonl", ""), ("other/a.parquet", "../clips/")])
def test_what_strict_writes_passes_strict_and_moves_with_its_audio(tmp_path, out, path):
    clips = shutil.copytree(CLIPS, tmp_path / "before" / "clips")
    with (clips / "metadata.csv").open("a") as file:
        file.write("clip1.flac,1984\n")
    assert check(clips, WAV2VEC2, "--strict", "--write-valid", clips.parent / out) == 1
    moved = clips.parent.rename(tmp_path / "after") / out
    assert check(moved, WAV2VEC2, "--strict") == 0
    assert (len(read(moved)), read(moved)._rows[0]["file_name"]) == (8, f"{path}clip1.flac")


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "text": pyarrow.array(["a b", None, "c"], pyarrow.large_string()),
        "hash": pyarrow.array([2**63 + 5, 1, 2], pyarrow.uint64()),
        "votes": pyarrow.array([None, 1, None], pyarrow.int8()),
        "seen": pyarrow.array([1, 2, 3], pyarrow.timestamp("ms")),
        "grid": pyarrow.array(
            [[[0.5]], [], [[1.5]]], pyarrow.list_(pyarrow.list_(pyarrow.float32()))
        ),
    }
    table = pyarrow.table(columns, metadata={"made": "here"})
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    check(tmp_path / "in.parquet", GPT2, "--write-valid", tmp_path / "out.parquet")
    given, written = (pyarrow.parquet.read_table(tmp_path / f"{n}.parquet") for n in ("in", "out"))
    assert written.equals(given.take([0, 2]), check_metadata=True)


def test_only_overwrite_replaces_a_file_and_never_the_input(tmp_path):
    data, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    data.write_text('{"text": "a"}\n{"text": null}\n')
    out.write_text("old")
    assert (check(data, GPT2, "--write-valid", out), out.read_text()) == (2, "old")
    assert check(data, GPT2, "--write-valid", out, "--overwrite") == 1
    assert out.read_text() == '{"text": "a"}\n'
    assert (check(data, GPT2, "--write-valid", data, "--overwrite"), len(read(data))) == (2, 2)


@pytest.mark.parametrize("value", [2**63 + 5, {}, "\ud83d"])
def test_a_file_that_cannot_be_written_does_not_cost_the_report(tmp_path, capsys, value):
    (tmp_path / "in.json").write_text(json.dumps([{"text": "a b", "meta": value}] * 2))
    status = check(tmp_path / "in.json", GPT2, "--json", "--write-valid", tmp_path / "a.parquet")
    out, err = capsys.readouterr()
    assert (status, json.loads(out)["checked"], "write a .jsonl file" in err) == (2, 2, True)
    assert [each.name for each in tmp_path.iterdir()] == ["in.json"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_rows_that_are_strings(tmp_path, name):
    (tmp_path / "in.json").write_text('["one text", "another"]')
    check(tmp_path / "in.json", GPT2, "--write-valid", tmp_path / name)
    assert check(tmp_path / name, GPT2, "--strict") == 0
    assert len(read(tmp_path / name)) == 2
