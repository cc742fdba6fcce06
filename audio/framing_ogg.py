"""Ogg. Every page has a number and a checksum, and decoders drop a bad one without a word."""

from __future__ import annotations

import re
import struct
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from collators.audio.files import Data, find
from collators.audio.framing import Container, Index, cut_short, holed

_PAGE = re.compile(rb"OggS\0")
_HEADER = struct.Struct("<5xBqIIIB")
_CONTINUED, _FIRST, _LAST = 1, 2, 4
_TIME_A_PLACE = 2**15
_WELL_AFTER_ZERO = 2**24
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_OPUS_RATE = 48000  # Opus counts time at this rate, whatever it is decoded at.
_OPUS_HEAD = re.compile(rb"OpusHead..(..)", re.DOTALL)  # With how many samples to skip.


class _Codec(NamedTuple):
    header_packets: int
    run_up: int


# Vorbis overlaps one block with the next. Opus adapts, and takes longer to forget a cold start.
_CODECS = {b"\x01vorbis": _Codec(3, 8192), b"OpusHea": _Codec(2, _OPUS_RATE)}


class _Page(NamedTuple):
    position: int
    contents: bytes
    flags: int
    time: int  # At its end; -1 if no packet ends in it.
    stream: int
    number: int
    checksum: int
    lacing: bytes


def _pages(data: Data, name: str) -> Iterator[_Page]:
    position = 0
    # Tags and padding may follow a stream. A page that they hide shows in the next one's number.
    while (found := _next_page(data, position)) is not None:
        flags, time, stream, number, checksum, count = _HEADER.unpack(data[found : found + 27])
        lacing = data[found + 27 : found + 27 + count]
        position = found + 27 + count + sum(lacing)
        if position > len(data):
            raise cut_short(name, "it ends inside an Ogg page")
        yield _Page(found, data[found:position], flags, time, stream, number, checksum, lacing)


def _next_page(data: Data, position: int) -> int | None:
    if data[position : position + 4] == b"OggS":
        return position
    return find(data, _PAGE, position, len(data))


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's, with the bits in the opposite order and nothing inverted."""
    blank = page[:22] + bytes(4) + page[26:]
    mirrored = zlib.crc32(blank.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_REVERSED_BITS), "big")


def ogg(data: Data, name: str) -> Container:
    next_numbers: dict[int, int] = {}
    streams, is_chained, places = 0, False, _Places()
    for page in _pages(data, name):
        if page.checksum != _checksum(page.contents):
            raise holed(name, f"the Ogg page at byte {page.position:,} fails its checksum")
        if page.flags & _FIRST:
            is_chained = is_chained or (streams > 0 and not next_numbers)
            streams += 1
        elif next_numbers.get(page.stream) != page.number:
            raise holed(name, f"an Ogg page is missing before byte {page.position:,}")
        next_numbers[page.stream] = page.number + 1
        if page.flags & _LAST:
            del next_numbers[page.stream]
        places.add(page)
    if next_numbers:
        raise cut_short(name, "its Ogg stream has no last page")
    if streams > 1:
        reason = "a chained Ogg file" if is_chained else "an Ogg file of several streams"
        return Container("ogg", needs_av=reason, is_whole=True, is_joined=is_chained)
    return Container("ogg", index=places.index(), is_whole=True)


class _Places:
    """Collects the pages of a Vorbis or Opus stream at which a packet begins."""

    def __init__(self) -> None:
        self._codec: _Codec | None = None
        self._packets = self._header_end = self._end = self._time = 0
        self._offsets, self._times = array("q"), array("q", [0])

    def add(self, page: _Page) -> None:
        if page.position == 0:
            self._codec = _CODECS.get(page.contents[27 + len(page.lacing) :][:7])
        self._end = page.position + len(page.contents)
        if self._codec and self._packets < self._codec.header_packets:
            self._packets += len(page.lacing) - page.lacing.count(255)
            self._header_end = self._end
            return
        is_far = self._time - self._times[-1] >= _TIME_A_PLACE
        # From the last page alone, a decoder cannot tell how much of its end is padding.
        if is_far and not page.flags & (_CONTINUED | _LAST):
            self._offsets.append(page.position)
            self._times.append(self._time)
        self._time = max(self._time, page.time)

    def index(self) -> Index | None:
        if self._codec is None:
            return None
        offsets = array("q", [self._header_end, *self._offsets, self._end])
        times = array("q", [*self._times, self._time])
        return Index(slice(0, self._header_end), offsets, times, self._codec.run_up)


class Excerpt(NamedTuple):
    """A short Ogg file, and where in the whole it lies. Only decoding tells where Vorbis starts."""

    contents: bytes
    start: int | None
    stop: int


def excerpt(data: Data, index: Index, start: int, stop: int, frames: int, rate: int) -> Excerpt:
    """The pages that hold these of the file's `frames`."""
    header = data[index.header]
    opus = _OPUS_HEAD.match(header, 27 + header[26])
    step = _OPUS_RATE // rate if opus else 1
    skipped = int.from_bytes(opus[1], "little") if opus else 0
    # A stream may begin at any time, which only its length tells.
    beginning = (index.times[-1] - frames * step - skipped) // step * step
    zero = beginning + skipped
    first = max(bisect_right(index.times, zero + start * step - index.run_up) - 1, 0)
    last = min(bisect_left(index.times, zero + stop * step), len(index.times) - 1)
    if opus:  # How much libsndfile skips depends on when a stream begins, so that is kept.
        earlier = index.times[first] - beginning if first else 0
    else:  # libsndfile drops the wrong samples from a stream that begins before time 0.
        earlier = -_WELL_AFTER_ZERO if len(index.times) > 2 else 0
    pages = _pages(header + data[index.offsets[first] : index.offsets[last]], "")
    moved = [
        page.contents if page.position < len(header) else _moved(page, number, earlier)
        for number, page in enumerate(pages, int.from_bytes(header[18:22], "little"))
    ]
    end = (index.times[last] - zero) // step
    return Excerpt(b"".join(moved), earlier // step if opus else None, end)


def _moved(page: _Page, number: int, earlier: int) -> bytes:
    time = page.time - earlier if page.time >= 0 else page.time
    fields = struct.pack("<QII", time % 2**64, page.stream, number)
    contents = page.contents[:6] + fields + page.contents[22:]
    return contents[:22] + struct.pack("<I", _checksum(contents)) + contents[26:]
