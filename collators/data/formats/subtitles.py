"""A recording with its .srt or .vtt file, as one row for each cue."""

from __future__ import annotations

import glob
import html
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from collators.audio.rows import SUFFIXES
from collators.data.formats.files import bad_file, stem_of, suffix_of
from collators.data.formats.recordings import seconds_of
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.diagnostics.wording import brief, listing
from collators.text.normalising import on_one_line

Rows = list[dict[str, Any]]

KINDS = (".srt", ".vtt")
_TIMING = re.compile(r"\s*\S*\d\S*\s*-->")
_LANGUAGE = re.compile(r"\.[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")
_TIMED_WORD = re.compile(r"<\d[\d:.]+>")
# A reading aid above a word, a tag, a word's time, and a style.
_MARKUP = re.compile(r"<rt>[^<]*|</?[A-Za-z][^<>]*>|<\d[\d:.]+>|\{\\[^{}]*\}")
_DIRECTION = re.compile("[\u200e\u200f\u202a-\u202e]")
_OVERRUN = 1.0  # Seconds that a cue may stay on the screen after its recording has ended.


def read_subtitles(request: Request) -> Manifest:
    """The path is that of the subtitles or of the recording, which may have a .txt instead."""
    path = request.path
    if suffix_of(path) in KINDS:
        recording, files = _recording_for(path), [path]
    else:
        recording, files = path, _subtitles_for(path)
    if not files:
        if (whole := path.with_suffix(".txt")).is_file():
            return Manifest([{"audio": str(path), "text": request.open(whole).text().strip()}])
        fix = "put its .srt, .vtt or .txt beside it, or read the folder that holds it"
        raise bad_file(path, None, "it is a recording without subtitles", fix)
    rows, places = segments_of(recording, files, request)
    return Manifest(rows, places=places)


def _subtitles_for(recording: Path) -> list[Path]:
    """Those beside it that have its name, as talk.srt and talk.en.vtt have for talk.mp3."""
    files = recording.parent.iterdir()
    return sorted(
        file for file in files if suffix_of(file) in KINDS and recording.stem in stems_for(file)
    )


def segments_of(recording: Path, files: list[Path], request: Request) -> tuple[Rows, list[str]]:
    """The rows, and where each is from. Several files must say the same."""
    cues, *others = (_cues_in(file, request) for file in files)
    if any(list(other.values()) != list(cues.values()) for other in others):
        detail = f"it has several subtitles that differ: {listing(file.name for file in files)}"
        raise bad_file(recording, None, detail, "read the one that you mean, or remove the others")
    length, rows = seconds_of(str(recording)), []
    for start, end, text in cues.values():
        if start < length < end <= length + _OVERRUN:
            end = length
        duration = round(end - start, 6)
        rows.append({"audio": str(recording), "offset": start, "duration": duration, "text": text})
    return rows, [f"{files[0].name}, cue {number}" for number in cues]


def stems_for(subtitles: Path) -> list[str]:
    """The names that its recording could have, without their suffix."""
    name = Path(stem_of(subtitles))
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
    fix = f"put the audio beside it, as {stem_of(subtitles)}.wav or in any other format"
    raise bad_file(subtitles, None, "no recording has its name", fix)


def _cues_in(path: Path, request: Request) -> dict[int, tuple[float, float, str]]:
    """The start, end and words of each cue that has words, by its number."""
    content, kind = request.open(path).text(), suffix_of(path)[1:]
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
    shown = [_lines_in(event.text) for event in events]
    if _TIMED_WORD.search(content) or _seems_to_scroll(shown):
        shown = [
            lines[1:] if lines[:1] == before[-1:] else lines
            for before, lines in pairwise([[], *shown])
        ]
    return {
        number: (event.start / 1000, event.end / 1000, on_one_line(lines))
        for number, (event, lines) in enumerate(zip(events, shown, strict=True), 1)
        if lines
    }


def _parsed(content: str, kind: str) -> list[Any]:
    import pysubs2

    # In WebVTT an empty line ends a cue, and a note or the next cue's name may follow.
    blocks = content.split("\n\n") if kind == "vtt" else [content]
    # The library takes a last line of digits for the next cue's number, so it is given one.
    return [
        event
        for block in blocks
        for event in pysubs2.SSAFile.from_string(f"{block}\n\n0", kind, keep_html_tags=True)
    ]


def _lines_in(text: str) -> list[str]:
    """The library's own plain text would lose the middle of "a < b, c > d"."""
    words = _DIRECTION.sub("", html.unescape(_MARKUP.sub("", text))).replace(r"\h", " ")
    return [" ".join(line.split()) for line in words.split(r"\N") if line.strip()]


def _seems_to_scroll(shown: list[list[str]]) -> bool:
    """Captions that scroll, as YouTube's do, show each line again above the next."""
    repeats = [lines[:1] == before[-1:] for before, lines in pairwise(shown) if len(lines) > 1]
    return sum(repeats) >= max(2, len(repeats) / 2)
