import pytest

from collators.data import read
from collators.data.formats import json_scanner, text
from tests.data.files import read_with_warning, refusal_of, tree
from tests.support import refused

SAYINGS = {
    "iso8859_2": "Zażółć gęślą jaźń, była śliczna i świeża.",
    "cp1250": "Příliš žluťoučký kůň úpěl ďábelské ódy.",
    "cp1251": "Сегодня на улице очень холодно и идёт снег.",
    "shift_jis": "今日はとても寒くて、雪が降っています。",
    "cp1252": "I don’t know.",
}


@pytest.mark.parametrize("encoding", SAYINGS)
def test_a_code_page_is_read_and_said_once_unless_it_is_named(tmp_path, encoding):
    saying = SAYINGS[encoding]
    for name in "ab":
        tree(tmp_path, {f"{name}.flac": None, f"{name}.txt": saying.encode(encoding)})
    rows, warning = read_with_warning(tmp_path, "encoding-guessed")
    assert (warning.count(saying), "1 more file" in warning) == (1, True)
    assert [row["text"] for row in rows] == [saying] * 2
    assert read(tmp_path / "a.txt", encoding=encoding) == [{"text": saying}]


@pytest.mark.parametrize("last", ["café".encode(), "café olé à côté".encode("cp1252")])
@pytest.mark.filterwarnings("ignore:(?s).*encoding-guessed")
def test_the_whole_file_decides(tmp_path, last):
    rows = read(tree(tmp_path, {"a.txt": b"plain words\n" * 30_000 + last}) / "a.txt")
    assert rows[-1]["text"].startswith("café")


def test_damaged_utf8_is_never_silent(tmp_path):
    path = tree(tmp_path, {"a.txt": "café\n".encode() + b"caf\xe9\n"}) / "a.txt"
    assert "line 1 has" in read_with_warning(path, "encoding-guessed")[1]
    assert "line 2: it is not valid utf-8" in refusal_of(path, encoding="utf-8")
    assert refused(read, path, encoding="no such")[0][0] == "bad-option"


@pytest.mark.parametrize("line", ["a\x1b[2Jb", "GIF89a", "a +AGE- b", '<meta charset="latin-1">'])
def test_ascii_is_read_as_it_is(tmp_path, line):
    assert read(tree(tmp_path, {"a.txt": line}) / "a.txt") == [{"text": line}]


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.jsonl", "a.conll"])
def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text, "LONGEST_LINE", 1000)
    monkeypatch.setattr(json_scanner, "LONGEST_LINE", 1000)
    tree(tmp_path, {name: '"text"\n"' + "a" * 200_000 + '"\n'})
    assert "line 2: it is longer than the limit" in refusal_of(tmp_path / name)
