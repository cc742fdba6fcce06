import csv
import json
import shutil
import tarfile

import pytest

from collators import AutoCollator
from collators.cli import main
from collators.data import FeatureStore, read
from collators.sampling import lengths_of
from tests.recordings import joined
from tests.support import BERT, CLIPS, GPT2, WAV2VEC2, WHISPER, assert_same, python


@pytest.fixture
def run(capsys):
    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def corpus(tmp_path):
    shutil.copytree(CLIPS, tmp_path / "clips")
    with (tmp_path / "clips" / "metadata.csv").open("a") as file:
        file.write("<script>\x1b[2J.flac,gone\nclip1.flac,good morning!\n")
    return tmp_path / "clips"


def test_healthy_data_exits_with_0(run):
    status, out, _ = run("check", CLIPS, "--model", WAV2VEC2, "--strict")
    assert (status, out.splitlines()[0]) == (0, "Checked 8 rows: no problems")


def test_findings_cite_their_line_and_stay_text(run, corpus, monkeypatch):
    page, valid = corpus / "report.html", corpus / "valid.jsonl"
    call = ("check", corpus, "--model", WAV2VEC2, "--html", page, "--write-valid", valid)
    status, out, _ = run(*call)
    assert (status, "row 8 (metadata.csv, line 10" in out, "\x1b" in out) == (1, True, False)
    assert "&lt;script&gt;" in page.read_text()
    assert "<script" not in page.read_text()
    assert run(*call)[0] == 2  # The valid rows are not written over.
    assert run("check", valid, "--model", WAV2VEC2)[0] == 0
    monkeypatch.setenv("FORCE_COLOR", "1")
    status, out, _ = run("check", valid, "--model", WAV2VEC2, "--strict")
    assert (status, "\x1b[1;33mwarning[unknown-characters]" in out) == (1, True)


def test_json(run, corpus):
    found = json.loads(run("check", corpus, "--model", WAV2VEC2, "--json")[1])["diagnostics"]
    assert [(each["code"], each["severity"], each["field"], each["rows"]) for each in found] == [
        ("file-unreadable", "error", "file_name", [8]),
        ("unknown-characters", "warning", "text", [9]),
    ]
    (corpus / "bad.csv").write_text("text,label\na,b,0\n")
    status, out, _ = run("check", corpus / "bad.csv", "--model", GPT2, "--json")
    assert (status, json.loads(out)["diagnostics"][0]["code"]) == (1, "bad-file")


@pytest.mark.parametrize(
    "words",
    [
        (),
        ("check", "nowhere.csv", "--model", GPT2),
        ("check", CLIPS),
        ("check", CLIPS, "--model", BERT, "--task", "nonsense"),
        ("check", CLIPS, "--model", GPT2, "--listen"),
        ("check", CLIPS, "--model", GPT2, "--html", CLIPS / "metadata.csv"),
        ("check", CLIPS, "--model", GPT2, "--option", "nonsense=1"),
        ("explain", "too-lng"),
    ],
)
def test_a_wrong_call_exits_with_2(run, words):
    status, _, err = run(*words)
    assert (status, bool(err)) == (2, True)


def test_class_names_come_from_the_data(run, tmp_path):
    (tmp_path / "a.csv").write_text("Review Text,label\ngood,pos\nbad,neg\n")
    call = ("--model", BERT, "--task", "classification", "--text-column", "Review Text")
    status, _, err = run("check", tmp_path / "a.csv", *call)
    assert (status, "2 classes: 'neg', 'pos'" in err) == (0, True)


def test_explain_takes_a_code_or_a_pasted_error(run):
    assert "fix:" in run("explain", "ctc-target-too-long")[1]
    pasted = "RuntimeError: stack expects each tensor to be equal size, but got [3] at entry 0"
    said = run("explain", pasted)[1]
    assert said.index("collators run train.py") < said.index("error[ragged-unpadded]")


def test_no_command_passes_an_escape_on(run, tmp_path):
    data = tmp_path / "\x1b[2J.jsonl"
    data.write_text(json.dumps({"text": "a", "\x1b[31m": "b"}))
    said = run("prepare", data, tmp_path / "\x1b[1m")
    said += run("check", data, "--model", GPT2, "--write-valid", tmp_path / "\x1b[1m.jsonl")
    said += run("plan", data, "--model", GPT2)
    assert "\x1b" not in "".join(map(str, said))
    assert "\\x1b[31m" in said[1]


def test_help_and_explain_import_nothing_heavy():
    script = (
        "import sys, collators.cli as c; c.main(['explain']); print(*sys.modules, file=sys.stderr)"
    )
    assert not {"numpy", "torch", "transformers"} & set(python("-c", script).stderr.split())


def test_plan_suggests_a_setting(run):
    status, out, _ = run("plan", CLIPS, "--model", WAV2VEC2, "--batch-size", 2)
    assert (status, "max_batch_seconds=" in out) == (0, True)
    assert "packed" in run("plan", CLIPS, "--model", GPT2)[1]


def test_plan_suggests_windows_for_whisper(run):
    out = run("plan", CLIPS, "--model", WHISPER, "--language", "en")[1]
    assert ("PackedClips(rows, seconds=30)" in out, "max_batch_seconds" in out) == (True, False)


def test_check_counts_the_padding_of_whispers_window(run, tmp_path):
    call = ("check", CLIPS, "--model", WHISPER, "--language", "en", "--html", tmp_path / "a.html")
    padding = 1 - lengths_of(read(CLIPS)).mean() / 30
    assert f"padding: {padding:.0%} in any batch" in run(*call)[1]
    assert "Sampler" not in (tmp_path / "a.html").read_text()


def test_segment_writes_rows_that_pass_the_check(run, tmp_path):
    talk = joined(read(CLIPS)[1:3], tmp_path / "talk.flac", pause=0.5)
    (tmp_path / "talk.txt").write_text("\n".join(talk.texts))
    out = tmp_path / "out" / "segments.jsonl"
    out.parent.mkdir()
    call = ("segment", tmp_path, out, "--model", WAV2VEC2, "--seconds", 4)
    status, said, _ = run(*call)
    assert (status, "Wrote 2 segments of 1 recording" in said) == (0, True)
    assert [row["text"] for row in read(out)] == talk.texts
    assert run("check", out, "--model", WAV2VEC2, "--strict")[0] == 0
    assert run(*call)[0] == 2


def test_segment_reads_a_stream_of_shards(run, tmp_path):
    row = read(CLIPS)[4]
    (tmp_path / "said.txt").write_text(row["text"])
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(row["file_name"], "talk.flac")
        shard.add(tmp_path / "said.txt", "talk.txt")
    status, said, _ = run(
        "segment", tmp_path / "shard.tar", tmp_path / "out.parquet", "--model", WAV2VEC2
    )
    assert (status, "of 1 recording" in said) == (0, True)


def test_prepare(run, corpus):
    out, collate = corpus.parent / "store", AutoCollator.from_pretrained(WAV2VEC2)
    status, _, err = run("prepare", corpus, out, "--model", WAV2VEC2)
    assert (status, "row 8" in err, out.exists()) == (1, True, False)
    assert run("prepare", corpus, out, "--model", WAV2VEC2, "--skip-bad-rows")[0] == 0
    assert_same(collate(FeatureStore(out)[:8]), collate(read(CLIPS)[:]))
    assert run("prepare", corpus, out, "--model", WAV2VEC2)[0] == 2


def test_prepare_under_torchrun_writes_shards(tmp_path):
    done = python("-m", "collators", "prepare", CLIPS, tmp_path, ranks=2)
    assert done.returncode == 0, done.stderr
    assert FeatureStore(tmp_path)[:] == read(CLIPS)[:]


def test_listening_finds_swapped_transcripts(run, real_data, tmp_path):
    rows = sorted(read(real_data / "librispeech"), key=lambda row: len(row["text"]))[:10]
    rows[4]["text"], rows[5]["text"] = rows[5]["text"], rows[4]["text"]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "text"), *((r["file_name"], r["text"]) for r in rows)])
    out = run("check", tmp_path / "a.csv", "--model", WAV2VEC2, "--listen", "--json")[1]
    (found,) = json.loads(out)["diagnostics"]
    assert (found["code"], found["rows"]) == ("transcript-mismatch", [4, 5])
