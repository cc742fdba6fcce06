"""`--write-valid`, and what reading finds."""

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


MALFORMED = {
    "a.csv": 'text,n\nfine,1\n"stray,2\nalso fine,3\nwide,4,4\n',
    "a.jsonl": '\n{"text": "fine"}\n{"text": \n{"text": "also fine"}\n\0\0\n',
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_line_is_a_finding_and_the_check_goes_on(tmp_path, capsys, name):
    (data := tmp_path / name).write_text(MALFORMED[name])
    assert check(data, GPT2, "--json", "--write-valid", tmp_path / "out.jsonl") == 1
    report = json.loads(capsys.readouterr().out)
    details = sorted(line for each in report["diagnostics"] for line in each["details"])
    places = [f"row {row} ({name}, line {row + 2})" for row in (1, 3)]
    assert report["checked"] == 4
    assert [line.split(":")[0] for line in details] == places
    assert [row["text"] for row in read(tmp_path / "out.jsonl")] == ["fine", "also fine"]


def test_prepare_leaves_malformed_lines_out_only_when_told(tmp_path, capsys):
    (data := tmp_path / "a.csv").write_text("text,n\nfine,1\na,b,2\n")
    words = ["prepare", str(data), str(tmp_path / "out"), "--model", GPT2]
    assert (main(words), (tmp_path / "out").exists()) == (1, False)
    assert (main([*words, "--skip-bad-rows"]), len(read(tmp_path / "out"))) == (0, 1)
    assert "Left out 1 line" in capsys.readouterr().err


def test_a_guessed_encoding_is_a_finding(tmp_path, capsys):
    (data := tmp_path / "a.txt").write_text("Le café est fermé à côté.\n", "cp1252")
    assert check(data, GPT2, "--strict") == 1
    assert capsys.readouterr().out.count("encoding-guessed") == 1
    assert check(data, GPT2, "--strict", "--encoding", "cp1252") == 0


def test_one_line_that_is_a_list_condemns_no_other(tmp_path):
    (data := tmp_path / "a.jsonl").write_text('{"text": "a b"}\n[1]\n{"text": "c d"}\n')
    assert check(data, GPT2, "--write-valid", tmp_path / "out.jsonl") == 1
    assert read(tmp_path / "out.jsonl") == [{"text": "a b"}, {"text": "c d"}]
