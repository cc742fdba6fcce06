import csv
import io

import pytest

from collators.data import read
from tests.data.files import refusal_of, tree

LINES = 'LJ001-0001|"In 1455," he said|"In fourteen fifty-five," he said\nLJ001-0002|So.|So.\n'


def written(separator):
    rows = [line.split("|") for line in LINES.splitlines()]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "lines", [LINES, f"My recordings||\n\n{LINES}||\n", *map(written, "|\t;,")], ids=range(6)
)
def test_the_text_is_the_one_that_is_spoken(tmp_path, lines):
    rows = read(tree(tmp_path, {"metadata.csv": lines}))
    assert len(rows) == 2
    assert rows[0] == {
        "id": "LJ001-0001",
        "audio": str(tmp_path / "wavs/LJ001-0001.wav"),
        "text": '"In fourteen fifty-five," he said',
        "original_text": '"In 1455," he said',
    }


@pytest.mark.parametrize("name", ["first", "wavs/first.wav", "wavs\\first.wav"])
def test_corpora_that_copy_its_layout(tmp_path, name):
    tree(tmp_path, {"list.txt": f"{name}|Hello, you\n", "wavs/first.wav": None})
    (row,) = read(tmp_path / "list.txt")
    assert (row["audio"], row["text"]) == (str(tmp_path / "wavs/first.wav"), "Hello, you")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("a.wav|Good morning|anna\nb.wav|Good night|anna\n", "could mean anything"),
        (LINES + "LJ001-0003|a|b|c\n", "line 3: it has 4 cells"),
        ("LJ001-0000 lost its bars\n" + LINES, "line 1: it has 1 cell"),
    ],
)
def test_what_could_be_misread(tmp_path, lines, cause):
    assert cause in refusal_of(tree(tmp_path, {"metadata.csv": lines}))
