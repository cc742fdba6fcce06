"""Folders of clips without a manifest: by class, beside their transcripts, or with subtitles."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from collators.data.formats import subtitles
from collators.data.formats.files import bad_file, natural_order, suffix_of, unzipped_name
from collators.data.formats.recordings import files_under
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.paths import is_audio_name
from collators.padding.columns import majority

Row = dict[str, Any]

_SAMPLE_NUMBERS = re.compile(r"([0-9]{1,9})\s+([0-9]{4,9})\s+(.*)", re.DOTALL)
_OTHER_MEDIA = (".mkv", ".mov", ".avi", ".3gp", ".m4b", ".mp2", ".wv", ".ape", ".ac3", ".aifc")
_TEXTS = (
    *("", ".txt", ".lab", ".trn", ".stm", ".textgrid", ".xml", ".yaml", ".yml"),
    *(".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".xls", ".ods"),
    *(".bz2", ".xz", ".zst"),
)
_MANIFEST = re.compile(r"metadata|manifest|transcri|te?xt\b|prompts", re.IGNORECASE)
_ABOUT_THE_CORPUS = re.compile(
    "read_?me|licen[cs]e|copying|notice|citation|change|source", re.IGNORECASE
)


class _Tree:
    """A folder's audio files in order, and its other files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        files = sorted(files_under(folder), key=natural_order)
        self.clips = [file for file in files if is_audio_name(file.name)]
        self.others = [file for file in files if not is_audio_name(file.name)]
        if not self.clips:
            detail = "it holds neither a manifest nor audio"
            raise bad_file(folder, None, detail, "give the data's path")

    def beside(self, suffix: str) -> dict[Path, Path]:
        """For each clip that has one, its a.txt, A.TXT or a.wav.txt."""
        files = [file for file in self.others if suffix_of(file) == suffix]
        exact = {unzipped_name(file).with_suffix(""): file for file in files}
        found = {clip: exact.get(clip.with_suffix("")) or exact.get(clip) for clip in self.clips}
        taken = set(found.values())
        in_any_case = {str(stem).lower(): file for stem, file in exact.items() if file not in taken}
        for clip, file in found.items():
            found[clip] = file or in_any_case.get(str(clip.with_suffix("")).lower())
        return {clip: file for clip, file in found.items() if file}

    def captions(self) -> dict[str, list[Path]]:
        """The subtitles, by the path of their audio without its suffix."""
        found: dict[str, list[Path]] = {}
        for file in self.others:
            if suffix_of(file) in subtitles.KINDS:
                for stem in subtitles.stems_for(file):
                    found.setdefault(os.path.join(file.parent, stem), []).append(file)
        return found

    def names(self, files: Iterable[Path]) -> list[str]:
        return [file.relative_to(self.folder).as_posix() for file in files]


def read_audio_folder(request: Request) -> Manifest:
    """A clip's class is its subfolder, and its transcript a text file of the same name.

    With neither, a recording that has subtitles gives a row for each cue.
    """
    tree = _Tree(request.path)
    _account_for_media(tree, request)
    parts = [clip.relative_to(tree.folder).parts for clip in tree.clips]
    labels = [each[0] if len(each) > 1 else None for each in parts]
    has_classes = len(set(labels) - {None}) > 1
    transcripts = tree.beside(".txt")
    if transcripts and not (has_classes and _are_strays(transcripts, tree)):
        return Manifest(_transcribed(tree, transcripts, request))
    captions = tree.captions()
    if not has_classes and any(str(clip.with_suffix("")) in captions for clip in tree.clips):
        return _by_cue(tree.clips, captions, request)
    _account_for_texts(tree, request, has_classes)
    rows: list[Row] = [{"audio": str(clip)} for clip in tree.clips]
    if has_classes:
        rows = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    return Manifest(rows)


def read_subtitled(request: Request) -> Manifest:
    """One recording's cues, or those of all in a folder, whatever its subfolders are."""
    if not request.path.is_dir():
        return subtitles.read_subtitles(request)
    tree = _Tree(request.path)
    return _by_cue(tree.clips, tree.captions(), request)


def _are_strays(transcripts: dict[Path, Path], tree: _Tree) -> bool:
    """A few files that are not even named as usual do not outweigh a tree of classes."""
    is_usual = any(file == clip.with_suffix(".txt") for clip, file in transcripts.items())
    return not is_usual and 2 * len(transcripts) <= len(tree.clips)


def _transcript_in(path: Path, request: Request) -> str:
    """A line that is no text is a flaw, and does not keep the other clips from being read."""
    return "\n".join(line for _, line in request.open(path).lines()).strip()


def _transcribed(tree: _Tree, transcripts: dict[Path, Path], request: Request) -> list[Row]:
    """A clip without a transcript becomes a row with a None, so that the rules name it."""
    texts = {clip: _transcript_in(file, request) for clip, file in transcripts.items()}
    rows: list[Row] = [{"audio": str(clip), "text": texts.get(clip)} for clip in tree.clips]
    phones = tree.beside(".phn")
    if majority(_is_timit(text, clip in phones) for clip, text in texts.items()):
        for row, clip in zip(rows, tree.clips, strict=True):
            row |= _as_timit(row["text"], phones.get(clip), request)
    used, folders = set(transcripts.values()), {file.parent for file in transcripts.values()}
    orphans = [
        file
        for file in tree.others
        if suffix_of(file) == ".txt" and file.parent in folders and file not in used
        if not _ABOUT_THE_CORPUS.match(file.name)
    ]
    fix = "put each one's audio beside it, or remove it"
    request.account.leave_out(tree.names(orphans), "transcript", "without a clip", fix)
    return rows


def _is_timit(text: str, has_phones: bool) -> bool:
    """Its transcripts start with the numbers of their first and last samples."""
    found = _SAMPLE_NUMBERS.fullmatch(text)
    return bool(found and (found[1] == "0" or has_phones))


def _as_timit(text: str | None, phones: Path | None, request: Request) -> Row:
    found = _SAMPLE_NUMBERS.fullmatch(text or "")
    row: Row = {"text": found[3] if found else text}
    if phones:
        lines = request.open(phones).filled_lines()
        row["phones"] = " ".join(line.split()[-1] for _, line in lines)
    return row


def _account_for_media(tree: _Tree, request: Request) -> None:
    stems = {clip.with_suffix("") for clip in tree.clips}
    media = [file for file in tree.others if file.suffix.lower() in _OTHER_MEDIA]
    media = [file for file in media if file.with_suffix("") not in stems]
    fix = "list all the recordings in a metadata.csv"
    request.account.leave_out(tree.names(media), "recording", "with an unusual suffix", fix)
    broken = [file for file in tree.others if not file.suffix and not file.exists()]
    request.account.leave_out(tree.names(broken), "link", "to nothing", "mend or remove each")


def _account_for_texts(tree: _Tree, request: Request, has_classes: bool) -> None:
    """Beside classes, only what is named as a manifest or as a clip could be missed."""
    stems = {clip.stem.lower() for clip in tree.clips}
    texts = [file for file in tree.others if suffix_of(file) in _TEXTS and file.exists()]
    suspects = [
        file
        for file in texts
        if _MANIFEST.match(file.name)
        or file.name.lower().split(".")[0] in stems
        or (file.suffix and not has_classes and not _ABOUT_THE_CORPUS.match(file.name))
    ]
    fix = "give the path of the manifest, or put each transcript in a .txt beside its clip"
    request.account.leave_out(tree.names(suspects), "file", "that may hold transcripts", fix)


def _by_cue(clips: list[Path], captions: dict[str, list[Path]], request: Request) -> Manifest:
    """A recording without subtitles becomes a row with a None, so that the rules name it."""
    rows, places = [], []
    for clip in clips:
        if files := sorted(captions.get(str(clip.with_suffix("")), ())):
            segments, cues = subtitles.segments_of(clip, files, request)
        else:
            segments, cues = [{"audio": str(clip), "text": None}], [clip.name]
        rows += segments
        places += cues
    return Manifest(rows, places=places)
