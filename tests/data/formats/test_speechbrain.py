import json

import soundfile

from collators import AutoCollator, diagnose
from collators.data import read
from collators.sampling import lengths_of
from tests.data.files import refusal_of, tree
from tests.support import CLIPS, WAV2VEC2, summary

ENTRIES = {"u": {"wav": "{data_root}/a.flac", "length": "1.5", "words": "HI"}}


def test_json_by_id_with_the_corpus_beside_it(tmp_path):
    tree(tmp_path, {"save/train.json": json.dumps(ENTRIES, indent=1), "corpus/a.flac": None})
    rows = read(tmp_path / "save")
    wav = str(tmp_path.resolve() / "corpus/a.flac")
    assert rows == [{"id": "u", "wav": wav, "length": 1.5, "words": "HI", "text": "HI"}]
    assert rows.locate(0) == "train.json, line 2"


def test_a_folder_that_cannot_be_told_must_be_named(tmp_path):
    table = "ID, duration, wav, wrd\nu, 1.5, $data_root/only-here.flac, HI\n"
    path = tree(tmp_path, {"a/b/c/save/train.csv": table}) / "a/b/c/save/train.csv"
    assert "no folder near" in refusal_of(path)
    tree(tmp_path, {"a/b/c/clean/only-here.flac": None, "a/b/c/noisy/only-here.flac": None})
    assert "any of 'clean', 'noisy'" in refusal_of(path)
    (row,) = read(path, root=tmp_path / "a/b/c/noisy")
    assert (row["wav"], row["text"]) == (str(tmp_path / "a/b/c/noisy/only-here.flac"), "HI")


def test_segments_count_samples(tmp_path):
    parts = [{"start": 800, "stop": 8800}, {"start": 800}, {}]
    entries = {f"u{n}": {"wav": {"file": "a.flac"} | part} for n, part in enumerate(parts)}
    rows = read(tree(tmp_path, {"a.json": json.dumps(entries), "a.flac": None}))
    whole = soundfile.info(CLIPS / "clip1.flac")
    samples = lengths_of(rows, "wav") * whole.samplerate
    assert samples.round().tolist() == [8000, whole.frames - 800, whole.frames]


def test_the_same_transcript_under_two_names_is_no_choice(tmp_path):
    table = "ID,wav,wrd,text,transcript\nu,a.flac,hi,hi,hi\nv,a.flac,ho,ho,hum\n"
    rows = read(tree(tmp_path, {"a.csv": table, "a.flac": None}))
    report = diagnose(rows, AutoCollator.from_pretrained(WAV2VEC2))
    assert summary(report.diagnostics) == [("ambiguous-column", None, [1])]
