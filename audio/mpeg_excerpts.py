"""A part of an MP3 as a short file of its own, so that a segment is decoded without a seek."""

from __future__ import annotations

from bisect import bisect_right
from itertools import islice

from collators.audio.files import Data
from collators.audio.framing import Index
from collators.audio.framing_mpeg import FRAMES_A_PLACE
from collators.audio.mpeg_frames import (
    HAS_BYTE_COUNT,
    HAS_FRAME_COUNT,
    LONGEST_DELAY,
    RESERVOIR,
    XING,
    frame_of,
    walk,
)


def excerpt(data: Data, index: Index, start: int, stop: int) -> tuple[bytes, int]:
    """A short MP3 that holds these samples, and how many of the file's come before its own.

    It begins with the file's own header, so the decoder drops the same encoder delay from both.
    """
    begin = max(start - index.run_up, 0)
    place = bisect_right(index.times, begin) - 1
    kind = frame_of(data[index.offsets[0] : index.offsets[0] + 6])
    if kind is None:
        return b"", 0
    first, last = begin // kind.samples, (stop + LONGEST_DELAY) // kind.samples
    passed = place * FRAMES_A_PLACE
    onwards = walk(data, index.offsets[place], index.offsets[-1], kind.codec)
    frames = [
        data[position : position + frame.size]
        for position, frame, _ in islice(onwards, first - passed, last - passed + 1)
    ]
    if kind.codec == "MP3":
        _mute_those_without_data(frames)
    # Without a header, the decoder guesses the length from the size, and stops there.
    silence = frames[-1][:4].ljust(len(frames[-1]), b"\0")
    body = b"".join(frames) + silence * (len(frames) // 16 + 2)
    return _with_byte_count(data[index.header], len(body)) + body, first * kind.samples


def _mute_those_without_data(frames: list[bytes]) -> None:
    """Silence the first frames, whose data lies in earlier ones. libmpg123 would print errors."""
    held = 0
    for number, frame in enumerate(frames):
        if held >= RESERVOIR:
            break
        is_mpeg1, is_mono, has_checksum = frame[1] & 8, frame[3] >> 6 == 3, not frame[1] & 1
        start = 6 if has_checksum else 4
        stereo_size, mono_size = (32, 17) if is_mpeg1 else (17, 9)
        size = mono_size if is_mono else stereo_size
        # The side information begins with how far back the data starts, in 9 bits or in 8.
        other_bits = 8 * size - (9 if is_mpeg1 else 8)
        if int.from_bytes(frame[start : start + size], "big") >> other_bits > held:
            muted = (held << other_bits).to_bytes(size, "big")
            frames[number] = frame[:start] + muted + frame[start + size :]
        held += max(len(frame) - start - size, 0)


def _with_byte_count(header: bytes, body_size: int) -> bytes:
    """libmpg123 prints a warning if the header's count of bytes is not the file's."""
    xing = XING.search(header, 13, 48)
    if not xing or not xing[1][0] & HAS_BYTE_COUNT:
        return header
    at = xing.end() if xing[1][0] & HAS_FRAME_COUNT else xing.start(2)
    count = (len(header) + body_size) % 2**32
    return header[:at] + count.to_bytes(4, "big") + header[at + 4 :]
