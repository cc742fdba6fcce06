"""Streams of bare frames, such as MP3: counts them, finds holes, and notes where to start."""

from __future__ import annotations

import re
from array import array
from dataclasses import dataclass, field

from collators.audio.files import Data, find
from collators.audio.framing import TAG, Container, Index, cut_short, holed
from collators.audio.mpeg_frames import (
    HAS_FRAME_COUNT,
    HEAD,
    LONGEST_DELAY,
    RESERVOIR,
    XING,
    Frame,
    after_id3,
    frame_of,
    frames_follow,
    mp3_sizes,
    mpeg_frame,
    next_frame,
    walk,
)
from collators.diagnostics.errors import refusal

_MOST_JUNK_FIRST = 2**12
_LONGEST_PADDING = 2**13
_NOT_ZERO = re.compile(rb"[^\0]")
FRAMES_A_PLACE = 64
_RUN = 2**14  # Bytes.
_USUAL_DELAY = 3456  # Samples that an encoder adds, at both ends together.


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
        slack=LONGEST_DELAY * tally.parts or _USUAL_DELAY,
        index=tally.index(start, kind.samples),
        needs_av=reason,
        is_joined=is_joined or tally.is_interrupted,
    )


def _count_frames(data: Data, name: str, start: int, end: int, codec: str) -> _Tally:
    tally = _Tally(start, start)
    while found := next(walk(data, tally.end, end, codec), None):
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


def _first_frame(data: Data, start: int, end: int) -> tuple[int, Frame] | None:
    frame = frame_of(data[start : start + 6])
    # What begins as an MP3 is taken for one, however soon it is cut.
    if frame and (frame.codec == "MP3" or frames_follow(data, start, end)):
        return start, frame
    is_padded = data[start : start + 1] == b"\0"
    stop = end if is_padded else min(start + _MOST_JUNK_FIRST, end)
    found = next_frame(data, start, stop, end)
    if found is None or not (frame := frame_of(data[found : found + 6])):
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
    kinds: set[Frame] = field(default_factory=set)
    offsets: array[int] = field(default_factory=lambda: array("q"))

    def add(self, data: Data, position: int, frame: Frame, head: bytes) -> None:
        xing = XING.search(head, 13, 48)
        if position != self.end:
            self.is_interrupted = True
            if self.first_hole is None and not _is_a_join(data, self.end, position, bool(xing)):
                self.first_hole = self.end
        self.end = position + frame.size
        if not xing:
            if self.frames % FRAMES_A_PLACE == 0:
                self.offsets.append(position)
            self.frames += 1
            self.kinds.add(frame)
            return
        if not self.frames:
            self.header_end = self.end
        if xing[1][0] & HAS_FRAME_COUNT:
            self.promised += int.from_bytes(xing[2], "big")
            self.parts += 1

    def add_run(self, block: bytes) -> None:
        """As `add` for the ordinary MP3 frames that `block` starts with, but much faster."""
        # A frame with counts, and the last one of the block, are left to `add`.
        stop = len(block.partition(b"Xing")[0].partition(b"Info")[0]) - HEAD
        at, starts, heads, sizes = 0, [], set(), mp3_sizes()
        while (size := sizes.get(head := block[at : at + 3])) and at + size <= stop:
            starts.append(at)
            heads.add(head)
            at += size
        places = starts[-self.frames % FRAMES_A_PLACE :: FRAMES_A_PLACE]
        self.offsets.extend(self.end + each for each in places)
        self.frames += len(starts)
        self.kinds.update(filter(None, map(mpeg_frame, heads)))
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
        run_up = RESERVOIR // least_data + 4
        times = range(0, len(self.offsets) * FRAMES_A_PLACE * samples, FRAMES_A_PLACE * samples)
        header = slice(start, self.header_end)
        return Index(header, self.offsets + array("q", [self.end]), times, run_up * samples)
