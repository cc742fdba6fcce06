"""When each frame of a track plays, counted in samples from the start of its file.

Frames follow one another without a gap, unless their timestamps say that the track starts late or
pauses. After a seek only the timestamps tell the place, and those may be rounded or irregular.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from statistics import median_low
from typing import Any, TypeAlias

from collators.audio.tracks import Damage, Track

Placed: TypeAlias = tuple[int, Any]  # A frame, after the position of its first sample.

JITTER = 0.1  # Seconds by which a timestamp may be off with nothing missing. FFmpeg allows as much.
_ENOUGH_TO_AGREE = 16  # Frames.
_MOST_WITHOUT_A_STAMP = 300  # An Ogg page holds up to 255.
_ROUNDING = 0.0015  # Seconds: that of the first timestamp and of a later one, and a margin.
_VORBIS_STEP = 64  # Its frames vary in size, by multiples of this.
# Damage shows in their framing or their packets. In any other, a jump in time is its only sign.
_MAY_PAUSE = ("avi", "matroska", "mov", "mpegts", "ogg")
_NUMBERED = ("flac", "wv")  # Each frame states exactly where it belongs.


@dataclass(frozen=True)
class Clock:
    """How a track's timestamps become positions.

    Attributes:
        zero: The timestamp of position 0, in samples.
        edge: The position of one edge between two frames.
        joints: For joined MP3s, each position from which `zero` is another, with that one.
    """

    rate: int
    channels: int
    zero: float
    edge: int
    joints: tuple[tuple[int, float], ...] = ()

    def fits(self, frame: Any) -> bool:
        return frame.sample_rate == self.rate and len(frame.layout.channels) in (self.channels, 0)

    def seconds_at(self, position: int) -> float:
        """The timestamp of a position."""
        passed = bisect_right(self.joints, position, key=lambda joint: joint[0])
        return (self._zero_after(passed) + position) / self.rate

    def position_at(self, stamp: float) -> float:
        """The position of a timestamp in samples."""
        passed = bisect_right(self.joints, stamp + 0.5, key=sum)
        return stamp - self._zero_after(passed)

    def _zero_after(self, joints: int) -> float:
        return self.joints[joints - 1][1] if joints else self.zero


def from_start(track: Track) -> tuple[Clock, Iterator[Placed]] | None:
    """None for a track without a frame."""
    frames = track.frames()
    first = _enough_to_agree(frames)
    if not first:
        return None
    rate = first[0].sample_rate
    stamp = median_low(_votes(first, track) or [0.0])
    delay = round(stamp - track.file_start * rate)
    if track.is_alone or delay <= JITTER * rate:
        delay = 0
    # PyAV 12 counts no channels in a frame that does not name them.
    channels = len(first[0].layout.channels) or track.stated_channels
    clock = Clock(rate, channels, stamp - delay, delay + first[0].samples)
    return clock, _placed(chain(first, frames), delay, clock, track)


def from_near(position: int, clock: Clock, track: Track) -> tuple[int, Iterator[Placed]] | None:
    """Seek, and tell where that ended. None if it found no frame with a timestamp."""
    frames = track.frames_near(clock.seconds_at(position))
    # A new decoder drops the start of its first frame, as if the track began there.
    first = _enough_to_agree(islice(frames, 1, None))
    votes = _votes(first if track.has_one_clock else first[:1], track)
    if not votes or not all(map(clock.fits, first)):
        return None
    estimate = clock.position_at(median_low(votes))
    are_exact = max(votes) - min(votes) < 0.01
    landed = round(estimate) if are_exact else _on_an_edge(estimate, first, clock, track)
    return landed, _placed(chain(first, frames), landed, clock, track)


def with_joints(clock: Clock, frames: Iterator[Placed], track: Track) -> Clock:
    """FFmpeg gives a time to each frame that follows a tag, and then cannot decode it."""
    joints = [(0, clock.zero)]
    for position, frame in frames:
        for stamp in _votes([frame], track):
            if abs(stamp - position - joints[-1][1]) >= 1:
                joints.append((position, stamp - position))
    return replace(clock, joints=tuple(joints))


def _enough_to_agree(frames: Iterator[Any]) -> list[Any]:
    taken, stamped = [], 0
    for frame in islice(frames, _MOST_WITHOUT_A_STAMP):
        taken.append(frame)
        stamped += frame.pts is not None
        if stamped == _ENOUGH_TO_AGREE:
            break
    return taken


def _votes(frames: Sequence[Any], track: Track) -> list[float]:
    """The first frame's timestamp in samples, as told by each frame up to any pause."""
    votes, passed = [], 0
    for frame in frames:
        if frame.pts is not None:
            votes.append(frame.pts * track.tick * frame.sample_rate - passed)
        passed += frame.samples
    return [vote for vote in votes if vote - votes[0] <= JITTER * frames[0].sample_rate]


def _on_an_edge(estimate: float, frames: Sequence[Any], clock: Clock, track: Track) -> int:
    """Timestamps are often rounded to milliseconds, but frames come in steps of a known size."""
    sizes = [frame.samples for frame in frames[:-1]]  # The last of a track may be cut.
    step = _VORBIS_STEP if track.codec == "vorbis" else math.gcd(*sizes)
    if not step:
        return round(estimate)
    nearest = clock.edge + round((estimate - clock.edge) / step) * step
    return nearest if abs(nearest - estimate) <= _ROUNDING * clock.rate else round(estimate)


def _placed(frames: Iterator[Any], position: int, clock: Clock, track: Track) -> Iterator[Placed]:
    may_pause, tick = track.format in _MAY_PAUSE, track.tick * clock.rate
    for frame in frames:
        if frame.pts is not None and track.has_one_clock:
            ahead = round(frame.pts * tick - clock.zero) - position
            if may_pause and ahead > JITTER * clock.rate:
                position += ahead
            elif ahead > (0 if track.format in _NUMBERED else JITTER * clock.rate):
                raise Damage
        yield position, frame
        position += frame.samples
