"""The headers of MP3, MP2, AAC (ADTS) and AC-3 frames, and the way from one frame to the next."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from collators.audio.files import Data, find

_FRAME_OR_ID3 = re.compile(rb"\xff[\xe2\xe3\xf0-\xf5\xf8-\xfd]|\x0b\x77|ID3[\x02-\x04]\x00")
# A first frame that holds flags, a count of frames and a count of bytes in place of sound.
XING = re.compile(rb"(?:Xing|Info)\0\0\0([\0-\x0f])(....)", re.DOTALL)
HAS_FRAME_COUNT, HAS_BYTE_COUNT = 1, 2
HEAD = 54  # Bytes of a frame in which its header and any such counts lie.
RESERVOIR = 511  # An MP3 frame's data may begin this many bytes before it.
LONGEST_DELAY = 8192  # That a header can state, as it does in a file cut without encoding again.


# In kbit/s. MPEG-2 and 2.5 have one table for both layers.
_MP3_BIT_RATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MP2_BIT_RATES = (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0)
_LOW_BIT_RATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_AC3_BIT_RATES = (*_MP3_BIT_RATES[1:-1], 384, 448, 512, 576, 640)
_AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)


class Frame(NamedTuple):
    codec: str
    size: int
    rate: int
    bit_rate: int
    samples: int


def frame_of(head: bytes) -> Frame | None:
    """The frame that begins with these six bytes or more, or None if they are no header."""
    return mpeg_frame(head[:3]) or _aac_frame(head) or _ac3_frame(head)


def _aac_frame(head: bytes) -> Frame | None:
    if len(head) < 6 or head[0] != 0xFF or head[1] & 0xF6 != 0xF0:
        return None
    size, rate_index = int.from_bytes(head[3:6], "big") >> 5 & 0x1FFF, head[2] >> 2 & 15
    if size < 7 or rate_index >= len(_AAC_RATES):
        return None
    return Frame("AAC", size, _AAC_RATES[rate_index], 0, 1024)


def _ac3_frame(head: bytes) -> Frame | None:
    if len(head) < 6 or head[:2] != b"\x0b\x77":
        return None
    rate = (48000, 44100, 32000, 0)[head[4] >> 6]
    code = head[4] & 63
    is_enhanced = head[5] >> 3 > 10
    if is_enhanced:
        words = (int.from_bytes(head[2:4], "big") & 0x7FF) + 1
    elif rate and code // 2 < len(_AC3_BIT_RATES):
        words = _AC3_BIT_RATES[code // 2] * 96000 // rate + (code % 2 if rate == 44100 else 0)
    else:
        return None
    return Frame("AC-3", 2 * words, rate, 0, 1536)


@lru_cache(256)
def mpeg_frame(head: bytes) -> Frame | None:
    if len(head) < 3 or head[0] != 0xFF or head[1] < 0xE0:
        return None
    version, rate_index = head[1] >> 3 & 3, head[2] >> 2 & 3
    codec = (None, "MP3", "MP2", None)[head[1] >> 1 & 3]
    if codec is None or version == 1 or rate_index == 3:
        return None
    bit_rates = _MP3_BIT_RATES if codec == "MP3" else _MP2_BIT_RATES
    samples = 1152
    if version != 3:
        bit_rates = _LOW_BIT_RATES
        samples = 576 if codec == "MP3" else 1152
    bit_rate = bit_rates[head[2] >> 4]
    rate = (44100, 48000, 32000)[rate_index] >> (2, 0, 1, 0)[version]
    size = samples * 125 * bit_rate // rate + (head[2] >> 1 & 1)
    return Frame(codec, size, rate, bit_rate, samples) if bit_rate else None


@cache
def mp3_sizes() -> dict[bytes, int]:
    """By the three bytes that a frame starts with."""
    heads = (bytes((0xFF, second, third)) for second in range(0xE0, 256) for third in range(256))
    frames = ((head, mpeg_frame(head)) for head in heads if head[1] >> 1 & 3 == 1)
    return {head: frame.size for head, frame in frames if frame}


def after_id3(data: Data, position: int) -> int:
    while len(head := data[position : position + 10]) == 10 and head.startswith(b"ID3"):
        size = 0
        for digit in head[6:]:
            size = size << 7 | digit & 127
        position += 10 + size
        if data[position : position + 3] == b"3DI":  # The tag's footer.
            position += 10
    return position


def next_frame(data: Data, position: int, stop: int, end: int) -> int | None:
    """The first frame past tags and junk, if it or its tag begins before `stop`."""
    while (found := find(data, _FRAME_OR_ID3, position, stop)) is not None:
        start = after_id3(data, found)
        if frames_follow(data, start, end):
            return start
        position = max(start, found + 1)
    return None


def frames_follow(data: Data, position: int, end: int) -> bool:
    """Sync bits also occur by chance, so three frames of a kind must follow on."""
    kinds = set()
    for _ in range(3):
        if not (frame := frame_of(data[position : position + 6])):
            return False
        kinds.add((frame.codec, frame.rate))
        position += frame.size
        if position == end:
            break
    return len(kinds) == 1


def walk(data: Data, position: int, end: int, codec: str) -> Iterator[tuple[int, Frame, bytes]]:
    """Each frame's position, header and first bytes."""
    while position < end:
        head = data[position : position + HEAD]
        frame = frame_of(head)
        if frame and frame.codec == codec:
            yield position, frame, head
            position += frame.size
        else:
            after = position + 1 if frame else position  # A frame of another codec is junk.
            position = next_frame(data, after, end, end) or end
