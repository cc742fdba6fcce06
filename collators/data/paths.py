"""From the paths of audio that a manifest holds to the files that they mean."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from collators.audio.rows import SUFFIXES
from collators.audio.sources import is_local
from collators.conventions import CLIP_COLUMNS, TRANSCRIPT_COLUMNS
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, listing
from collators.text.audio_parts import AUDIO_KINDS

_IN_PARTS = (*AUDIO_KINDS, "audios")
# SpeechBrain leaves the corpus's folder open: {data_root}/a.wav in JSON, $data_root/a.wav in CSV.
_VARIABLE = re.compile(r"(\$?\{\w+\}|\$\w+)/+(.+)")
_LEVELS_SEARCHED = 3


def is_audio_name(value: Any) -> bool:
    return isinstance(value, str) and value[-6:].lower().endswith(SUFFIXES)


class AudioPaths:
    """Makes the paths in a row absolute. Each of `folders` is tried in turn."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = list(map(str, folders))
        self._variables: dict[str, str] = {}
        self._prose: set[Any] = set(TRANSCRIPT_COLUMNS)

    def __bool__(self) -> bool:
        return bool(self._folders)

    def learn_from(
        self, rows: Sequence[Any], root: Path | None, needs_root: bool, looks_above: bool
    ) -> None:
        """Tell from the first rows where paths start, and which columns hold none.

        Args:
            needs_root: Refuse a variable that no folder fits. Otherwise its clips are missing.
        """
        rows = [row for row in rows if type(row) is dict]
        self._prose |= _prose_in(rows)
        home = Path(self._folders[0])
        if root is not None:
            self._folders = [str(root)]
        written = [_path_in(row[key]) for row in rows for key in row.keys() - self._prose]
        paths = [_tidy(path) for path in written if is_audio_name(path) and is_local(path)]
        for name, rests in _by_variable(paths).items():
            if folder := root or _folder_for(name, rests, home, needs_root):
                self._variables[name] = str(folder)
        if root is None and looks_above and not any(map(self._existing, paths)):
            # Toolkits write paths from where they are run. A bare name could be another corpus's.
            nested = [path for path in paths if "/" in path.removeprefix("./")]
            above = (*home.parents[: _LEVELS_SEARCHED + 1], Path.cwd())
            starts = [str(each) for each in above if _holds_any(each, nested)]
            self._folders = [*starts[:1], *self._folders]

    def resolved(self, row: Any) -> Any:
        if type(row) is not dict or not self._folders:
            return row
        resolved = {key: self.audio(row[key]) for key in CLIP_COLUMNS if key in row}
        for key, value in row.items():
            if key in resolved:
                continue
            if isinstance(value, list):
                resolved[key] = self._in_messages(value)
            elif is_audio_name(value) and key not in self._prose:
                # Under another name, it is a path only if the file is there.
                resolved[key] = path if os.path.isfile(path := self.audio(value)) else value
        return row | resolved

    def audio(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], (str, Mapping)):
            return list(map(self.audio, value))
        if _is_named_by_path(value):
            return {**value, "path": self.audio(value["path"])}
        if not (isinstance(value, str) and value.strip() and is_local(value)):
            return value
        tidy = _tidy(value)
        if (variable := _VARIABLE.fullmatch(tidy)) and variable[1] in self._variables:
            value = tidy = os.path.join(self._variables[variable[1]], variable[2])
        if found := self._existing(value):
            return found
        is_on_a_drive = tidy[1:3] == ":/"
        if is_audio_name(tidy) and not is_on_a_drive:
            return os.path.join(self._folders[0], tidy)
        return value

    def _existing(self, path: str) -> str | None:
        """A file of the very name wins. Macs store an accent apart from its letter."""
        names = [path, tidy := _tidy(path)]
        if not tidy.isascii():
            names += [unicodedata.normalize("NFC", tidy), unicodedata.normalize("NFD", tidy)]
        spellings = dict.fromkeys(names)
        paths = (os.path.join(folder, name) for folder in self._folders for name in spellings)
        return next(filter(os.path.isfile, paths), None)

    def _in_messages(self, value: Any, holds_audio: bool = False) -> Any:
        """Messages, with the paths in their audio parts resolved. Their texts stay as they are."""
        if isinstance(value, list) and value and (holds_audio or isinstance(value[0], dict)):
            return [self._in_messages(each, holds_audio) for each in value]
        if not isinstance(value, dict):
            return self.audio(value) if holds_audio else value
        is_audio = holds_audio or value.get("type") in _IN_PARTS
        keys = (*_IN_PARTS, "path", "url", "value") if is_audio else _IN_PARTS
        return {key: self._in_messages(each, key in keys) for key, each in value.items()}


def relative(written: Any, resolved: Any, folder: Path) -> Any:
    """A row for a file in `folder`. A path that was written as relative is relative to that."""
    if resolved is written:
        return written
    if isinstance(written, Mapping):
        return {key: relative(value, resolved[key], folder) for key, value in written.items()}
    if isinstance(written, list):
        return [relative(*pair, folder) for pair in zip(written, resolved, strict=True)]
    if os.path.isabs(written.strip()):
        return resolved
    # With links followed, since ".." leads out of the real folder.
    parent, name = os.path.split(resolved)
    return Path(os.path.relpath(os.path.realpath(parent), folder.resolve()), name).as_posix()


def _tidy(path: str) -> str:
    """Spreadsheets add spaces, and Windows writes backslashes."""
    return path.strip().replace("\\", "/")


def _is_named_by_path(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    return "path" in value and value.get("bytes") is None and value.get("array") is None


def _path_in(value: Any) -> Any:
    return value["path"] if _is_named_by_path(value) else value


def _prose_in(rows: Sequence[dict[Any, Any]]) -> set[Any]:
    """The columns in which most cells are several words, and no name of a file."""
    votes: Counter[Any] = Counter()
    for row in rows:
        for key, value in row.items():
            if is_audio_name(value):
                votes[key] -= 1
            elif isinstance(value, str) and " " in value.strip():
                votes[key] += 1
    return {key for key, lead in votes.items() if lead >= 0} - set(CLIP_COLUMNS)


def _by_variable(paths: list[str]) -> dict[str, list[str]]:
    rests: dict[str, list[str]] = {}
    for found in filter(None, map(_VARIABLE.fullmatch, paths)):
        rests.setdefault(found[1], []).append(found[2])
    return rests


def _holds_any(folder: Path, paths: list[str]) -> bool:
    return any(os.path.isfile(os.path.join(folder, path)) for path in paths)


def _folder_for(variable: str, paths: list[str], home: Path, is_needed: bool) -> Path | None:
    """The nearest folder that holds these files: the manifest's, one above, or one beside."""
    seen = f"the manifest's paths start with {variable}, as in {brief(f'{variable}/{paths[0]}')}"
    fix = "name the folder that it stands for with root= (--root)"
    for above in (home, *home.parents[:_LEVELS_SEARCHED]):
        if _holds_any(above, paths):
            return above
        with suppress(OSError):
            found = {each.resolve() for each in above.iterdir() if _holds_any(each, paths)}
            if len(found) == 1:
                return found.pop()
            if found and is_needed:
                names = listing(sorted(each.name for each in found))
                raise refusal("bad-file", f"{seen}, which could be any of {names}", fix=fix)
            if found:
                return None
    if is_needed:
        raise refusal("bad-file", f"{seen}, and no folder near {home} holds those files", fix=fix)
    return None
