"""Where a row of a dataset keeps its audio."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from collators.audio.loading import with_segment
from collators.audio.sources import Source, identify

SUFFIXES = (
    *(".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm"),
    *(".aif", ".aiff", ".au", ".caf", ".sph", ".w64", ".wma", ".amr", ".mka"),
)


def source_in(row: Mapping[str, Any], value: Any) -> Source:
    """A row's audio, with the rate and segment that its other columns state."""
    source = identify(value)
    if source.rate is None and source.samples is not None and "sampling_rate" in row:
        source = replace(source, rate=row["sampling_rate"])
    # A duration alone describes the file, often roughly, and must not cut it.
    if row.get("offset") is not None:
        source = with_segment(source, row["offset"], row.get("duration"))
    return source
