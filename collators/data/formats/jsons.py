"""JSON and JSON Lines, which covers NeMo's manifests and SQuAD."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from collators.data.formats.tables import SCORES, USUAL_NAMES, column_name, make_scores_alike
from collators.data.formats.text import Request, bad_file
from collators.data.manifest import Manifest
from collators.diagnostics.wording import brief, listing

_SPACE = re.compile(r"[\s\ufeff]*")
_COMMA = re.compile(r"\s*(,\s*|(?=\]))")


def read_json(request: Request) -> Manifest:
    path, text = request.path, request.text()
    found = list(_values(text, path))
    lines = [line for line, _ in found]
    rows = [value for _, value in found]
    if len(rows) == 1 and not text.lstrip().startswith("[") and path.suffix.lower() == ".json":
        rows, places = _in_object(rows[0], path)
        return Manifest(_tidied(rows), path, places or (lines if len(rows) == 1 else None))
    return Manifest(_tidied(rows), path, lines)


def load_json(path: Path) -> Any:
    """A file that holds one JSON value."""
    text = Request(path).text()
    value, end = _parse(text, _skip_space(text, 0), path)
    if text[end:].strip():
        raise bad_file(path, text.count("\n", 0, end) + 1, "there is more after its JSON value")
    return value


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """The items of an array, or else the values that follow one another, each with its line."""
    at = _skip_space(text, 0)
    in_array = text.startswith("[", at) and _is_one_array(text, path)
    at = _skip_space(text, at + in_array)
    line, counted = 1, 0
    while at < len(text) and not (in_array and text[at] == "]"):
        line, counted = line + text.count("\n", counted, at), at
        value, end = _parse(text, at, path)
        yield line, value
        at = _skip_space(text, end)
        if in_array:
            if not (comma := _COMMA.match(text, end)):
                raise bad_file(path, text.count("\n", 0, at) + 1, "a comma or ] is missing")
            at = comma.end()
    if in_array and text[at:].strip() != "]":
        raise bad_file(path, text.count("\n", 0, at) + 1, "the array does not end with the file")


def _is_one_array(text: str, path: Path) -> bool:
    return path.suffix.lower() == ".json" or not re.search(r"\]\s*\n\s*\[", text)


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"a key occurs twice among {listing(keys)}")
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _parse(text: str, at: int, path: Path) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, at)
    except json.JSONDecodeError as error:
        start = text.count("\n", 0, at) + 1
        # Where a line is cut off, the parser notices only at the start of the next.
        line = start if (error.lineno, error.colno) == (start + 1, 1) else error.lineno
        raise bad_file(
            path, line, f"it is not valid JSON ({error.msg.removesuffix(' at')})"
        ) from None
    except (ValueError, RecursionError) as error:
        detail = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        raise bad_file(path, text.count("\n", 0, at) + 1, detail) from None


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


def _tidied(rows: list[Any]) -> list[Any]:
    rows = list(map(_tidy, rows))
    for name in SCORES:
        make_scores_alike(rows, name)
    return rows


def _tidy(row: Any) -> Any:
    """Usual keys in their usual spelling."""
    if not isinstance(row, dict) or USUAL_NAMES.issuperset(row):
        return row
    tidy = {name if (name := column_name(k)) in USUAL_NAMES else k: v for k, v in row.items()}
    return tidy if len(tidy) == len(row) else row
