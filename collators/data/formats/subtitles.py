"""A recording with its .srt or .vtt file, as one row for each cue."""

from __future__ import annotations

import glob
import html
import math
import re
from pathlib import Path
from typing import Any

from collators.audio.loading import Loader
from collators.audio.rows import SUFFIXES
from collators.audio.sources import Source
from collators.data.formats.text import Request, bad_file
from collators.data.manifest import Manifest
from collators.diagnostics.errors import CollationError
from collators.diagnostics.wording import brief, listing

Rows = list[dict[str, Any]]

KINDS = (".srt", ".vtt")
_TIMING = re.compile(r"\s*\S*\d\S*\s*-->")
_LANGUAGE = re.compile(r"\.[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")
_TIMED_WORD = re.compile(r"<\d[\d:.]+>")
_OVERRUN = 1.0  # Seconds that a cue may stay on the screen after its recording has ended.


def read_subtitles(request: Request) -> Manifest:
    """The path is that of the subtitles or of the recording."""
    path = request.path
    if path.suffix.lower() in KINDS:
        recording, files = _recording_for(path), [path]
    elif not (files := _subtitles_for(recording := path, list(path.parent.iterdir()))):
        fix = "put its .srt or .vtt beside it, or read the folder that holds it"
        raise bad_file(path, None, "it is a recording without subtitles", fix)
    rows, places = segments_of(recording, files, request)
    return Manifest(rows, places=places)


def _subtitles_for(recording: Path, files: list[Path]) -> list[Path]:
    """Those of the files that have its name, as talk.srt and talk.en.vtt have for talk.mp3."""
    return sorted(
        file for file in files if file.suffix.lower() in KINDS and recording.stem in stems_for(file)
    )


def segments_of(recording: Path, files: list[Path], request: Request) -> tuple[Rows, list[str]]:
    """The rows, and where each is from. Several files must say the same."""
    cues, *others = (_cues_in(file, request) for file in files)
    if any(list(other.values()) != list(cues.values()) for other in others):
        detail = f"it has several subtitles that differ: {listing(file.name for file in files)}"
        raise bad_file(recording, None, detail, "read the one that you mean, or remove the others")
    length, rows = _seconds_of(recording), []
    for start, end, text in cues.values():
        if start < length < end <= length + _OVERRUN:
            end = length
        duration = round(end - start, 6)
        rows.append({"audio": str(recording), "offset": start, "duration": duration, "text": text})
    return rows, [f"{files[0].name}, cue {number}" for number in cues]


def stems_for(subtitles: Path) -> list[str]:
    """The names that its recording could have, without their suffix."""
    name = Path(subtitles.stem)
    is_tagged = _LANGUAGE.fullmatch(name.suffix) or name.suffix.lower() in SUFFIXES
    return [name.name, name.stem] if is_tagged else [name.name]


def _recording_for(subtitles: Path) -> Path:
    for stem in stems_for(subtitles):
        named = subtitles.parent.glob(f"{glob.escape(stem)}.*")
        found = sorted(
            each for each in named if each.stem == stem and each.suffix.lower() in SUFFIXES
        )
        if len(found) > 1:
            detail = f"it could be for any of {listing(each.name for each in found)}"
            raise bad_file(subtitles, None, detail, "read the recording that you mean")
        if found:
            return found[0]
    fix = f"put the audio beside it, as {subtitles.stem}.wav or in any other format"
    raise bad_file(subtitles, None, "no recording has its name", fix)


def _cues_in(path: Path, request: Request) -> dict[int, tuple[float, float, str]]:
    """The start, end and words of each cue that has words, by its number."""
    content, kind = request.text(path), path.suffix.lower()[1:]
    events = _parsed(content, kind)
    timings = [(n, line) for n, line in enumerate(content.split("\n"), 1) if _TIMING.match(line)]
    if len(events) < len(timings):  # The library takes a broken line for more of the last text.
        for number, line in timings:
            if not _parsed(line, kind):
                raise bad_file(
                    path, number, f"{brief(line)} is no pair of times", "correct the line"
                )
    if not events:
        raise bad_file(path, None, "it has no cues", "check that it holds subtitles")
    # Captions that scroll, as YouTube's do, show each line again above the next.
    scrolls, last_line = bool(_TIMED_WORD.search(content)), None
    cues = {}
    for number, event in enumerate(events, 1):
        # In WebVTT, what follows an empty line is a note, or the next cue's name.
        text = event.plaintext.split("\n\n")[0] if kind == "vtt" else event.plaintext
        lines = html.unescape(_TIMED_WORD.sub("", text)).split("\n")
        lines = [" ".join(line.split()) for line in lines if line.strip()]
        new = lines[1:] if scrolls and lines[:1] == [last_line] else lines
        last_line = lines[-1] if lines else None
        if new:
            cues[number] = (event.start / 1000, event.end / 1000, " ".join(new))
    return cues


def _parsed(content: str, kind: str) -> list[Any]:
    import pysubs2

    return list(pysubs2.SSAFile.from_string(content, kind))


def _seconds_of(recording: Path) -> float:
    try:
        return Loader(max_seconds=math.inf).seconds(Source(path=str(recording)))
    except CollationError:  # A collator says what is wrong with it, for each row.
        return math.inf
