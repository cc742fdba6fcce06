"""Containers made of chunks that state their sizes: MP4, AVI, CAF, AIFF, AU, ASF and MPEG-TS."""

from __future__ import annotations

import re
import struct

from collators.audio.files import Data, find
from collators.audio.framing import (
    Container,
    check_present,
    cut_short,
    holed,
    is_placeholder,
    is_trailer,
    joined,
)
from collators.audio.framing_wav import CHUNK_NAME

_ASF_PROPERTIES = re.compile(re.escape(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")))
_ASF_HEADER = re.compile(re.escape(bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")))
_ASF_DATA_HEADER = 50
_CAF_HEADER = re.compile(rb"caff\0\x01\0\0desc")


def mp4(data: Data, name: str) -> Container:
    position, boxes, is_sized = 0, [], True
    while position + 8 <= len(data):
        head = data[position : position + 16]
        size, tag = struct.unpack_from(">I4s", head)
        if size == 1:
            (size,) = struct.unpack_from(">Q", head, 8)
        is_overlong = position + size > len(data)
        if is_overlong and is_trailer(data, position):
            break
        if not CHUNK_NAME.match(tag):
            # Only its fragments tell how long such a file is, so any that follow would be lost.
            if b"moof" in boxes:
                raise holed(name, f"no MP4 box begins at byte {position:,}")
            break
        boxes.append(tag)
        is_sized = size >= 8
        position = position + size if is_sized else len(data)
    if position > len(data) or b"moov" not in boxes or boxes[-1] == b"moof":
        raise cut_short(name, "it ends before its MP4 boxes do")
    # A stream of fragments may repeat its header, and FFmpeg reads on.
    if boxes.count(b"ftyp") > 1 and boxes.count(b"moov") > 1 and b"moof" not in boxes:
        raise joined(name)
    is_whole = is_sized and b"mdat" in boxes and b"moof" not in boxes
    return Container("mp4", needs_av="an MP4 or M4A file", is_whole=is_whole)


def avi(data: Data, name: str) -> Container:
    """Its chunks have no timestamps, so a lost one would move all that follows."""
    position, end = 0, 0
    while position + 8 <= len(data):
        tag, size = struct.unpack("<4sI", data[position : position + 8])
        if tag == b"RIFF":  # A large file has several.
            end = len(data) if size == 0 or is_placeholder(size) else position + 8 + size
            check_present(name, end, len(data))
        elif position >= end:
            break
        elif not CHUNK_NAME.match(tag):
            raise holed(name, f"no AVI chunk begins at byte {position:,}")
        if tag in (b"RIFF", b"LIST"):
            position += 12
        else:
            check_present(name, size, len(data) - position - 8)
            position += 8 + size + size % 2
    return Container("avi", needs_av="an AVI file", is_whole=True)


def caf(data: Data, name: str) -> Container:
    position = 8
    while True:
        tag, size = struct.unpack(">4sQ", data[position : position + 12])
        position += 12
        if tag == b"data" and is_placeholder(size):
            return Container("caf")
        check_present(name, size, len(data) - position)
        position += size
        if tag == b"data":
            if find(data, _CAF_HEADER, position, len(data)) is not None:
                raise joined(name)
            return Container("caf", is_whole=True)


def aiff(data: Data, name: str) -> Container:
    """libsndfile notices a cut in this and in AU, but not a second file."""
    (size,) = struct.unpack(">I", data[4:8])
    if b"FORM" in data[8 + size : 13 + size]:  # After a pad byte, if the size is odd.
        raise joined(name)
    return Container()


def au(data: Data, name: str) -> Container:
    start, size = struct.unpack(">II", data[4:12])
    if data[start + size : start + size + 4] == b".snd":
        raise joined(name)
    return Container()


def asf(data: Data, name: str) -> Container:
    """A header, and then packets of one size that all begin alike."""
    (header_size,) = struct.unpack("<Q", data[16:24])
    (size,) = struct.unpack("<Q", data[header_size + 16 : header_size + 24])
    is_sized = size > _ASF_DATA_HEADER and not is_placeholder(size)
    start, end = header_size + _ASF_DATA_HEADER, header_size + size if is_sized else len(data)
    check_present(name, end, len(data))
    if find(data, _ASF_HEADER, end, len(data)) is not None:
        raise joined(name)
    at = find(data, _ASF_PROPERTIES, 0, header_size)
    packet_size = 0 if at is None else int.from_bytes(data[at + 92 : at + 96], "little")
    if packet_size and data[start : start + 1] == b"\x82":
        _check_marks(data, name, "ASF", range(start, end - packet_size + 1, packet_size))
    return Container("asf", needs_av="a WMA or ASF file")


def transport_stream(data: Data, name: str) -> Container:
    """Packets of 188 bytes that begin with "G". Blu-ray puts four bytes before each."""
    first, size = (0, 188) if data[:1] == data[188:189] == b"G" else (4, 192)
    end = len(data) - len(data) % size
    _check_marks(data, name, "MPEG-TS", range(first, end, size))
    if end < len(data) and not is_trailer(data, end):
        raise cut_short(name, "it ends inside an MPEG-TS packet")
    return Container("ts", needs_av="an MPEG transport stream")


def _check_marks(data: Data, name: str, kind: str, starts: range) -> None:
    """Every packet must begin with the same byte as the first."""
    mark = data[starts.start : starts.start + 1]
    at_once = max(2**18 // starts.step, 1)
    for first in range(0, len(starts), at_once):
        some = starts[first : first + at_once]
        if wrong := data[some[0] : some[-1] + 1][:: some.step].lstrip(mark):
            raise holed(name, f"no {kind} packet begins at byte {some[-len(wrong)]:,}")
