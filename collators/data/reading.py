"""`read`: tells what kind of data a path holds, and opens it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from collators.audio.sources import is_local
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
from collators.data.formats.files import bad_file, stem_of
from collators.data.formats.request import Request
from collators.data.holdings import format_by_name
from collators.data.kinds import OF_A_SAVED_DATASET, SHARDED, format_of
from collators.data.layouts import Choice, choose, choose_folders
from collators.data.manifest import Manifest, joined
from collators.data.row_splits import of_split
from collators.data.shards import expanded
from collators.diagnostics.errors import CollationError, check_choice, refusal
from collators.diagnostics.wording import brief, listing

if TYPE_CHECKING:
    from collators.data.formats.webdataset import TarShards

PathLike = str | os.PathLike[str]


def _read_webdataset(request: Request) -> TarShards:
    from collators.data.formats.webdataset import TarShards  # It imports torch.

    return TarShards(request)


FORMATS: dict[str, Callable[[Request], Manifest | TarShards]] = {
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
_OF_FOLDERS = ("datasets", "store", "kaldi", "subtitles", "tensors")
_OF_TREES = ("audio-folder", "librispeech")


def read(
    path: PathLike,
    format: str | None = None,
    *,
    split: str | None = None,
    encoding: str | None = None,
    root: PathLike | None = None,
) -> Manifest | TarShards:
    """Open a manifest, a table or a corpus folder as a dataset of rows.

    The result is a `Manifest`, or for WebDataset shards an iterable dataset. No audio is decoded,
    and no command or code in the files is run.

    Args:
        path: A file or a folder.
        format: One of those in docs/reading.md. By default it is told from the path.
        split: Which part of a folder or workbook that has several. By default, `"train"` or the
            only one.
        encoding: The encoding of the text files. By default it is detected.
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
    path, split = request.path, request.split
    parts, is_whole = _choice(request, format)
    named = format or format_by_name(parts[0])
    if is_whole and _splits_itself(parts[0], named):
        return _read(replace(request, path=parts[0]), format)
    is_manifest_of_folder = is_whole and path.is_dir() and parts[0].is_file()
    is_default = split is None or (split == "train" and path.is_dir())
    if is_whole and not (is_manifest_of_folder or is_default):
        raise refusal("bad-option", f"split is {split!r}, but {path} has no splits")
    request = replace(request, split=None)
    if named in SHARDED:
        rows = _read(replace(request, path=parts[0], shards=tuple(parts)), format)
    else:
        rows = _each_read(request, parts, format)
    if not (is_manifest_of_folder and isinstance(rows, Manifest)):
        return rows
    listed = of_split(rows, path, split, request.account)
    if listed is None:  # The split has a folder, which the manifest leaves out.
        return _rows(replace(request, path=path / str(split)), format)
    return listed


def _each_read(request: Request, parts: list[Path], format: str | None) -> Manifest:
    found = [cast(Manifest, _read(replace(request, path=part), format)) for part in parts]
    empty = [part.name for part, rows in zip(parts, found, strict=True) if not len(rows)]
    request.account.leave_out(empty, "shard", "without rows", "fetch or write each again")
    return joined(found)


def _choice(request: Request, format: str | None) -> Choice:
    path, split, account = request.path, request.split, request.account
    if not path.is_dir():
        return Choice(expanded(path), is_whole=True)
    if format in _OF_TREES:
        return choose_folders(path, split, account)
    if format in _OF_FOLDERS:
        return Choice([path], is_whole=True)
    return choose(path, split, account, format if format in SHARDED else None)


def _splits_itself(path: Path, format: str | None) -> bool:
    """A saved dataset has its splits within, and a workbook its sheets, unless it lists clips."""
    if path.is_dir():
        return any((path / name).exists() for name in OF_A_SAVED_DATASET)
    return format == "workbook" and stem_of(path).lower() != "metadata"


def _read(request: Request, format: str | None) -> Manifest | TarShards:
    if format is None:
        format = format_by_name(request.path) if len(request.shards) > 1 else format_of(request)
    if format is None:
        fix = f"give it a usual suffix, or pass format=, one of {listing(FORMATS, 30)}"
        raise bad_file(request.path, None, "its name does not tell its format", fix)
    rows = FORMATS[format](request)
    if isinstance(rows, Manifest):
        rows._find_audio(request.root, needs_root=format == "speechbrain")
    return rows
