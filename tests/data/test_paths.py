import json
import os

from collators.data import read
from collators.data.export import export
from collators.sampling import lengths_of
from tests.data.files import tree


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


def test_text_is_never_taken_for_a_path(tmp_path):
    table = "text,note,noisy\na.flac,a.flac,a.flac\nhello,a b,a.flac\n"
    row = read(tree(tmp_path, {"a.flac": None, "a.csv": table}))[0]
    assert row == {"text": "a.flac", "note": "a.flac", "noisy": str(tmp_path / "a.flac")}


def test_an_accent_may_be_stored_apart_from_its_letter(tmp_path):
    rows = read(tree(tmp_path, {"cafe\u0301.flac": None, "a.csv": "path\ncaf\xe9.flac\n"}))
    assert os.path.isfile(rows[0]["path"])


def test_paths_from_a_folder_above_but_no_bare_names(tmp_path):
    files = {"lists/a.csv": "path\nwavs/a.flac\n", "lists/b.csv": "path\nb.flac\n"}
    tree(tmp_path, files | {"wavs/a.flac": None, "b.flac": None})
    assert read(tmp_path / "lists/a.csv")[0]["path"] == str(tmp_path / "wavs/a.flac")
    assert read(tmp_path / "lists/b.csv")[0]["path"] == str(tmp_path / "lists/b.flac")
    assert read(tmp_path / "lists/b.csv", root=tmp_path)[0]["path"] == str(tmp_path / "b.flac")


def test_a_column_of_numbers_is_measured_without_the_audio(tmp_path, monkeypatch):
    rows = read(tree(tmp_path, {"a.csv": "path,duration\n" + "a.wav,0.5\n" * 200}))
    looked_at = []
    monkeypatch.setattr(os.path, "isfile", looked_at.append)
    assert lengths_of(rows).tolist() == [0.5] * 200
    assert len(looked_at) < 20
