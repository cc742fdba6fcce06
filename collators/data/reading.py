"""`read`: tells what kind of data a path holds, and opens it."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from collators.audio.rows import SUFFIXES
from collators.audio.sources import is_local, map_file
from collators.data.formats import (
    arrow,
    conll,
    corpora,
    glue,
    jsons,
    pairs,
    subtitles,
    tables,
    tensors,
)
from collators.data.formats.text import Request, bad_file, read_lines
from collators.data.formats.tfrecord import read_tfrecord
from collators.data.manifest import Manifest
from collators.data.store.layout import MAGIC, shard_totals
from collators.diagnostics.errors import check_choice, refusal
from collators.diagnostics.wording import brief, listing

FORMATS: dict[str, Callable[[Request], Manifest]] = {
    "table": tables.read_table,
    "json": jsons.read_json,
    "lines": read_lines,
    "parquet": arrow.read_parquet,
    "datasets": arrow.read_saved_dataset,
    "store": arrow.read_store,
    "audio-folder": corpora.read_audio_folder,
    "librispeech": corpora.read_librispeech,
    "kaldi": corpora.read_kaldi,
    "subtitles": corpora.read_subtitled,
    "pairs": pairs.read_pairs,
    "conll": conll.read_conll,
    "glue": glue.read_glue,
    "tfrecord": read_tfrecord,
    "tensors": tensors.read_tensors,
}
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".manifest"), "json"),
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".tf_record"), "tfrecord"),
    **dict.fromkeys((".source", ".target"), "pairs"),
    ".parquet": "parquet",
    ".scp": "kaldi",
}
_SPLITS = ("train", "validation", "val", "dev", "test")


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    split: str | None = None,
    encoding: str | None = None,
) -> Manifest:
    """The rows of a manifest, a table or a corpus. No audio is decoded, and nothing is run.

    Args:
        path: A file or a folder.
        format: One of those in docs/data.md. By default it is told from the path.
        split: Which part of a folder that has several. By default, `"train"` or the only one.
        encoding: That of a text file which is not UTF-8, UTF-16 or Windows-1252.
    """
    check_choice("format", format, (None, *FORMATS))
    if not isinstance(path, (str, os.PathLike)) or "\0" in os.fsdecode(path):
        raise refusal("bad-option", f"path is {brief(path)}; it takes the path of a file or folder")
    if not is_local(os.fsdecode(path)):
        raise refusal("not-local", f"{path} is a URL or a command", fix="download the data first")
    found = Path(os.path.abspath(os.path.expanduser(path)))
    try:
        if found.is_dir() and format in (None, "table", "json", "conll", "glue", "pairs"):
            found, format = _in_folder(found, format, split)
        elif split is not None and format != "datasets":
            raise refusal("bad-option", f"split is {split!r}, but {found} has no splits")
        rows = FORMATS[format or _format_of(found)](Request(found, split, encoding))
    except OSError as error:
        raise refusal("file-unreadable", f"{error.filename or found}: {error.strerror}") from None
    if not len(rows):
        raise bad_file(found, None, "it has no rows")
    return rows


def _format_of(path: Path) -> str:
    head = map_file(str(path))[:4096]
    name = path.name.lower()
    if head.startswith(MAGIC):
        return "store"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and not name.endswith((".pt", ".npz")):
        raise bad_file(path, None, "it is a workbook or an archive", 'save it as "CSV UTF-8"')
    if name.endswith((*subtitles.KINDS, *SUFFIXES)):
        return "subtitles"
    if glue.task_of(path):
        return "glue"
    if found := _BY_SUFFIX.get(Path(name.removesuffix(".gz") if "record" in name else name).suffix):
        return found
    if name.endswith((".gz", ".bz2", ".xz", ".zst")):
        raise bad_file(path, None, "it is compressed", "decompress it first")
    if name.endswith(".txt"):
        return _format_of_text(path)
    fix = f"give it a usual suffix, or pass format=, one of {listing(FORMATS, 20)}"
    raise bad_file(path, None, "its name does not tell its format", fix)


def _format_of_text(path: Path) -> str:
    """Spreadsheets save tab-separated text as .txt, and CoNLL files often go by it too."""
    request = Request(path)
    lines = request.text()[:8192].split("\n")[:-1]
    if conll.looks_like(lines):
        return "conll"
    if any(tables.has_usual_name(line.split("\t")) for line in lines[:5] if "\t" in line):
        return "table"
    return "json" if lines and all(line[:2] == '{"' for line in lines if line.strip()) else "lines"


def _in_folder(folder: Path, format: str | None, split: str | None) -> tuple[Path, str | None]:
    """What to read of a folder, and its format if that is known by now."""
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")]
    names = {entry.name.lower(): entry for entry in entries}
    if {"dataset_dict.json", "state.json"} & set(names):
        return folder, "datasets"
    files = [e for e in entries if e.suffix.lower() in _BY_SUFFIX and e.suffix != ".target"]
    parts = [*files, *(entry for entry in entries if entry.is_dir())]
    whole = [file for file in files if file.stem.lower() == "metadata"]
    if split is None and "wav.scp" in names:
        return folder, "kaldi"
    if split is None and shard_totals(folder):
        return folder, "store"
    if split is None and len(whole) == 1:
        return whole[0], format
    wanted = (split or "train").lower()
    chosen = [part for part in parts if part.stem.lower() == wanted]
    if len(chosen) == 1:
        return _in_folder(chosen[0], format, None) if chosen[0].is_dir() else (chosen[0], format)
    if not files and "data" in names and next(names["data"].glob("*.parquet"), None):
        return names["data"], "parquet"  # As the Hub lays a dataset out.
    shards = [file for file in files if file.suffix == ".parquet"]
    if shards and shards == files:
        return folder, "parquet"
    if split is None and len(files) == 1:
        return files[0], format
    if split is not None or files or any(part.name.lower() in _SPLITS for part in parts):
        held = listing(part.name for part in parts)
        detail = f"{folder} holds {held}, and no single split named {wanted!r}"
        raise refusal("bad-option", detail, fix="give the path of one of them")
    if next(folder.rglob("*.trans.txt"), None):
        return folder, "librispeech"
    return folder, "tensors" if tensors.files_in(folder) else "audio-folder"
