"""JSON and JSON Lines, which covers NeMo's manifests and SQuAD."""

from __future__ import annotations

import json
from array import array
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from collators.conventions import CLIP_COLUMNS, has_fractions, number_in
from collators.data.formats.files import bad_file, suffix_of
from collators.data.formats.headers import USUAL_NAMES, column_name
from collators.data.formats.json_scanner import Value, is_array, only_value_in, values_in
from collators.data.formats.numbers import SCORES, as_score
from collators.data.formats.request import Request, requested
from collators.data.manifest import Manifest
from collators.data.packed import Texts
from collators.diagnostics.wording import brief, listing

_ABOUT_A_CLIP = ("duration", "offset", "sampling_rate", "length")


def read_json(request: Request) -> Manifest:
    path, values = request.path, values_in(request.file)
    first = list(islice(values, 2))
    is_one_value = len(first) == 1 and not request.account.flaws
    if not is_one_value or is_array(request.file) or suffix_of(path) != ".json":
        rows, lines = packed(chain(first, values))
        return Manifest(rows, path, lines)
    line, whole, _ = first.pop()
    found, places = _in_object(whole, path)
    if places:  # SQuAD's questions share their context, which packing would repeat.
        return Manifest([_tidy(row) for row in found], path, places)
    rows, lines = packed(as_value(line, row) for row in found)
    return Manifest(rows, path, lines if len(rows) == 1 else None)


def load_json(path: Path) -> Any:
    """A file that holds one JSON value."""
    with requested(path) as request:
        return only_value_in(request.file)


def as_value(line: int, row: Any) -> Value:
    return Value(line, row, json.dumps(row, ensure_ascii=False, separators=(",", ":")))


def packed(values: Iterable[Value]) -> tuple[Texts, array[int]]:
    """The rows, and the line of each."""
    rows, lines = Texts(), array("I")
    numbers: Counter[str] = Counter()
    fractions: Counter[str] = Counter()
    for line, value, text in values:
        rows.append(text)
        lines.append(line)
        row = _tidy(value) if isinstance(value, dict) else {}
        for name in SCORES:
            if type(row.get(name)) in (int, float):
                numbers[name] += 1
                fractions[name] += row[name] % 1 > 0
    scores = [name for name in SCORES if has_fractions(fractions[name], numbers[name])]
    rows.parse = partial(_row, scores)
    return rows, lines


def _row(scores: list[str], text: str) -> Any:
    row = _tidy(json.loads(text))
    if not isinstance(row, dict):
        return row
    for name in row.keys() & scores:
        row[name] = as_score(row[name])
    if not row.keys().isdisjoint(CLIP_COLUMNS):
        for name in row.keys() & _ABOUT_A_CLIP:  # What was made of a CSV has them as text.
            if isinstance(row[name], str) and (number := number_in(row[name].strip())) is not None:
                row[name] = number
    return row


def _in_object(whole: Any, path: Path) -> tuple[list[Any], list[str] | None]:
    """The rows of a file that is one object: under a key, as columns, or as SQuAD nests them."""
    if not isinstance(whole, dict):
        raise bad_file(path, None, f"it holds {brief(whole)}, and no rows")
    if {"columns", "data"} <= set(whole):
        raise bad_file(path, None, "it is pandas' split layout", 'write it with orient="records"')
    lists = {key: value for key, value in whole.items() if isinstance(value, list) and value}
    tables = [key for key, value in lists.items() if isinstance(value[0], dict)]
    if len(tables) == 1 and tables[0] not in USUAL_NAMES:
        rows = lists[tables[0]]
        return _questions(rows, path) if "paragraphs" in rows[0] else (rows, None)
    if len(tables) > 1:
        raise bad_file(path, None, f"it has rows under {listing(tables)}", "give each its own file")
    is_one_row = any(key in whole for key in ("tokens", "messages", "input_ids")) and not any(
        isinstance(value[0], list) for value in lists.values()
    )
    if lists and len(lists) == len(whole) and not is_one_row:
        if len(set(map(len, lists.values()))) > 1:
            raise bad_file(path, None, "its columns differ in length")
        columns = zip(*lists.values(), strict=True)
        return [dict(zip(lists, row, strict=True)) for row in columns], None
    if whole and all(isinstance(value, dict) for value in whole.values()):
        fix = 'write a list of rows; with pandas, to_json(orient="records")'
        raise bad_file(path, None, "its keys could be either rows or columns", fix)
    return [whole], None


def _questions(articles: list[Any], path: Path) -> tuple[list[Any], list[str]]:
    try:
        rows = [
            {"context": paragraph["context"], **question}
            for article in articles
            for paragraph in article["paragraphs"]
            for question in paragraph["qas"]
        ]
    except (KeyError, TypeError) as error:
        raise bad_file(path, None, f"it is not laid out as SQuAD is ({error!r})") from None
    return rows, [f"{path.name}, question {row.get('id', at)}" for at, row in enumerate(rows)]


def _tidy(row: Any) -> Any:
    """Usual keys in their usual spelling."""
    if not isinstance(row, dict) or USUAL_NAMES.issuperset(row):
        return row
    tidy = {_usual_spelling(key): value for key, value in row.items()}
    return tidy if len(tidy) == len(row) else row


def _usual_spelling(key: str) -> str:
    name = column_name(key)
    return name if name in USUAL_NAMES else key
