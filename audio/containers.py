"""What a file's own structure says, where decoders would be silently wrong.

Both decoders return the first part of a cut-off file without complaint, and libsndfile stops early
in several kinds of whole file. So the framing is walked here, and no audio is decoded.
"""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass

from collators.audio.sources import Bytes
from collators.diagnostics.errors import CollationError, refusal


@dataclass(frozen=True)
class Container:
    """What is known about a file before it is decoded.

    Attributes:
        frames, rate: Its length and rate, if the framing tells them.
        slack: How many frames a decoder may rightly drop, as encoder delay and padding.
        pcm16: The offset and channel count of plain 16-bit samples, which need no decoder.
        unsized: The offset of a WAV data size that was never filled in.
        needs_av: Why libsndfile cannot be trusted with it, if so.
    """

    kind: str = "other"
    frames: int | None = None
    rate: int | None = None
    slack: int = 0
    pcm16: tuple[int, int] | None = None
    unsized: int | None = None
    needs_av: str | None = None


def inspect(data: Bytes, name: str) -> Container:
    """Refuse a file that is no audio or is cut short, and describe any other."""
    if not len(data):
        raise refusal("file-unreadable", f"{name} is empty (0 bytes)", fix="fetch the file again")
    head = data[:512]
    try:
        if head[:4] in (b"RIFF", b"RIFX", b"RF64") and b"WAVE".startswith(head[8:12]):
            return _wav(data, name)
        if head[:4] == b"OggS":
            return _ogg(data, name)
        if head[4:8] == b"ftyp":
            return _mp4(data, name)
    except struct.error:
        raise cut_short(name, "it ends inside a header") from None
    if head.startswith(b"version https://git-lfs"):
        raise refusal("audio-undecodable", f"{name} is a Git LFS pointer", fix="run git lfs pull")
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)", head, re.IGNORECASE):
        fix = "download the file itself; this page may be a login or an error"
        raise refusal("audio-undecodable", f"{name} is a web page", fix=fix)
    return _mp3(data, name) or Container()


def cut_short(name: str, seen: str) -> CollationError:
    return refusal("audio-cut-short", f"{name} is cut short: {seen}")


# What programs that write to a pipe put where the size belongs.
_UNKNOWN_SIZES = (0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_CHUNK_NAME = re.compile(rb"[ -~]{4}")


def _wav(data: Bytes, name: str) -> Container:
    order = ">" if data[:4] == b"RIFX" else "<"
    position, long_size = 12, None
    codec = channels = rate = block = bits = 0
    while True:
        tag, size = struct.unpack_from(f"{order}4sI", data, position)
        position += 8
        if tag == b"data":
            break
        if not _CHUNK_NAME.match(tag):
            return Container()  # Irregular framing, which the decoders may still get through.
        if tag == b"fmt ":
            codec, channels, rate, _, block, bits = struct.unpack_from(
                f"{order}HHIIHH", data, position
            )
        elif tag == b"ds64":
            (long_size,) = struct.unpack_from("<Q", data, position + 8)
        position += size + size % 2

    present = len(data) - position
    size = size if long_size is None else long_size
    unsized = None
    if (size in _UNKNOWN_SIZES and size > present) or (
        size == 0 and _is_sound(data, position, order)
    ):
        size, unsized = present, position - 4
    elif size > present:
        raise cut_short(name, f"its header promises {size:,} bytes of audio; {present:,} are there")
    elif present - size > 1024 and _is_sound(data, position + size + size % 2, order):
        detail = f"{name} has {present - size:,} bytes after the {size:,} that its header declares"
        fix = "it was joined to another file or not closed; convert it with ffmpeg -ignore_length 1"
        raise refusal("audio-undecodable", detail, fix=fix)
    if (order, codec, bits, block) == ("<", 1, 16, 2 * channels) and channels:
        return Container("wav", size // block, rate, pcm16=(position, channels))
    return Container("wav", unsized=unsized)


def _is_sound(data: Bytes, position: int, order: str) -> bool:
    """Whether what follows a data chunk is more audio, and not metadata."""
    # Some writers leave out the pad byte after a chunk of odd size.
    for start in (position, position - 1):
        rest = data[start : start + 8]
        if len(rest) < 8 or rest[:3] in (b"ID3", b"TAG"):
            return False
        fits = struct.unpack(f"{order}I", rest[4:])[0] <= len(data) - start
        if _CHUNK_NAME.match(rest) and rest[:4] != b"RIFF" and fits:
            return False
    return True


def _ogg(data: Bytes, name: str) -> Container:
    position, streams, unfinished = 0, 0, set()
    while data[position : position + 4] == b"OggS":
        flags, serial, segments = struct.unpack_from("<5xB8xI8xB", data, position)
        position += 27 + segments + sum(data[position + 27 : position + 27 + segments])
        if position > len(data):
            raise cut_short(name, "it ends inside an Ogg page")
        if flags & 2:
            streams += 1
            unfinished.add(serial)
        if flags & 4:
            unfinished.discard(serial)
    if unfinished:
        raise cut_short(name, "its Ogg stream has no last page")
    return Container("ogg", needs_av="a chained Ogg file" if streams > 1 else None)


def _mp4(data: Bytes, name: str) -> Container:
    position, boxes = 0, set()
    while position + 8 <= len(data):
        size, tag = struct.unpack_from(">I4s", data, position)
        if size == 1:
            (size,) = struct.unpack_from(">Q", data, position + 8)
        if not _CHUNK_NAME.match(tag):
            break
        boxes.add(tag)
        position += size if size >= 8 else len(data) - position
    if position > len(data) or b"moov" not in boxes:
        raise cut_short(name, "it ends before its MP4 boxes do")
    return Container("mp4", needs_av="an MP4 or M4A file")


# Layer III bit rates in kbit/s, for MPEG-1 and for MPEG-2 and 2.5.
_BIT_RATES = (
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
)
_FRAME_OR_TAG = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|ID3[\x02-\x04]\x00")


def _mp3_frame(data: Bytes, position: int) -> tuple[int, int, int] | None:
    """The byte size, sampling rate and bit rate of the Layer III frame at `position`."""
    header = int.from_bytes(data[position : position + 4].ljust(4, b"\0"), "big")
    version, rate_index = header >> 19 & 3, header >> 10 & 3
    bit_rate = _BIT_RATES[version != 3][header >> 12 & 15]
    if header & 0xFFE60000 != 0xFFE20000 or version == 1 or rate_index == 3 or not bit_rate:
        return None
    rate = (44100, 48000, 32000)[rate_index] >> (2, 0, 1, 0)[version]
    size = (144_000 if version == 3 else 72_000) * bit_rate // rate + (header >> 9 & 1)
    return size, rate, bit_rate


def _after_id3(data: Bytes, position: int) -> int:
    while data[position : position + 3] == b"ID3" and position + 10 <= len(data):
        digits = data[position + 6 : position + 10]
        position += 10 + sum(
            (digit & 127) << shift for digit, shift in zip(digits, (21, 14, 7, 0), strict=True)
        )
    return position


def _next_frame(data: Bytes, position: int) -> int | None:
    """Skip tags and junk. Sync bits also occur by chance, so three frames must follow on."""
    while match := _FRAME_OR_TAG.search(data, position):
        start = end = _after_id3(data, match.start())
        for _ in range(3):
            if not (frame := _mp3_frame(data, end)):
                break
            end += frame[0]
            if end == len(data):
                return start
        else:
            return start
        position = max(start, match.start() + 1)
    return None


def _mp3(data: Bytes, name: str) -> Container | None:
    start = _after_id3(data, 0)
    if start > len(data):
        raise cut_short(name, "it ends inside its ID3 tag")
    if data[start : start + 1] == b"\0":
        start = _next_frame(data, start) or start
    if not (first := _mp3_frame(data, start)):
        return None
    frames, promised, parts, rates, bit_rates = 0, 0, 0, set(), set()
    position: int | None = start
    while position is not None:
        if not (frame := _mp3_frame(data, position)):
            position = _next_frame(data, position)
            continue
        size, rate, bit_rate = frame
        if position + size > len(data):
            raise cut_short(name, "it ends inside an MP3 frame")
        if xing := _XING.search(data, position + 13, position + 48):
            promised += int.from_bytes(xing[1], "big")
            parts += 1
        else:
            frames += 1
            rates.add(rate)
            bit_rates.add(bit_rate)
        position += size
    # Encoders disagree on whether the count includes the frame that holds it.
    if frames < promised - parts:
        raise cut_short(name, f"its header promises {promised:,} MP3 frames; {frames:,} are there")
    if len(rates) > 1:
        raise refusal("audio-undecodable", f"{name} joins MP3s of different sampling rates")
    reason = None
    if parts > 1 or (parts and frames > promised + 1):
        reason = "several MP3s joined together"
    elif not parts and len(bit_rates) > 1:
        reason = "a variable-bit-rate MP3 without a length header"
    samples = 1152 if first[1] >= 32000 else 576
    return Container("mp3", frames * samples, first[1], 3456 * max(parts, 1), needs_av=reason)


_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f](....)", re.DOTALL)
