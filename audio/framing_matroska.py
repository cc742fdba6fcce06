"""Matroska and WebM.

FFmpeg steps over damage to the next cluster, which leaves the same jump in the timestamps as a
pause that was recorded. Only the framing tells the two apart.
"""

from __future__ import annotations

import re

from collators.audio.files import Data, find
from collators.audio.framing import Container, check_present, cut_short, holed, is_trailer

MAGIC = b"\x1aE\xdf\xa3"
_SEGMENT, _CLUSTER, _BLOCK_GROUP = 0x18538067, 0x1F43B675, 0xA0
_MORE_SOUND = re.compile(MAGIC + b"|" + _CLUSTER.to_bytes(4, "big"))
_LONGEST_ID, _LONGEST_SIZE = 4, 8


def matroska(data: Data, name: str) -> Container:
    position, segments, end = 0, 0, None
    while position < len(data):
        # Tags or padding may follow a segment, and so may another file. A live one states no end.
        is_past_end = is_trailer(data, position) if end is None else position >= end
        if is_past_end:
            if find(data, _MORE_SOUND, position, len(data)) is None:
                break
            end = None
        element = _element(data[position : position + _LONGEST_ID + _LONGEST_SIZE])
        if element is None:
            raise holed(name, f"no Matroska element begins at byte {position:,}")
        kind, header_size, size = element
        position += header_size
        if position > len(data):
            raise cut_short(name, "it ends inside a header")
        check_present(name, size, len(data) - position)
        if kind == _SEGMENT:
            segments += 1
            end = position + size if size else None
        # These three hold the blocks, so the walk goes into them. A live stream gives them no size.
        if kind not in (_SEGMENT, _CLUSTER, _BLOCK_GROUP):
            position += size
    reason = "a WebM or Matroska file"
    return Container("matroska", needs_av=reason, is_whole=end is not None, is_joined=segments > 1)


def _element(head: bytes) -> tuple[int, int, int] | None:
    """An element's id, the size of its header, and that of its contents, or 0 if none is stated.

    The first byte of each number tells its length, by how many zero bits it starts with.
    """
    head = head.ljust(_LONGEST_ID + _LONGEST_SIZE, b"\x80")
    id_length = 9 - head[0].bit_length()
    size_length = 9 - head[id_length].bit_length()
    if id_length > _LONGEST_ID or size_length > _LONGEST_SIZE:
        return None
    header_size = id_length + size_length
    unknown = (1 << 7 * size_length) - 1
    size = int.from_bytes(head[id_length:header_size], "big") & unknown
    return int.from_bytes(head[:id_length], "big"), header_size, 0 if size == unknown else size
