"""SpeechBrain's manifests: a CSV with `ID` and `wav`, or a JSON object of rows by their ids."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from collators.conventions import CLIP_COLUMNS, TRANSCRIPT_COLUMNS
from collators.data.account import Malformed
from collators.data.formats import jsons, tables
from collators.data.formats.headers import USUAL_NAMES, column_name
from collators.data.formats.json_scanner import Value, members_in
from collators.data.formats.request import Request
from collators.data.formats.text import TextFile
from collators.data.manifest import Manifest
from collators.data.paths import is_audio_name
from collators.diagnostics.errors import CollationError
from collators.diagnostics.wording import brief

_WORDS = ("wrd", "words")


def looks_like_table(file: TextFile) -> bool:
    names = set(map(column_name, tables.header_of(file)))
    return {"id", "wav"} <= names and not names.isdisjoint(_WORDS)


def looks_like_json(file: TextFile) -> bool:
    with suppress(CollationError):
        first = list(islice(members_in(file), 8))
        return bool(first) and all(_is_entry(key, found.value) for key, found in first)
    return False


def read_speechbrain(request: Request) -> Manifest:
    """Rows without a usual column for the transcript get `text` from `wrd` or `words`."""
    if "".join(request.file.head[:50]).lstrip().startswith("{"):
        rows, lines = jsons.packed(_entries(request))
        manifest = Manifest(rows, request.path, lines)
    else:
        manifest = tables.read_table(request)
    if len(manifest):
        manifest._rows.then(_with_text)
    return manifest


def has_audio(value: Any) -> bool:
    """Whether it is an entry, which names a clip under a usual key or by its suffix."""
    if not isinstance(value, dict):
        return False
    return any(column_name(key) in CLIP_COLUMNS or is_audio_name(value[key]) for key in value)


def _is_entry(key: str, value: Any) -> bool:
    """By default pandas writes each column as an object, with the rows' numbers for its keys."""
    return key not in USUAL_NAMES and has_audio(value) and not all(map(str.isdecimal, value))


def _entries(request: Request) -> Iterator[Value]:
    for key, (line, entry, _) in members_in(request.file):
        with request.account.line(request.path, line):
            if not isinstance(entry, dict):
                raise Malformed(f"{brief(key)} holds {brief(entry)}; expected an object")
            segment = _segment(entry["wav"]) if isinstance(entry.get("wav"), dict) else {}
            yield jsons.as_value(line, {"id": key} | entry | segment)


def _segment(wav: dict[str, Any]) -> dict[str, Any]:
    """Its times count samples. A stop that is missing, or equals the start, is the file's end."""
    if not isinstance(wav.get("file"), str):
        fix = "join the microphones into one file, or name one of them"
        raise Malformed(f'its "wav" is {brief(wav)}; expected one "file"', fix)
    start = wav.get("start", 0)
    stop = wav.get("stop", start)
    return {"wav": wav["file"], "start_sample": start, "stop_sample": -1 if stop == start else stop}


def _with_text(row: dict[str, Any]) -> dict[str, Any]:
    words = [row[name] for name in _WORDS if isinstance(row.get(name), str)]
    if words and row.keys().isdisjoint(TRANSCRIPT_COLUMNS):
        row["text"] = words[0]
    return row
