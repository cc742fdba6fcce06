"""What `read` returns: rows that know where in their file they are."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from collators.audio.rows import SUFFIXES
from collators.audio.sources import is_local
from collators.conventions import CLIP_COLUMNS
from collators.data.arrow_rows import ArrowRows
from collators.data.fetching import RowSequence, fetch
from collators.text.audio_parts import AUDIO_KINDS

_IN_PARTS = (*AUDIO_KINDS, "audios")


class Manifest(RowSequence):
    """A map-style dataset of dicts. Paths of audio in it are absolute."""

    def __init__(
        self,
        rows: Any,
        source: Path | None = None,
        places: Sequence[int] | Sequence[str] | None = None,
        folders: Sequence[Path] = (),
    ) -> None:
        # A place is a line of `source`, or else a description of its own.
        self._rows, self._source, self._places = rows, source, places
        self._numbers: Sequence[int] = range(len(rows))
        self._folders = [str(folder) for folder in folders or ([source.parent] if source else [])]

    def __len__(self) -> int:
        return len(self._numbers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Manifest, list)) and list(self) == list(other)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return list(map(self._resolved, self._as_read(indices)))

    def locate(self, index: int) -> str | None:
        """Where a row was read from, such as `"train.csv, line 12"`, if that can be told."""
        if self._places is None:
            return None
        place = self._places[self._numbers[index]]
        return (
            f"{self._source.name}, line {place}"
            if self._source and isinstance(place, int)
            else str(place)
        )

    def _only(self, kept: Sequence[int]) -> Manifest:
        other = copy.copy(self)
        other._numbers = [self._numbers[index] for index in kept]
        return other

    @property
    def _arrow_schema(self) -> Any:
        return self._rows._table.schema if isinstance(self._rows, ArrowRows) else None

    def _as_read(self, indices: Sequence[int]) -> list[Any]:
        return fetch(self._rows, [self._numbers[index] for index in indices])

    def _as_saved_in(self, folder: Path) -> Iterator[Any]:
        """The rows for a file in `folder`. A path that was read as relative is relative to that."""
        for index in range(len(self)):
            (row,) = self._as_read([index])
            yield _relative(row, self._resolved(row), folder)

    def _resolved(self, row: Any) -> Any:
        if type(row) is not dict or not self._folders:
            return row
        resolved = {key: self._audio(row[key]) for key in CLIP_COLUMNS if key in row}
        for key, value in row.items():
            # Under another name, it is a path only if the file is there.
            is_named = isinstance(value, str) and value[-6:].lower().endswith(SUFFIXES)
            if is_named and key not in resolved and os.path.isfile(path := self._audio(value)):
                resolved[key] = path
            elif isinstance(value, list) and key not in resolved:
                resolved[key] = self._in_messages(value)
        return row | resolved

    def _in_messages(self, value: Any, holds_audio: bool = False) -> Any:
        """Messages, with the paths in their audio parts resolved. Their texts stay as they are."""
        if isinstance(value, list) and value and (holds_audio or isinstance(value[0], dict)):
            return [self._in_messages(each, holds_audio) for each in value]
        if not isinstance(value, dict):
            return self._audio(value) if holds_audio else value
        is_audio = holds_audio or value.get("type") in _IN_PARTS
        keys = (*_IN_PARTS, "path", "url", "value") if is_audio else _IN_PARTS
        return {key: self._in_messages(each, key in keys) for key, each in value.items()}

    def _audio(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], (str, Mapping)):
            return list(map(self._audio, value))
        if isinstance(value, Mapping) and value.get("bytes") is None and value.get("array") is None:
            return {**value, "path": self._audio(value["path"])} if "path" in value else value
        if not (isinstance(value, str) and value.strip() and is_local(value)):
            return value
        # Spreadsheets add spaces, and Windows writes backslashes; a file of the very name wins.
        names = dict.fromkeys([value, tidy := value.strip().replace("\\", "/")])
        paths = [os.path.join(folder, name) for folder in self._folders for name in names]
        if found := next(filter(os.path.isfile, paths), None):
            return found
        is_audio = tidy.lower().endswith(SUFFIXES) and tidy[1:3] != ":/"
        return os.path.join(self._folders[0], tidy) if is_audio else value


def _relative(written: Any, resolved: Any, folder: Path) -> Any:
    if resolved is written:
        return written
    if isinstance(written, Mapping):
        return {key: _relative(value, resolved[key], folder) for key, value in written.items()}
    if isinstance(written, list):
        return [_relative(*pair, folder) for pair in zip(written, resolved, strict=True)]
    if os.path.isabs(written.strip()):
        return resolved
    # With links followed, since ".." leads out of the real folder.
    parent, name = os.path.split(resolved)
    return Path(os.path.relpath(os.path.realpath(parent), folder.resolve()), name).as_posix()
