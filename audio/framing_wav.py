"""WAV, with its 64-bit forms RF64 and BW64."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from collators.audio.files import Data, Patch
from collators.audio.framing import Container, check_present, is_placeholder
from collators.audio.framing_mpeg import frames_between
from collators.diagnostics.errors import refusal

CHUNK_NAME = re.compile(rb"[ -~]{4}")
_PCM, _MP3 = 1, 0x55


class _Header(NamedTuple):
    codec: int
    channels: int
    rate: int
    is_pcm16: bool
    start: int
    size: int
    size_position: int
    size_format: str


def is_plain(data: Data) -> bool:
    """Whether its header tells all, as it does unless it holds MP3 frames."""
    at = data[:512].find(b"fmt ")
    return data[at + 8 : at + 10] != _MP3.to_bytes(2, "little")


def wav(data: Data, name: str) -> Container:
    order = ">" if data[:4] == b"RIFX" else "<"
    header = _header(data, order)
    if header is None:
        return Container()  # Irregular framing, which the decoders may still get through.
    start, size, patch = header.start, header.size, None
    present = len(data) - start
    if (size > present and is_placeholder(size)) or (size == 0 and _is_sound(data, start, order)):
        largest = 256 ** struct.calcsize(header.size_format) - 1
        size = present
        patch = Patch(header.size_position, struct.pack(header.size_format, min(size, largest)))
    check_present(name, size, present)
    if present - size > 1024 and _is_sound(data, start + size + size % 2, order):
        detail = f"{name} has {present - size:,} bytes after the {size:,} that its header declares"
        fix = "it was joined to another file or not closed; convert it with ffmpeg -ignore_length 1"
        raise refusal("audio-undecodable", detail, fix=fix)
    if header.is_pcm16:
        frames = size // (2 * header.channels)
        return Container("wav", frames, header.rate, pcm16=(start, header.channels))
    if header.codec == _MP3 and (inside := frames_between(data, name, start, start + size)):
        return inside
    return Container("wav", patch=patch, is_whole=True)


def _header(data: Data, order: str) -> _Header | None:
    position, long_size_position = 12, None
    codec = channels = rate = block = bits = 0
    while True:
        tag, size = struct.unpack(f"{order}4sI", data[position : position + 8])
        position += 8
        if tag == b"data":
            break
        if not CHUNK_NAME.match(tag):
            return None
        if tag == b"fmt ":
            fields = struct.unpack(f"{order}HHIIHH", data[position : position + 16])
            codec, channels, rate, _, block, bits = fields
        elif tag == b"ds64":
            long_size_position = position + 8
        position += size + size % 2
    is_pcm16 = (order, codec, bits, block) == ("<", _PCM, 16, 2 * channels) and channels > 0
    size_position, size_format = position - 4, f"{order}I"
    if long_size_position is not None:
        size_position, size_format = long_size_position, "<Q"
        (size,) = struct.unpack(size_format, data[size_position : size_position + 8])
    return _Header(codec, channels, rate, is_pcm16, position, size, size_position, size_format)


def _is_sound(data: Data, position: int, order: str) -> bool:
    """Whether what follows a data chunk is more audio, and not metadata."""
    # Some writers leave out the pad byte after a chunk of odd size.
    for start in (position, position - 1):
        rest = data[start : start + 8]
        if len(rest) < 8 or rest[:3] in (b"ID3", b"TAG"):
            return False
        fits = struct.unpack(f"{order}I", rest[4:])[0] <= len(data) - start
        if CHUNK_NAME.match(rest) and rest[:4] != b"RIFF" and fits:
            return False
    return True
