"""What the walk through a file's framing finds, in any container."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from collators.audio.files import Data, Patch
from collators.diagnostics.errors import CollationError, refusal

TAG = re.compile(rb"ID3[\x02-\x04]\x00|TAG|APETAGEX|LYRICSBEGIN")
# What a server leaves on an upload if it keeps the end of the form that the file came in.
_END_OF_FORM = re.compile(rb"\r?\n(--[ -~]+\r?\n?)?")


class Index(NamedTuple):
    """Places where decoding can start, so that a segment needs only the bytes around it.

    Attributes:
        header: The part of the file that a decoder must see first.
        offsets: Where each place is in the file. The last is the end of the audio.
        times: When each is, in the container's own count.
        run_up: How much to decode, in that count, before the samples are right.
    """

    header: slice
    offsets: Sequence[int]
    times: Sequence[int]
    run_up: int


@dataclass(frozen=True)
class Container:
    """What is known about a file before it is decoded.

    Attributes:
        frames, rate: Its length and rate, if the framing tells them.
        slack: How many frames a decoder may rightly drop, as encoder delay and padding.
        pcm16: The offset and channel count of plain 16-bit samples, which need no decoder.
        patch: A size that was never filled in.
        needs_av: Why libsndfile cannot be trusted with it, if so.
        is_whole: Whether the framing proves that its end is there.
        is_joined: Whether it is several recordings, so that no one clock runs through it.
    """

    kind: str = "other"
    frames: int | None = None
    rate: int | None = None
    slack: int = 0
    pcm16: tuple[int, int] | None = None
    patch: Patch | None = None
    index: Index | None = None
    needs_av: str | None = None
    is_whole: bool = False
    is_joined: bool = False


def cut_short(name: str, seen: str) -> CollationError:
    return refusal("audio-cut-short", f"{name} is cut short: {seen}")


def holed(name: str, seen: str) -> CollationError:
    return refusal("audio-cut-short", f"{name} has a part missing: {seen}")


def joined(name: str) -> CollationError:
    """Decoders would stop at the end of the first."""
    detail = f"{name} is several files joined end to end, and only the first would be heard"
    return refusal("audio-undecodable", detail, fix="join them with sox or ffmpeg, and not cat")


def check_present(name: str, promised: int, present: int) -> None:
    if promised > present:
        seen = f"its header promises {promised:,} bytes of audio; {present:,} are there"
        raise cut_short(name, seen)


def is_trailer(data: Data, position: int) -> bool:
    """Whether a tag or the end of an upload begins here, where the audio might have gone on."""
    rest = data[position : position + 128]
    return bool(TAG.match(rest) or _END_OF_FORM.fullmatch(rest))


def is_placeholder(size: int) -> bool:
    """Whether it is what a program that writes to a pipe puts where a size belongs.

    Each has its own, some bytes from a limit: sox's AIFF near the first, and GStreamer's the next.
    """
    return any(abs(size - limit) <= 2**16 for limit in (0x7F000000, 2**31, 2**32)) or size >= 2**62
