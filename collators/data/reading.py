"""`read`: tells what kind of data a path holds, and opens it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from collators.audio.sources import is_local
from collators.conventions import CLIP_COLUMNS
from collators.data.account import Account
from collators.data.formats import (
    arrow,
    audio_folders,
    conll,
    fairseq,
    glue,
    jsons,
    kaldi,
    lhotse,
    librispeech,
    lines,
    ljspeech,
    pairs,
    speechbrain,
    tables,
    tensors,
    tfrecord,
    workbooks,
)
from collators.data.formats.files import bad_file, suffix_of
from collators.data.formats.request import Request
from collators.data.kinds import BY_SUFFIX, SHARDED, format_of
from collators.data.layouts import Choice, choose
from collators.data.manifest import Manifest, joined
from collators.data.splits import expanded, split_in
from collators.diagnostics.errors import CollationError, check_choice, refusal
from collators.diagnostics.wording import brief, listing

if TYPE_CHECKING:
    from collators.data.formats.webdataset import TarShards

PathLike = str | os.PathLike[str]


def _read_webdataset(request: Request) -> TarShards:
    from collators.data.formats.webdataset import TarShards  # It imports torch.

    return TarShards(request)


FORMATS: dict[str, Callable[[Request], Any]] = {
    "table": tables.read_table,
    "workbook": workbooks.read_workbook,
    "json": jsons.read_json,
    "lines": lines.read_lines,
    "parquet": arrow.read_parquet,
    "datasets": arrow.read_saved_dataset,
    "store": arrow.read_store,
    "webdataset": _read_webdataset,
    "audio-folder": audio_folders.read_audio_folder,
    "librispeech": librispeech.read_librispeech,
    "ljspeech": ljspeech.read_ljspeech,
    "kaldi": kaldi.read_kaldi,
    "lhotse": lhotse.read_lhotse,
    "speechbrain": speechbrain.read_speechbrain,
    "fairseq": fairseq.read_fairseq,
    "subtitles": audio_folders.read_subtitled,
    "pairs": pairs.read_pairs,
    "conll": conll.read_conll,
    "glue": glue.read_glue,
    "tfrecord": tfrecord.read_tfrecord,
    "tensors": tensors.read_tensors,
}
# Named as the format, these read a whole folder, whatever is in it.
_OF_FOLDERS = ("datasets", "store", "audio-folder", "librispeech", "kaldi", "subtitles", "tensors")
_WITH_SPLITS = ("datasets", "workbook")


def read(
    path: PathLike,
    format: str | None = None,
    *,
    split: str | None = None,
    encoding: str | None = None,
    root: PathLike | None = None,
) -> Manifest | TarShards:
    """The rows of a manifest, a table or a corpus. No audio is decoded, and nothing is run.

    They are a `Manifest`, except that WebDataset shards give an iterable dataset.

    Args:
        path: A file or a folder.
        format: One of those in docs/reading.md. By default it is told from the path.
        split: Which part of a folder or workbook that has several. By default, `"train"` or the
            only one.
        encoding: That of the text files. By default it is detected.
        root: The folder that relative paths of audio start from, and that `{data_root}` stands
            for. By default it is looked for near the manifest.
    """
    account = Account()
    rows = read_into(account, path, format, split, encoding, root)
    account.settle()
    return rows


def read_into(
    account: Account,
    path: PathLike,
    format: str | None,
    split: str | None,
    encoding: str | None,
    root: PathLike | None,
) -> Manifest | TarShards:
    """As `read`, but malformed lines and warnings are left in the account."""
    check_choice("format", format, (None, *FORMATS))
    found = _local_path("path", path)
    start = None if root is None else _local_path("root", root)
    if start is not None and not start.is_dir():
        raise refusal("bad-option", f"root is {start}, which is no folder")
    try:
        rows = _rows(Request(found, split, encoding, start, account=account), format)
    except OSError as error:
        raise refusal("file-unreadable", f"{error.filename or found}: {error.strerror}") from None
    except MemoryError:
        raise refusal("too-large", f"{found} does not fit in memory", fix="split it") from None
    except CollationError:
        if account.flaws:  # What went wrong later may follow from them.
            raise account.refusal() from None
        raise
    if isinstance(rows, Manifest) and not len(rows):
        raise account.refusal() if account.flaws else bad_file(found, None, "it has no rows")
    return rows


def _local_path(name: str, path: Any) -> Path:
    if not isinstance(path, (str, os.PathLike)) or "\0" in os.fsdecode(path):
        raise refusal("bad-option", f"{name} is {brief(path)}; it takes a path")
    if not is_local(os.fsdecode(path)):
        raise refusal("not-local", f"{path} is a URL or a command", fix="download the data first")
    return Path(os.path.abspath(os.path.expanduser(path)))


def _rows(request: Request, format: str | None) -> Manifest | TarShards:
    path = request.path
    is_chosen = path.is_dir() and format not in _OF_FOLDERS
    if is_chosen:
        only = format if format in SHARDED else None
        parts, split = choose(path, request.split, request.account, only)
    else:
        parts, split = Choice(expanded(path), request.split)
    named = format or BY_SUFFIX.get(suffix_of(parts[0]))
    if split is not None and not is_chosen and named not in _WITH_SPLITS:
        raise refusal("bad-option", f"split is {split!r}, but {path} has no splits")
    rows: Manifest | TarShards
    if named in SHARDED and (len(parts) > 1 or named == "webdataset"):
        rows = _read(replace(request, path=parts[0], shards=tuple(parts)), named)
    else:
        rows = joined([_read(replace(request, path=part, split=split), format) for part in parts])
    is_metadata = is_chosen and parts[0].is_file() and named not in _WITH_SPLITS
    if split is not None and is_metadata and isinstance(rows, Manifest):
        return _in_split_folder(rows, path, split, is_required=request.split is not None)
    return rows


def _read(request: Request, format: str | None) -> Any:
    format = format or format_of(request)
    if format is None:
        fix = f"give it a usual suffix, or pass format=, one of {listing(FORMATS, 30)}"
        raise bad_file(request.path, None, "its name does not tell its format", fix)
    rows = FORMATS[format](request)
    if isinstance(rows, Manifest):
        rows._find_audio(request.root)
    return rows


def _in_split_folder(rows: Manifest, folder: Path, split: str, is_required: bool) -> Manifest:
    """Of one metadata file for a whole corpus, the rows whose audio is in that split's folder."""
    kept = [at for at, row in enumerate(rows) if _is_in_split(row, folder, split)]
    if not kept and is_required:
        detail = f"split is {split!r}, but no row's audio is in such a subfolder of {folder}"
        raise refusal("bad-option", detail)
    return rows._only(kept) if kept else rows


def _is_in_split(row: Any, folder: Path, split: str) -> bool:
    paths = [row.get(name) for name in CLIP_COLUMNS] if isinstance(row, dict) else []
    inside = [Path(each) for each in paths if isinstance(each, str)]
    if not (inside and inside[0].is_relative_to(folder)):
        return False
    name = inside[0].relative_to(folder).parts[0].lower()
    return name == split.lower() or (split.isalpha() and split_in(name) == (split_in(split) or ""))
