"""`join_segments`: neighbouring segments of a recording, as windows with their true timestamps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from collators.audio.loading import Loader
from collators.audio.rows import RATE_COLUMNS
from collators.conventions import CHANNEL_COLUMNS
from collators.data import clip_rows
from collators.data.arrow_rows import fastest_view
from collators.data.clip_rows import Kind
from collators.diagnostics.findings import Findings
from collators.sampling.budget import check_budget, refuse_or_skip
from collators.sampling.windows import TextRoom
from collators.text import timestamps as timed


class _Segment(NamedTuple):
    audio: Any
    #: What it shares with the segments that it may be joined to.
    recording: tuple[Any, ...]
    kind: Kind
    start: float
    end: float
    text: str


def join_segments(
    rows: Iterable[Any],
    seconds: float = 30,
    *,
    timestamps: bool = True,
    previous_text: bool = False,
    max_gap: float = 2,
    tokenizer: Any = None,
    max_tokens: int = 448,
    audio_column: str | None = None,
    text_column: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
) -> list[dict[str, Any]]:
    """Join segments that follow each other in a recording into longer windows, for Whisper.

    A window keeps the sound between its segments. It is a row with `audio`, `offset`, `duration`
    and `text`, and with the language and task of its segments.

    Args:
        rows: Segments, as from subtitles or from `segment`.
        seconds: The longest window.
        timestamps: Write each segment's times around its text.
        previous_text: Give each window the text of the one before it, as Whisper's prompt.
        max_gap: A longer gap ends a window, since it may hold speech whose row was left out.
        tokenizer, max_tokens, audio_column, text_column, on_error: As for
            `collators.sampling.PackedClips`.
    """
    check_budget("seconds", seconds)
    if max_gap != 0:
        check_budget("max_gap", max_gap)
    clip_rows.check_many(rows)
    room = TextRoom(tokenizer, max_tokens, timestamps)
    by_recording: dict[Any, list[_Segment]] = {}
    for each in _segments_in(rows, seconds, audio_column, text_column, on_error):
        by_recording.setdefault(each.recording, []).append(each)
    windows = []
    for segments in by_recording.values():
        segments.sort(key=lambda each: each.start)
        before: list[_Segment] = []
        for members in _grouped(_merged(segments, seconds), room, seconds, max_gap):
            windows.append(_window(members, timestamps))
            if previous_text:
                follows = before and _follows(before[-1], members[0], max_gap)
                windows[-1]["previous_text"] = _words(before) if follows else ""
            before = members
    return windows


def _segments_in(
    rows: Iterable[Any], longest: float, heard_in: str | None, said_in: str | None, on_error: str
) -> list[_Segment]:
    findings, segments, loader = Findings(), [], Loader()
    for number, given in enumerate(fastest_view(rows)):
        with findings.blaming(None, number):
            row = clip_rows.as_row(given)
            audio = row[clip_rows.audio_column_in(row, heard_in)]
            source = clip_rows.source_of(row, heard_in, loader)
            start, length = source.segment.offset, clip_rows.seconds_of(row, heard_in, loader)
            clip_rows.check_fits(length, longest, "cut it with segment")
            recording = (source.path or source.encoded or id(audio), source.channels)
            text, kind = clip_rows.text_in(row, said_in), clip_rows.kind_of(row, _heard_as(row))
            segments.append(_Segment(audio, recording, kind, start, start + length, text))
    refuse_or_skip(findings, on_error, "the segments", rows)
    return segments


def _heard_as(row: clip_rows.Row) -> list[str]:
    """The columns without which its audio would be read in another way."""
    return [name for name in (*RATE_COLUMNS, *CHANNEL_COLUMNS) if name in row]


def _merged(segments: list[_Segment], longest: float) -> list[_Segment]:
    """Two that mostly overlap become one, so that no window has sound without its text."""
    merged = segments[:1]
    for later in segments[1:]:
        earlier = merged[-1]
        end, middle = max(earlier.end, later.end), (later.start + later.end) / 2
        if middle > earlier.end or earlier.kind != later.kind or end - earlier.start > longest:
            merged.append(later)
        else:
            texts = dict.fromkeys((earlier.text, later.text))
            merged[-1] = earlier._replace(end=end, text=timed.plain(texts))
    return merged


def _grouped(
    segments: list[_Segment], room: TextRoom, seconds: float, max_gap: float
) -> Iterator[list[_Segment]]:
    members: list[_Segment] = []
    filled = 0.0
    for each, share in zip(segments, room.shares([each.text for each in segments]), strict=True):
        fits = members and each.end - members[0].start <= seconds and filled + share <= 1
        if members and not (fits and _follows(members[-1], each, max_gap)):
            yield members
            members, filled = [], 0
        members.append(each)
        filled += share
    yield members


def _follows(earlier: _Segment, later: _Segment, max_gap: float) -> bool:
    is_next = round(later.start - earlier.end, 6) <= max_gap and later.end > earlier.end
    return is_next and earlier.kind == later.kind


def _window(members: list[_Segment], timestamps: bool) -> dict[str, Any]:
    first, cues = members[0], []
    reached = first.start
    for each in members:
        start = max(each.start, reached)
        cues += timed.cues_at(each.text, start - first.start, each.end - start)
        reached = each.end
    times = {"offset": first.start, "duration": round(reached - first.start, 6)}
    text = timed.as_text(cues) if timestamps else _words(members)
    return {"audio": first.audio, **times, "text": text, **dict(first.kind)}


def _words(members: list[_Segment]) -> str:
    return timed.plain(each.text for each in members)
