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
    first = list(islice(frames, _ENOUGH_TO_AGREE))
    if not first:
        return None
    rate = first[0].sample_rate
    stamp = _stamp_of(first, track) or 0.0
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
    first = list(islice(frames, 1, _ENOUGH_TO_AGREE))
    stamp = _stamp_of(first if track.has_one_clock else first[:1], track)
    if stamp is None or not all(map(clock.fits, first)):
        return None
    landed = _on_an_edge(clock.position_at(stamp), first, clock, track)
    return landed, _placed(chain(first, frames), landed, clock, track)


def with_joints(clock: Clock, frames: Iterator[Placed], track: Track) -> Clock:
    """FFmpeg gives a time to each frame that follows a tag, and then cannot decode it."""
    joints = [(0, clock.zero)]
    for position, frame in frames:
        stamp = _stamp_of([frame], track)
        if stamp is not None and abs(stamp - position - joints[-1][1]) >= 1:
            joints.append((position, stamp - position))
    return replace(clock, joints=tuple(joints))


def _stamp_of(frames: Sequence[Any], track: Track) -> float | None:
    """The timestamp of the first frame, in samples, on which most of those after it agree."""
    votes, passed = [], 0
    for frame in frames:
        if frame.pts is not None:
            votes.append(frame.pts * track.tick * frame.sample_rate - passed)
        passed += frame.samples
    if not votes:
        return None
    before_a_pause = [vote for vote in votes if vote - votes[0] <= JITTER * frames[0].sample_rate]
    return float(median_low(before_a_pause))


def _on_an_edge(estimate: float, frames: Sequence[Any], clock: Clock, track: Track) -> int:
    """Matroska rounds its timestamps to milliseconds, but frames come in steps of a known size."""
    sizes = [frame.samples for frame in frames[:-1]]  # The last of a track may be cut.
    step = _VORBIS_STEP if track.codec == "vorbis" else math.gcd(*sizes)
    tick = track.tick * clock.rate
    if not step or tick <= 1 or math.isclose(step / tick, round(step / tick)):
        return round(estimate)  # Nothing was rounded.
    nearest = clock.edge + round((estimate - clock.edge) / step) * step
    return nearest if abs(nearest - estimate) <= 1.5 * tick else round(estimate)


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
