"""What a file's own structure says, where decoders would be silently wrong.

Both decoders return what is left of a cut or holed file without complaint, and libsndfile stops
early in several kinds of whole file. So the framing is walked first, and no audio is decoded.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Hashable
from functools import lru_cache

from collators.audio import framing_chunks, framing_matroska, framing_mpeg, framing_ogg, framing_wav
from collators.audio.files import Data, version_of
from collators.audio.framing import Container, cut_short
from collators.audio.mpeg_frames import after_id3
from collators.diagnostics.errors import refusal

_Walk = Callable[[Data, str], Container]
_WALKS: tuple[tuple[re.Pattern[bytes], _Walk], ...] = tuple(
    (re.compile(magic, re.DOTALL), walk)
    for magic, walk in (
        (rb"(RIFF|RIFX|RF64|BW64)(....WAVE|.{0,7}\Z)", framing_wav.wav),
        (rb"OggS", framing_ogg.ogg),
        (rb"....(ftyp|moov|mdat|wide|free)", framing_chunks.mp4),
        (framing_matroska.MAGIC, framing_matroska.matroska),
        (rb"RIFF....AVI ", framing_chunks.avi),
        (rb"caff", framing_chunks.caf),
        (rb"FORM....AIF", framing_chunks.aiff),
        (rb"\.snd", framing_chunks.au),
        (rb"0&\xb2u", framing_chunks.asf),
    )
)
# Their decoders notice what is missing, and their samples could pass for MP3 frames.
_LEFT_TO_DECODERS = (b"fLaC", b"RIFF", b"riff", b"FORM", b"NIST", b".snd", b"wvpk", b"MAC ")
_TRANSPORT_STREAM = re.compile(rb"G.{187}G.{187}G|....G.{191}G.{191}G", re.DOTALL)
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)", re.IGNORECASE)
_MOST_REMEMBERED = 1024  # An hour's index takes about 40 kB.


def inspect(data: Data, name: str) -> Container:
    """Refuse a file that is no audio, is cut short or has a hole, and describe any other."""
    walk = _walk_for(data, name)
    if walk is None:
        return Container()
    is_quick = walk is framing_wav.wav and framing_wav.is_plain(data)
    version = None if is_quick else version_of(data)
    found = [] if version is None else _remembered(version)
    if not found:
        try:
            found.append(walk(data, name))
        except struct.error:
            raise cut_short(name, "it ends inside a header") from None
    return found[0]


@lru_cache(_MOST_REMEMBERED)
def _remembered(version: Hashable) -> list[Container]:
    """A place for one version's framing. The cache is given no data, so it keeps none alive."""
    return []


def _walk_for(data: Data, name: str) -> _Walk | None:
    head = data[:512]
    if not head:
        raise refusal("file-unreadable", f"{name} is empty (0 bytes)", fix="fetch the file again")
    for magic, walk in _WALKS:
        if magic.match(head):
            return walk
    if head.startswith(b"version https://git-lfs"):
        raise refusal("audio-undecodable", f"{name} is a Git LFS pointer", fix="run git lfs pull")
    if _WEB_PAGE.match(head):
        fix = "download the file itself; this page may be a login or an error"
        raise refusal("audio-undecodable", f"{name} is a web page", fix=fix)
    start = after_id3(data, 0)
    if data[start : start + 4] in _LEFT_TO_DECODERS:
        return None
    if _TRANSPORT_STREAM.match(head):
        return framing_chunks.transport_stream
    return framing_mpeg.bare_frames
