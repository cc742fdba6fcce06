"""Which format a file or a folder is in: by its name, and then by how it starts."""

from __future__ import annotations

import os

from collators.data.formats import (
    conll,
    fairseq,
    glue,
    lhotse,
    librispeech,
    ljspeech,
    speechbrain,
    subtitles,
    tables,
    tensors,
)
from collators.data.formats.files import bad_file, opened, suffix_of, unzipped_name
from collators.data.formats.request import Request
from collators.data.paths import is_audio_name
from collators.data.store.layout import MAGIC, shard_totals

BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".manifest"), "json"),
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".tf_record"), "tfrecord"),
    **dict.fromkeys((".source", ".target"), "pairs"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    **dict.fromkeys((".tar", ".tgz"), "webdataset"),
    ".parquet": "parquet",
    ".scp": "kaldi",
}
SHARDED = ("parquet", "tfrecord", "webdataset")  # Their readers take all the files at once.
COMPRESSED = (".bz2", ".xz", ".zst")
OF_A_SAVED_DATASET = frozenset({"dataset_dict.json", "state.json"})  # Either file marks one.
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def format_of(request: Request) -> str | None:
    path = request.path
    if path.is_dir():
        return _format_of_folder(request)
    with opened(path) as file:
        head = file.read(len(MAGIC))
    suffix = suffix_of(path)
    named = BY_SUFFIX.get(suffix)
    if head == MAGIC:
        return "store"
    if head.startswith(_ARCHIVES) and named != "workbook" and suffix not in (".pt", ".npz"):
        fix = 'unpack it, or save a workbook as .xlsx or "CSV UTF-8"'
        raise bad_file(path, None, "it is a workbook or an archive", fix)
    if suffix in subtitles.KINDS or is_audio_name(path.name):
        return "subtitles"
    if suffix in COMPRESSED:
        raise bad_file(path, None, "it is compressed, and not by gzip", "decompress it first")
    if named == "table":
        return _format_of_table(request)
    if named == "json":
        return _format_of_json(request)
    return _format_of_text(request) if suffix == ".txt" else named


def _format_of_folder(request: Request) -> str:
    folder = request.path
    names = {unzipped_name(folder / name).name.lower() for name in os.listdir(folder)}
    if names & OF_A_SAVED_DATASET:
        return "datasets"
    if "wav.scp" in names:
        return "kaldi"
    if shard_totals(folder):
        return "store"
    if librispeech.looks_like(request):
        return "librispeech"
    return "tensors" if tensors.files_in(folder) else "audio-folder"


def _format_of_table(request: Request) -> str:
    if glue.looks_like(request):
        return "glue"
    if fairseq.looks_like(request) or fairseq.is_speech_to_text(request):
        return "fairseq"
    if ljspeech.looks_like(request):
        return "ljspeech"
    return "speechbrain" if speechbrain.looks_like_table(request.file) else "table"


def _format_of_json(request: Request) -> str:
    if lhotse.looks_like(request):
        return "lhotse"
    is_keyed = suffix_of(request.path) == ".json" and speechbrain.looks_like_json(request.file)
    return "speechbrain" if is_keyed else "json"


def _format_of_text(request: Request) -> str:
    """Spreadsheets save tables as .txt, and CoNLL files often go by it too."""
    lines = [line for line in request.file.head if line.strip()]
    if conll.looks_like(lines):
        return "conll"
    if lines and all(line.startswith('{"') for line in lines[:50]):
        return "json"
    if ljspeech.looks_like(request):
        return "ljspeech"
    return "table" if tables.looks_like(request.file) else "lines"
