"""The audio of flagged rows, as a page can hold it."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from collators.audit.report import Report
from collators.diagnostics.errors import CollationError
from collators.engine.collator import Collator
from collators.engine.examining import examine
from collators.processors.clips import Clips

MOST_BYTES = 5_000_000
LONGEST_SECONDS = 30


class Player(NamedTuple):
    """The start of a clip as a data URL, and its row's transcript."""

    url: str
    is_cut: bool
    transcript: str


def players_for(report: Report, rows: Any, collator: Collator) -> dict[int, Player]:
    """By row. Each finding gets a clip before any gets a second."""
    if not collator.sampling_rate:
        return {}
    players: dict[int, Player] = {}
    size = 0
    for number in _flagged(report):
        if number not in players and (player := _player(rows, number, collator)):
            size += len(player.url)
            if size > MOST_BYTES:
                break
            players[number] = player
    return players


def _flagged(report: Report) -> Iterator[int]:
    worded = [each.rows[: len(each.details)] for each in report.diagnostics]
    deadly = {row for each in report.diagnostics if each.code == "worker-died" for row in each.rows}
    for turn in zip_longest(*worded):
        yield from (row for row in turn if row is not None and row not in deadly)


def _player(rows: Any, number: int, collator: Collator) -> Player | None:
    import soundfile

    try:
        draft = examine(collator, [rows[number]])
    except CollationError:
        return None
    audio = getattr(draft.parts, "audio", None)
    if not isinstance(audio, Clips) or audio.samples is None or not len(clip := audio.rows[0]):
        return None
    rate = audio.frontend.rate
    start = np.nan_to_num(clip[: LONGEST_SECONDS * rate], posinf=0, neginf=0)
    file = io.BytesIO()
    soundfile.write(file, start / max(1, np.abs(start).max()), rate, "PCM_16", format="FLAC")
    url = "data:audio/flac;base64," + base64.b64encode(file.getvalue()).decode()
    labels = getattr(draft.parts, "labels", None)
    transcript = draft.rows[0].get(labels.name) if labels else None
    return Player(url, len(start) < len(clip), transcript if isinstance(transcript, str) else "")
