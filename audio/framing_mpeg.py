"""Streams of bare frames: MP3, MP2, AAC in ADTS and AC-3. Each frame's header tells its size."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from collators.audio.files import Data, find
from collators.audio.framing import TAG, Container, Index, cut_short, holed
from collators.diagnostics.errors import refusal

_FRAME_OR_ID3 = re.compile(rb"\xff[\xe2\xe3\xf0-\xf5\xf8-\xfd]|\x0b\x77|ID3[\x02-\x04]\x00")
# A first frame that holds flags, a count of frames and a count of bytes in place of sound.
_XING = re.compile(rb"(?:Xing|Info)\0\0\0([\0-\x0f])(....)", re.DOTALL)
_HAS_FRAME_COUNT, _HAS_BYTE_COUNT = 1, 2
_HEAD = 54  # Bytes of a frame in which its header and any such counts lie.
_MOST_JUNK_FIRST = 2**12
_LONGEST_PADDING = 2**13
_NOT_ZERO = re.compile(rb"[^\0]")
_FRAMES_A_PLACE = 64
_RUN = 2**14  # Bytes.
_RESERVOIR = 511  # An MP3 frame's data may begin this many bytes before it.
_USUAL_DELAY = 3456  # Samples that an encoder adds, at both ends together.
_LONGEST_DELAY = 8192  # That a header can state, as it does in a file cut without encoding again.

# In kbit/s. MPEG-2 and 2.5 have one table for both layers.
_MP3_BIT_RATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MP2_BIT_RATES = (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0)
_LOW_BIT_RATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_AC3_BIT_RATES = (*_MP3_BIT_RATES[1:-1], 384, 448, 512, 576, 640)
_AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)


class _Frame(NamedTuple):
    codec: str
    size: int
    rate: int
    bit_rate: int
    samples: int


def _frame(head: bytes) -> _Frame | None:
    return _mpeg_frame(head[:3]) or _aac_frame(head) or _ac3_frame(head)


def _aac_frame(head: bytes) -> _Frame | None:
    if len(head) < 6 or head[0] != 0xFF or head[1] & 0xF6 != 0xF0:
        return None
    size, rate_index = int.from_bytes(head[3:6], "big") >> 5 & 0x1FFF, head[2] >> 2 & 15
    if size < 7 or rate_index >= len(_AAC_RATES):
        return None
    return _Frame("AAC", size, _AAC_RATES[rate_index], 0, 1024)


def _ac3_frame(head: bytes) -> _Frame | None:
    if len(head) < 6 or head[:2] != b"\x0b\x77":
        return None
    rate, code, is_enhanced = (
        (48000, 44100, 32000, 0)[head[4] >> 6],
        head[4] & 63,
        head[5] >> 3 > 10,
    )
    if is_enhanced:
        words = (int.from_bytes(head[2:4], "big") & 0x7FF) + 1
    elif rate and code // 2 < len(_AC3_BIT_RATES):
        words = _AC3_BIT_RATES[code // 2] * 96000 // rate + (code % 2 if rate == 44100 else 0)
    else:
        return None
    return _Frame("AC-3", 2 * words, rate, 0, 1536)


@lru_cache(256)
def _mpeg_frame(head: bytes) -> _Frame | None:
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
    return _Frame(codec, size, rate, bit_rate, samples) if bit_rate else None


@cache
def _mp3_sizes() -> dict[bytes, int]:
    """By the three bytes that a frame starts with."""
    heads = (bytes((0xFF, second, third)) for second in range(0xE0, 256) for third in range(256))
    frames = ((head, _mpeg_frame(head)) for head in heads if head[1] >> 1 & 3 == 1)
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


def _next_frame(data: Data, position: int, stop: int, end: int) -> int | None:
    """The first frame past tags and junk, if it or its tag begins before `stop`."""
    while (found := find(data, _FRAME_OR_ID3, position, stop)) is not None:
        start = after_id3(data, found)
        if _frames_follow(data, start, end):
            return start
        position = max(start, found + 1)
    return None


def _frames_follow(data: Data, position: int, end: int) -> bool:
    """Sync bits also occur by chance, so three frames of a kind must follow on."""
    kinds = set()
    for _ in range(3):
        if not (frame := _frame(data[position : position + 6])):
            return False
        kinds.add((frame.codec, frame.rate))
        position += frame.size
        if position == end:
            break
    return len(kinds) == 1


def _walk(data: Data, position: int, end: int, codec: str) -> Iterator[tuple[int, _Frame, bytes]]:
    """Each frame's position, header and first bytes."""
    while position < end:
        head = data[position : position + _HEAD]
        frame = _frame(head)
        if frame and frame.codec == codec:
            yield position, frame, head
            position += frame.size
        else:
            position = _next_frame(data, position + bool(frame), end, end) or end


def bare_frames(data: Data, name: str) -> Container:
    start = after_id3(data, 0)
    if start > len(data):
        raise cut_short(name, "it ends inside its ID3 tag")
    return frames_between(data, name, start, len(data)) or Container()


def frames_between(data: Data, name: str, start: int, end: int) -> Container | None:
    first = _first_frame(data, start, end)
    if first is None:
        return None
    if _is_zeroed(data, start, first[0]) and data[first[0] - 8 : first[0]].strip(b"\0"):
        raise holed(name, "it begins with zeros, and then in the middle of a frame")
    start, kind = first
    tally = _count_frames(data, name, start, end, kind.codec)
    if not tally.parts and _is_zeroed(data, tally.end, end):
        raise holed(name, f"only zeros follow byte {tally.end:,}")
    tally.check(name, kind.codec)
    if kind.codec in ("AAC", "AC-3"):
        return Container("frames", needs_av=f"an {kind.codec} file")
    if len({frame.rate for frame in tally.kinds}) > 1:
        raise refusal("audio-undecodable", f"{name} joins MP3s of different sampling rates")
    reason = None
    is_joined = tally.parts > 1 or (tally.parts == 1 and tally.frames > tally.promised + 1)
    if is_joined:
        reason = "several MP3s joined together"
    elif not tally.parts and len({frame.bit_rate for frame in tally.kinds}) > 1:
        reason = "a variable-bit-rate MP3 without a length header"
    return Container(
        "mp3",
        tally.frames * kind.samples,
        kind.rate,
        slack=_LONGEST_DELAY * tally.parts or _USUAL_DELAY,
        index=tally.index(start, kind.samples),
        needs_av=reason,
        is_joined=is_joined or tally.is_interrupted,
    )


def _count_frames(data: Data, name: str, start: int, end: int, codec: str) -> _Tally:
    tally = _Tally(start, start)
    while found := next(_walk(data, tally.end, end, codec), None):
        position, frame, head = found
        if position + frame.size > end:
            raise cut_short(name, f"it ends inside an {codec} frame")
        tally.add(data, position, frame, head)
        if codec == "MP3":
            tally.add_run(data[tally.end : min(tally.end + _RUN, end)])
    rest = data[tally.end : min(tally.end + 6, end)]
    if 0 < len(rest) < 6 and data[start : start + 2].startswith(rest[:2]):
        raise cut_short(name, f"it ends inside an {codec} frame")
    return tally


def _is_zeroed(data: Data, start: int, stop: int) -> bool:
    """Whether it begins with more zeros than padding has, as an unfinished download leaves."""
    zeros = bytes(_LONGEST_PADDING)
    return stop - start >= len(zeros) and data[start : start + len(zeros)] == zeros


def _is_a_join(data: Data, start: int, stop: int, before_a_header: bool) -> bool:
    """Whether these bytes between two frames are tags and padding, as joining two files leaves."""
    has_tag = False
    while (found := find(data, _NOT_ZERO, start, stop)) is not None:
        tag = TAG.match(data[found : found + 16])
        if not tag:
            return False
        if tag[0] in (b"APETAGEX", b"LYRICSBEGIN"):
            return True  # Their sizes are not always at their starts.
        has_tag = True
        start = max(found + 128 if tag[0] == b"TAG" else after_id3(data, found), found + 1)
    return has_tag or before_a_header


def _first_frame(data: Data, start: int, end: int) -> tuple[int, _Frame] | None:
    frame = _frame(data[start : start + 6])
    # What begins as an MP3 is taken for one, however soon it is cut.
    if frame and (frame.codec == "MP3" or _frames_follow(data, start, end)):
        return start, frame
    is_padded = data[start : start + 1] == b"\0"
    stop = end if is_padded else min(start + _MOST_JUNK_FIRST, end)
    found = _next_frame(data, start, stop, end)
    if found is None or not (frame := _frame(data[found : found + 6])):
        return None
    return (found, frame) if frame.codec == "MP3" else None


@dataclass
class _Tally:
    """The frames so far. A part is a recording that begins with a count of its frames."""

    header_end: int
    end: int
    frames: int = 0
    parts: int = 0
    promised: int = 0
    first_hole: int | None = None
    is_interrupted: bool = False
    kinds: set[_Frame] = field(default_factory=set)
    offsets: array[int] = field(default_factory=lambda: array("q"))

    def add(self, data: Data, position: int, frame: _Frame, head: bytes) -> None:
        xing = _XING.search(head, 13, 48)
        if position != self.end:
            self.is_interrupted = True
            if self.first_hole is None and not _is_a_join(data, self.end, position, bool(xing)):
                self.first_hole = self.end
        self.end = position + frame.size
        if not xing:
            if self.frames % _FRAMES_A_PLACE == 0:
                self.offsets.append(position)
            self.frames += 1
            self.kinds.add(frame)
            return
        if not self.frames:
            self.header_end = self.end
        if xing[1][0] & _HAS_FRAME_COUNT:
            self.promised += int.from_bytes(xing[2], "big")
            self.parts += 1

    def add_run(self, block: bytes) -> None:
        """As `add` for the ordinary MP3 frames that `block` starts with, but much faster."""
        # A frame with counts, and the last one of the block, are left to `add`.
        stop = len(block.partition(b"Xing")[0].partition(b"Info")[0]) - _HEAD
        at, starts, heads, sizes = 0, [], set(), _mp3_sizes()
        while (size := sizes.get(head := block[at : at + 3])) and at + size <= stop:
            starts.append(at)
            heads.add(head)
            at += size
        places = starts[-self.frames % _FRAMES_A_PLACE :: _FRAMES_A_PLACE]
        self.offsets.extend(self.end + each for each in places)
        self.frames += len(starts)
        self.kinds.update(filter(None, map(_mpeg_frame, heads)))
        self.end += at

    def check(self, name: str, codec: str) -> None:
        is_counted = self.parts > 0 and self.frames == self.promised
        if self.first_hole is not None and not is_counted:
            raise holed(name, f"no {codec} frame begins at byte {self.first_hole:,}")
        # Encoders disagree on whether the count includes the frame that holds it.
        if self.frames < self.promised - self.parts:
            seen = f"its header promises {self.promised:,} MP3 frames; {self.frames:,} are there"
            raise cut_short(name, seen)

    def index(self, start: int, samples: int) -> Index:
        smallest = min((frame.size for frame in self.kinds), default=0)
        least_data = max(smallest - 38, 3)  # Without the longest header and side information.
        # Frames to fill the reservoir, and then three whose sound overlaps with the next one's.
        run_up = _RESERVOIR // least_data + 4
        times = range(0, len(self.offsets) * _FRAMES_A_PLACE * samples, _FRAMES_A_PLACE * samples)
        header = slice(start, self.header_end)
        return Index(header, self.offsets + array("q", [self.end]), times, run_up * samples)


def excerpt(data: Data, index: Index, start: int, stop: int) -> tuple[bytes, int]:
    """A short MP3 that holds these samples, and how many of the file's come before its own.

    It begins with the file's own header, so the decoder drops the same encoder delay from both.
    """
    begin = max(start - index.run_up, 0)
    place = bisect_right(index.times, begin) - 1
    kind = _frame(data[index.offsets[0] : index.offsets[0] + 6])
    if kind is None:
        return b"", 0
    first, last = begin // kind.samples, (stop + _LONGEST_DELAY) // kind.samples
    passed = place * _FRAMES_A_PLACE
    walk = _walk(data, index.offsets[place], index.offsets[-1], kind.codec)
    frames = [
        data[position : position + frame.size]
        for position, frame, _ in islice(walk, first - passed, last - passed + 1)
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
        if held >= _RESERVOIR:
            break
        is_mpeg1, is_mono, has_checksum = frame[1] & 8, frame[3] >> 6 == 3, not frame[1] & 1
        start = 6 if has_checksum else 4
        size = ((17, 9), (32, 17))[bool(is_mpeg1)][is_mono]
        # The side information begins with how far back the data starts, in 9 bits or in 8.
        other_bits = 8 * size - (9 if is_mpeg1 else 8)
        if int.from_bytes(frame[start : start + size], "big") >> other_bits > held:
            muted = (held << other_bits).to_bytes(size, "big")
            frames[number] = frame[:start] + muted + frame[start + size :]
        held += max(len(frame) - start - size, 0)


def _with_byte_count(header: bytes, body_size: int) -> bytes:
    """libmpg123 prints a warning if the header's count of bytes is not the file's."""
    xing = _XING.search(header, 13, 48)
    if not xing or not xing[1][0] & _HAS_BYTE_COUNT:
        return header
    at = xing.end() if xing[1][0] & _HAS_FRAME_COUNT else xing.start(2)
    count = (len(header) + body_size) % 2**32
    return header[:at] + count.to_bytes(4, "big") + header[at + 4 :]
