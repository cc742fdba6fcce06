import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import CollationError
from collators.data import read
from collators.data.formats import json_scanner
from tests.data.files import tree

ROWS = [{"text": "007", "label": 1}, {"text": "b\u2028c", "label": 0}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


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


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@given(st.lists(values, min_size=1, max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
def test_where_the_window_ends_changes_nothing(tmp_path, monkeypatch, rows, block, indent):
    monkeypatch.setattr(json_scanner, "_BLOCK", block)
    named = [{"a": row} for row in rows]
    lines = "\n".join(json.dumps(row, indent=indent) for row in named)
    tree(tmp_path, {"a.json": json.dumps(rows, indent=indent), "a.jsonl": lines})
    assert (read(tmp_path / "a.json", "json"), read(tmp_path / "a.jsonl")) == (rows, named)


def test_a_clips_numbers_may_be_text(tmp_path):
    rows = '{"audio": "/a.wav", "duration": "0.5", "text": "7"}\n{"length": "7"}\n'
    assert read(tree(tmp_path, {"a.jsonl": rows})) == [
        {"audio": "/a.wav", "duration": 0.5, "text": "7"},
        {"length": "7"},
    ]
