"""What a row says about its audio: the rate, the segment and the channel."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from collators.audio.samples import MOST_CHANNELS
from collators.audio.segments import Extent, Times
from collators.audio.sources import Segment, Source, as_number, identify, with_segment
from collators.conventions import CHANNEL_COLUMNS, is_missing, time_columns

SUFFIXES = (
    *(".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm"),
    *(".aif", ".aiff", ".au", ".caf", ".sph", ".w64", ".wma", ".amr", ".mka"),
)
RATE_COLUMNS = ("sampling_rate", "sample_rate", "samplerate", "sr")
_FEWEST_SAMPLES = 1_000
_SIDES = {"a": 0, "b": 1, "left": 0, "right": 1, "l": 0, "r": 1}  # Kaldi and NIST say A and B.


def source_in(row: Mapping[Any, Any], value: Any, measure: Callable[[Source], Extent]) -> Source:
    """A row's audio as its other columns describe it. So may the keys of a dict of audio."""
    source = identify(value)
    for columns in (value, row) if isinstance(value, Mapping) else (row,):
        if source.rate is None and source.samples is not None:
            source = replace(source, rate=_first_of(columns, RATE_COLUMNS))
        if channels := _channels(_first_of(columns, CHANNEL_COLUMNS)):
            source = replace(source, channels=channels)
        source = _with_times(source, columns, measure)
    return source


def looks_like_audio(value: Any) -> bool:
    """Whether it is plainly a clip or a list of clips. A "path" or a "speech" may be neither."""
    if isinstance(value, (str, os.PathLike)):
        return os.fsdecode(value).lower().endswith(SUFFIXES)
    if isinstance(value, Mapping):
        is_held = value.get("array") is not None or bool(value.get("bytes"))
        return is_held or looks_like_audio(str(value.get("path")))
    if isinstance(value, (list, tuple)) and value and not isinstance(value[0], float):
        return any(not isinstance(each, int) and looks_like_audio(each) for each in value[:2])
    if isinstance(value, bytes) or hasattr(value, "get_all_samples"):
        return True
    size = len(value) if isinstance(value, list) else math.prod(getattr(value, "shape", ()))
    return size >= _FEWEST_SAMPLES


def unused_times(row: Mapping[Any, Any]) -> list[str]:
    """The columns that state a time, and select nothing."""
    if not _has_edges(row):
        return []
    times = Times(row)
    return times.at_odds_with(row["duration"]) if _has_offset_and_duration(row) else times.unused


def _with_times(
    source: Source, columns: Mapping[Any, Any], measure: Callable[[Source], Extent]
) -> Source:
    if _has_edges(columns) and not _has_offset_and_duration(columns):
        whole = replace(source, segment=Segment())
        stated_rate = as_number(_first_of(columns, RATE_COLUMNS))
        if segment := Times(columns).segment(partial(measure, whole), stated_rate):
            return replace(source, segment=segment)
    # A duration alone describes the file, often roughly, and must not cut it.
    elif not is_missing(columns.get("offset")):
        return with_segment(source, columns["offset"], _first_of(columns, ("duration",)))
    return source


def _has_offset_and_duration(row: Mapping[Any, Any]) -> bool:
    return not (is_missing(row.get("offset")) or is_missing(row.get("duration")) or "onset" in row)


def _has_edges(row: Mapping[Any, Any]) -> bool:
    """Whether it has times other than `offset` and `duration`, which are always seconds."""
    stated = [each for each in time_columns(tuple(row)) if not is_missing(row[each.name])]
    has_start = any(each.edge != "duration" for each in stated)
    return has_start and any(each.name not in ("offset", "duration") for each in stated)


def _first_of(row: Mapping[Any, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if not is_missing(row.get(name)):
            return row[name]
    return None


def _channels(value: Any) -> tuple[int, ...]:
    """Nothing for a value that is no channel of a recording, such as a broadcaster's name."""
    if value is None:
        return ()
    if isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1:
        return tuple(channel for each in value[:MOST_CHANNELS] for channel in _channels(each))
    if isinstance(value, str):
        name = value.strip().lower().removesuffix(".0")
        value = int(name) if name.isdecimal() and len(name) < 3 else _SIDES.get(name)
    number = as_number(value)
    return (int(number),) if number in range(MOST_CHANNELS) else ()
