"""Whisper's timestamps: read from a transcript, checked against its clip, and put in pairs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.text.normalising import on_one_line

WINDOW = 30.0  # Seconds that the model hears at once.
STEP = 0.02  # Seconds from one timestamp to the next.
ROUNDING = 0.1  # Seconds by which a timestamp may pass the end of its clip.
TIMESTAMP = re.compile(r"<\|\s*(\d{1,6}(?:[.,]\d{1,20})?)\s*\|>")
# What is left of a timestamp that has lost a bar, or gained a sign, a unit or a colon.
_MISSPELT = re.compile(r"<\|[-+ ]?\.?\d[^<>]{0,24}>|<[-+ ]?\d[\d:.,]{0,24}\|>|<\d{1,2}\.\d\d>")
_SPELL_IT = "write each as seconds from the clip's start, as in <|1.20|>"


class Cue(NamedTuple):
    """Words with their times. One that runs past the window's end has only its start."""

    start: float
    words: str = ""
    end: float | None = None


def written(seconds: float) -> str:
    """
    >>> written(1.2), written(0.509)
    ('<|1.20|>', '<|0.50|>')
    """
    return f"<|{round(seconds / STEP) * STEP:.2f}|>"


def between_timestamps(change: Callable[[str], str], text: str) -> str:
    """The text with its words changed, and its timestamps as they are."""
    parts = TIMESTAMP.split(text)
    parts[::2] = [change(words) if words.strip() else words for words in parts[::2]]
    parts[1::2] = [f"<|{seconds}|>" for seconds in parts[1::2]]
    return "".join(parts)


def without_timestamps(text: str) -> str:
    return TIMESTAMP.sub(" ", text)


def plain(texts: Iterable[str]) -> str:
    """The words of these texts, on one line."""
    return on_one_line(words for text in texts for words in TIMESTAMP.split(text)[::2])


def check_spelling(text: str) -> None:
    """The tokenizer would take a misspelt timestamp for words."""
    if "<" in text and (found := _MISSPELT.search(without_timestamps(text))):
        raise refusal("bad-timestamps", f"found {brief(found[0])}", fix=_SPELL_IT)


def cues_in(text: str, seconds: float) -> list[Cue]:
    """Words that lack a timestamp before or after them get the clip's start or end.

    >>> cues_in("a<|1.5|>b<|2.00|><|2.50|>", 3)
    [Cue(start=0.0, words='a', end=1.5), Cue(start=1.5, words='b', end=2.0), \
Cue(start=2.5, words='', end=None)]
    """
    parts = TIMESTAMP.split(text)
    words = [each.strip() for each in parts[::2]]
    times = times_in(text)
    edges = [0.0, *times, max([seconds, *times])]
    cues = [
        Cue(start, said, end) for (start, end), said in zip(pairwise(edges), words, strict=True)
    ]
    ends_with_a_start = len(words) > 2 and not words[-1] and not words[-2]
    spoken = [cue for cue in cues if cue.words]
    return [*spoken, Cue(times[-1])] if ends_with_a_start and spoken else spoken


def cues_at(text: str, start: float, seconds: float) -> list[Cue]:
    """The cues of a clip that lasts `seconds`, and lies at `start` in a window."""
    whole = [cue for cue in cues_in(text, seconds) if cue.end is not None]
    return moved(whole, lambda time: start + min(time, seconds))


def times_in(text: str) -> list[float]:
    return [float(each.replace(",", ".")) for each in TIMESTAMP.findall(text)]


def check_times(times: Sequence[float], seconds: float, slack: float) -> None:
    for earlier, later in pairwise(times):
        if later < earlier:
            raise refusal("bad-timestamps", f"{later:.2f} s follows {earlier:.2f} s")
    if times and times[-1] > seconds + slack:
        detail = f"it has one at {times[-1]:.2f} s, and its audio lasts {seconds:.2f} s"
        raise refusal("bad-timestamps", detail, fix=_SPELL_IT)


def moved(cues: Sequence[Cue], change: Callable[[float], float]) -> list[Cue]:
    return [
        Cue(change(start), words, None if end is None else change(end))
        for start, words, end in cues
    ]


def up_to(cues: Sequence[Cue], seconds: float) -> list[Cue]:
    """What the model should write for the first `seconds`: whole cues, and the next one's start."""
    whole = [cue for cue in cues if cue.end is not None and cue.end <= seconds + STEP]
    following = [Cue(cue.start) for cue in cues[len(whole) :] if cue.start < seconds]
    return whole + following[:1]


def as_text(cues: Sequence[Cue]) -> str:
    return "".join(
        written(start) + ("" if end is None else f" {words}{written(end)}")
        for start, words, end in cues
    )
