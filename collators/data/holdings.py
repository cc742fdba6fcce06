"""What in a folder could be its data. Corpora come with much else: statistics, notes, archives."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from collators.conventions import CLIP_COLUMNS, TRANSCRIPT_COLUMNS
from collators.data.formats import lhotse
from collators.data.formats.files import contents, stem_of, suffix_of
from collators.data.formats.recordings import files_under, is_hidden
from collators.data.formats.speechbrain import has_audio
from collators.data.kinds import BY_SUFFIX
from collators.data.paths import is_audio_name
from collators.data.shards import shard_of
from collators.data.splits import is_split_name, split_in
from collators.diagnostics.errors import CollationError

_NEVER_DATA = ("dataset_info.json", "dataset_infos.json", "config.json")
_OF_A_ROW = (*CLIP_COLUMNS, *TRANSCRIPT_COLUMNS, "messages", "input_ids", "tokens", "prompt")
_LARGEST_NOTE = 2**16  # Bytes.
_MOST_NOTES = 32  # Beyond that, each is a row.


class Holdings(NamedTuple):
    """A folder's entries, the files among them that hold rows, and its subfolders."""

    entries: list[Path]
    files: list[Path]
    folders: list[Path]

    @property
    def data_folder(self) -> Path | None:
        """As the Hub lays a dataset out."""
        for folder in (each for each in self.folders if each.name.lower() == "data"):
            inner = holdings_of(folder)
            has_files = any(format_by_name(each) != "workbook" for each in inner.files)
            if has_files or any(is_split_name(each.name) for each in inner.folders):
                return folder
        return None

    @property
    def folder_splits(self) -> set[str]:
        return {split for each in self.folders if (split := split_in(each.name))}


def holdings_of(folder: Path, only: str | None = None) -> Holdings:
    """`only` is a format, and files of any other are passed over."""
    entries = [each for each in sorted(folder.iterdir()) if not is_hidden(each.name)]
    folders = [each for each in entries if each.is_dir()]
    files = [each for each in entries if _could_be_data(each, only)]
    found = Holdings(entries, files, folders)
    if only is None:
        found = found._replace(files=_without_notes(files))
        found = found._replace(files=_without_extras(found, folder) or _text_splits(found, folder))
    return found


def format_by_name(path: Path) -> str | None:
    return BY_SUFFIX.get(suffix_of(path))


def holds_audio(folder: Path) -> bool:
    return any(is_audio_name(file.name) for file in files_under(folder))


def _could_be_data(path: Path, only: str | None) -> bool:
    format = format_by_name(path)
    if format is None or only not in (None, format) or suffix_of(path) == ".target":
        return False
    is_lock = path.name.startswith("~$")  # Excel's, beside a file that is open.
    is_copy = path.suffix == ".gz" and path.with_suffix("").exists()
    return not (path.name in _NEVER_DATA or is_lock or is_copy or path.is_dir())


def _without_notes(files: list[Path]) -> list[Path]:
    jsons = [file for file in files if suffix_of(file) == ".json"]
    notes = [file for file in jsons if _is_note(file)] if len(jsons) <= _MOST_NOTES else []
    return [file for file in files if file not in notes]


def _is_note(file: Path) -> bool:
    """Settings and statistics are one small object, which is no row and holds none."""
    with suppress(CollationError, OSError, ValueError, RecursionError):
        if file.stat().st_size <= _LARGEST_NOTE:
            whole = json.loads(contents(file))
            return isinstance(whole, dict) and not _has_rows(whole)
    return False


def _has_rows(whole: dict[str, Any]) -> bool:
    lists = [value for value in whole.values() if isinstance(value, list) and value]
    has_table = any(isinstance(each[0], dict) for each in lists)
    has_columns = len(lists) == len(whole) > 0
    is_row = any(key.lower() in _OF_A_ROW for key in whole)
    return has_table or has_columns or is_row or any(map(has_audio, whole.values()))


def _without_extras(found: Holdings, folder: Path) -> list[Path]:
    """A workbook or an archive beside other data describes it, or is what it came in."""
    workbooks = [file for file in found.files if format_by_name(file) == "workbook"]
    archives = [file for file in found.files if format_by_name(file) == "webdataset"]
    extras = {*workbooks, *archives}
    if others := [file for file in found.files if file not in extras]:
        return _without_backups(others)
    if not extras or found.data_folder:
        return []
    if holds_audio(folder):
        return [file for file in workbooks if _is_named_as_data(file)]
    return archives or workbooks


def _without_backups(files: list[Path]) -> list[Path]:
    """Beside the one plain file, a compressed one that is neither a split nor a shard."""
    plain = [file for file in files if file.suffix != ".gz"]
    zipped = [file for file in files if file.suffix == ".gz"]
    are_backups = not any(split_in(file.name) or shard_of(file).digits for file in zipped)
    return plain if len(plain) == 1 and are_backups and not lhotse.are_named_so(files) else files


def _is_named_as_data(file: Path) -> bool:
    return stem_of(file).lower() == "metadata" or is_split_name(stem_of(file))


def _text_splits(found: Holdings, folder: Path) -> list[Path]:
    """As CoNLL-2003 has them. Beside audio, a train.txt only lists clips."""
    texts = [each for each in found.entries if suffix_of(each) == ".txt" and split_in(each.name)]
    return [] if texts and holds_audio(folder) else texts
