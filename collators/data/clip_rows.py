"""Rows of audio and text outside a collator: their columns, their lengths and their kinds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from collators.audio.loading import Loader
from collators.audio.sources import Source, as_number
from collators.conventions import (
    AUDIO_COLUMNS,
    LANGUAGE_WORDS,
    PATH_COLUMNS,
    TRANSCRIPT_COLUMNS,
    is_missing,
    is_missing_or_empty,
    time_columns,
    words_of,
)
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, listing
from collators.protocols import as_mapping
from collators.text.encoding import check_text

Row = Mapping[Any, Any]
Kind = tuple[tuple[str, Hashable], ...]  # Columns with their values.

_SETTINGS = {*LANGUAGE_WORDS, "task"}
_ABOUT_A_SETTING = {"code", "id", "name", "source", "src", "target", "tgt", "audio", "spoken"}


def check_many(rows: Any) -> None:
    if isinstance(rows, (str, Mapping)) or not np.iterable(rows):
        fix = "pass rows, such as those of collators.data.read; a single one goes in as [row]"
        raise refusal("not-a-batch", f"found {brief(rows)}", fix=fix)


def as_row(row: Any) -> Row:
    if (mapping := as_mapping(row)) is None:
        raise refusal("bad-row", f"found {brief(row)}", fix='give each row "audio" and "text"')
    return mapping


def audio_column_in(row: Row, named: str | None) -> str:
    return _column_in(row, "audio_column", named, (AUDIO_COLUMNS, PATH_COLUMNS))


def text_column_in(row: Row, named: str | None) -> str:
    return _column_in(row, "text_column", named, (TRANSCRIPT_COLUMNS,))


def text_in(row: Row, named: str | None) -> str:
    return check_text(row[text_column_in(row, named)])


def source_of(row: Row, named: str | None, loader: Loader) -> Source:
    return loader.source_in(row, row[audio_column_in(row, named)])


def seconds_of(row: Row, named: str | None, loader: Loader) -> float:
    """From `duration` if that alone says how long the clip is, and else from the headers."""
    times = {each.name for each in time_columns(tuple(row)) if not is_missing(row[each.name])}
    if times <= {"offset", "duration"} and (stated := as_number(row.get("duration"))) > 0:
        return stated
    return loader.seconds(source_of(row, named, loader))


def check_fits(seconds: float, window: float, fix: str) -> None:
    if seconds > window:
        detail = f"it lasts {seconds:,.2f} s, and a window {window:,g} s"
        raise refusal("too-long", detail, field="audio", fix=fix)


def kind_of(row: Row, more: Iterable[str] = ()) -> Kind:
    """The row's language and task, under whatever names, and the `more` columns."""
    for name in more:
        if name not in row:
            raise refusal("missing-column", f"the row has {listing(row)}", field=name)
    values = {name: row[name] for name in (*_settings_among(tuple(row)), *more)}
    stated = {
        name: _hashable(each) for name, each in values.items() if not is_missing_or_empty(each)
    }
    return tuple(sorted(stated.items()))


def _hashable(value: Any) -> Hashable:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, Hashable) else repr(value)


@lru_cache(maxsize=64)
def _settings_among(names: tuple[Any, ...]) -> list[str]:
    words = {name: set(words_of(name)) for name in names}
    allowed = _SETTINGS | _ABOUT_A_SETTING
    return [name for name in names if words[name] & _SETTINGS and words[name] <= allowed]


def _column_in(row: Row, option: str, named: str | None, usual: Sequence[Sequence[str]]) -> str:
    tiers = usual if named is None else [[named]]
    for names in tiers:
        found = [name for name in names if row.get(name) is not None]
        values = [row[name] for name in found]
        is_one_text = all(isinstance(each, str) for each in values) and len(set(values)) == 1
        if len(found) > 1 and not is_one_text:
            fix = f"choose, as in {option}={found[0]!r}"
            raise refusal("ambiguous-column", f"found {listing(found)}", fix=fix)
        if found:
            return found[0]
    sought = [name for names in tiers for name in names]
    if empty := next((name for name in sought if name in row), None):
        raise refusal("missing-value", "found None", field=empty)
    detail = f"looked for {listing(sought)}; the row has {listing(row)}"
    raise refusal("missing-column", detail, field=sought[0], fix=f"name it with {option}=")
