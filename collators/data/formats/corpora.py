"""Speech corpora that are folders: clips by class, LibriSpeech, and Kaldi's data directories."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import Any

from collators.audio.rows import SUFFIXES
from collators.data.formats import subtitles
from collators.data.formats.text import Request, bad_file
from collators.data.manifest import Manifest
from collators.diagnostics.wording import brief


def natural_order(path: Path) -> list[Any]:
    """
    >>> [path.name for path in sorted(map(Path, ["a10", "a9"]), key=natural_order)]
    ['a9', 'a10']
    """
    parts = re.split("([0-9]+)", path.as_posix())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def read_audio_folder(request: Request) -> Manifest:
    """A clip's class is its subfolder, and its transcript a text file of the same name.

    With neither, a recording that has subtitles gives a row for each cue.
    """
    folder = request.path
    clips, captions = _recordings_in(folder)
    parts = [clip.relative_to(folder).parts for clip in clips]
    has_text = any(clip.with_suffix(".txt").is_file() for clip in clips)
    has_classes = len({each[0] for each in parts if len(each) > 1}) > 1 and not has_text
    has_subtitles = any(str(clip.with_suffix("")) in captions for clip in clips)
    if has_subtitles and not (has_text or has_classes):
        return _by_cue(clips, captions, request)
    rows: list[dict[str, Any]] = [{"audio": str(clip)} for clip in clips]
    for row, clip, each in zip(rows, clips, parts, strict=True):
        if has_classes:
            row["label"] = each[0] if len(each) > 1 else None
        if has_text:
            beside = clip.with_suffix(".txt")
            row["text"] = request.text(beside).strip() if beside.is_file() else None
    return Manifest(rows)


def read_subtitled(request: Request) -> Manifest:
    """One recording's cues, or those of all in a folder, whatever its subfolders are."""
    if request.path.is_dir():
        return _by_cue(*_recordings_in(request.path), request)
    return subtitles.read_subtitles(request)


def _recordings_in(folder: Path) -> tuple[list[Path], dict[str, list[Path]]]:
    """The audio files in order, and the subtitles by the path of their audio without its suffix."""
    clips: list[Path] = []
    captions: dict[str, list[Path]] = {}
    for parent, folders, names in os.walk(folder):
        # Macs leave "._" twins and __MACOSX folders beside the real files.
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        clips += [Path(parent, n) for n in names if n.lower().endswith(SUFFIXES) and n[0] != "."]
        for file in (
            Path(parent, name) for name in names if name.lower().endswith(subtitles.KINDS)
        ):
            for stem in subtitles.stems_for(file):
                captions.setdefault(os.path.join(parent, stem), []).append(file)
    if not clips:
        raise bad_file(
            folder, None, "it holds neither a manifest nor audio", "give the data's path"
        )
    clips.sort(key=natural_order)
    return clips, captions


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


def read_librispeech(request: Request) -> Manifest:
    rows, places = [], []
    for file in sorted(request.path.rglob("[!.]*.trans.txt"), key=natural_order):
        for name, (line, text) in _keyed(request, file).items():
            options = [file.parent / f"{name}{suffix}" for suffix in (".flac", ".wav")]
            audio = next(filter(os.path.isfile, options), options[0])
            rows.append({"id": name, "audio": str(audio), "text": text})
            places.append(f"{file.name}, line {line}")
    return Manifest(rows, places=places)


def read_kaldi(request: Request) -> Manifest:
    """A pipe in wav.scp stays as it is written, and any collator refuses its rows."""
    folder = request.path if request.path.is_dir() else request.path.parent
    recordings = _keyed(request, folder / "wav.scp")
    tables = {
        name: _keyed(request, folder / name)
        for name in ("segments", "text", "utt2spk", "utt2dur")
        if (folder / name).is_file()
    }
    lead = "segments" if "segments" in tables else "wav.scp"
    utterances = tables.get("segments", recordings)
    rows, places = [], []
    # An utterance that one file lacks becomes a row with a None, so that the rules name it.
    for name in utterances | tables.get("text", {}):
        row: dict[str, Any] = {"id": name, "audio": recordings.get(name, (0, None))[1]}
        if name in tables.get("segments", ()):
            row |= _segment(folder / lead, *utterances[name], recordings)
        elif name in tables.get("utt2dur", ()):
            row["duration"] = _seconds(folder / "utt2dur", *tables["utt2dur"][name])
        for file, key in (("text", "text"), ("utt2spk", "speaker")):
            if file in tables:
                row[key] = tables[file].get(name, (0, None))[1]
        file, table = (lead, utterances) if name in utterances else ("text", tables["text"])
        rows.append(row)
        places.append(f"{file}, line {table[name][0]}")
    # Kaldi's own paths start from the recipe, two folders up.
    return Manifest(rows, places=places, folders=[folder, folder.parent, folder.parent.parent])


def _keyed(request: Request, path: Path) -> dict[str, tuple[int, str]]:
    """Lines of an id and a value, by id, each with its number."""
    table: dict[str, tuple[int, str]] = {}
    for number, line in request.lines(path):
        key, *rest = line.split(maxsplit=1)
        if key in table:
            raise bad_file(path, number, f"{brief(key)} is also on line {table[key][0]}")
        table[key] = number, "".join(rest).strip()
    return table


def _segment(
    path: Path, line: int, value: str, recordings: dict[str, tuple[int, str]]
) -> dict[str, Any]:
    if len(fields := value.split()) != 3:
        raise bad_file(path, line, "expected an utterance, a recording, a start and an end")
    start, end = (_seconds(path, line, field) for field in fields[1:])
    return {
        "audio": recordings.get(fields[0], (0, None))[1],
        "offset": start,
        "duration": None if end == -1 else round(end - start, 6),  # -1 is the recording's end.
    }


def _seconds(path: Path, line: int, field: str) -> float:
    try:
        if math.isfinite(seconds := float(field)):
            return seconds
    except ValueError:
        pass
    raise bad_file(path, line, f"{brief(field)} is no number of seconds")
