"""Decoding with PyAV, for what libsndfile cannot read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np

from collators.audio import timeline
from collators.audio.files import Cursor, Data, version_of
from collators.audio.framing import Container, cut_short, holed
from collators.audio.sources import Source, checked_rate
from collators.audio.timeline import Clock, Placed
from collators.audio.tracks import Damage, Track
from collators.diagnostics.errors import refusal
from collators.padding.arrays import Array

_NOT_WORTH_A_SEEK = 10  # Seconds from the start.
_TIME_TO_SETTLE = 0.5  # Seconds that a decoder needs before its samples are right.
_RUN_UPS = (1.0, 4.0, 64.0)  # How long before a segment to seek, since a seek can overshoot.
_SHORT_MP4 = 2**20  # Bytes.
_PAST_ANY_END = 1e7  # Seconds.
_MOST_KEPT_OPEN = 8  # The sample table of an hour's MP4 takes 6 MB.
_LAST_FRAME = 0.15  # Seconds by which a stated length may exceed what is decoded.
# Other formats state no length, and FFmpeg's is a guess from the bit rate.
_STATE_A_LENGTH = ("aiff", "ape", "flac", "mov", "wv")
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class NotAudio(Exception):
    """FFmpeg finds no sound in it."""


@lru_cache(_MOST_KEPT_OPEN)
def _kept_open(version: Hashable, cast: Hashable) -> list[tuple[Track, Clock]]:
    """A place for a demuxer between two segments, since opening one can read a whole index.

    Whoever uses it takes it out first, so no two threads share it.
    """
    return []


@lru_cache(256)
def _clock_of_joined(version: Hashable) -> list[Clock]:
    """A place for the clock of joined MP3s, which takes decoding them all."""
    return []


class AvFile:
    """The sound of a file's default track, or of the one that its source asks for."""

    def __init__(self, av: Any, data: Data, container: Container, source: Source) -> None:
        self._av, self._data, self._container, self._source = av, data, container, source
        self._name = source.name

    def read(self, check_span: Callable[[int, int, int], None]) -> tuple[Array, int]:
        """The source's segment. `check_span` is told the frames, channels and rate as they grow."""
        segment, end = self._source.segment, 0
        blocks: list[tuple[int, Array]] = []
        with self._playing(segment.offset) as (clock, frames):
            start, stop = segment.span(clock.rate, None)
            for position, frame in frames:
                end = position + frame.samples
                if stop is not None and end >= stop:
                    end = stop
                if end > start:
                    check_span(end - start, clock.channels, clock.rate)
                if end > max(start, position):
                    wanted = slice(max(start - position, 0), end - position)
                    block = _as_floats(frame, clock.channels)[wanted]
                    blocks.append((max(position - start, 0), block))
                if end == stop:
                    break
        segment.span(clock.rate, end)
        samples = np.zeros((max(end - start, 0), clock.channels), np.float32)
        for position, block in blocks:
            samples[position : position + len(block)] = block
        return samples, clock.rate

    def length(self) -> tuple[int, int]:
        """The frames and the rate of the whole recording, found by decoding its last seconds."""
        with self._playing(_PAST_ANY_END) as (clock, frames):
            return max(position + frame.samples for position, frame in frames), clock.rate

    @contextmanager
    def _playing(self, seconds: float) -> Iterator[tuple[Clock, Iterator[Placed]]]:
        """The frames from some time before `seconds`."""
        if self._is_worth_reusing(seconds):
            with self._reused() as (track, clock):
                if (frames := self._seek(track, clock, seconds)) is not None:
                    yield clock, self._checked(frames, track, clock)
                    return
        track, clock, frames = self._open()
        with closing(track), track.cursor.watched():
            yield clock, self._checked(frames, track, clock)

    def _is_worth_reusing(self, seconds: float) -> bool:
        container = self._container
        if seconds > _NOT_WORTH_A_SEEK:
            return container.kind == "mp3" or not container.is_joined
        # Opening an MP4 reads the table of all its packets.
        is_long_mp4 = container.kind == "mp4" and len(self._data) > _SHORT_MP4
        return is_long_mp4 and self._source.segment.duration is not None

    @contextmanager
    def _reused(self) -> Iterator[tuple[Track, Clock]]:
        """The demuxer that the last segment of this file left, or else a new one."""
        version = version_of(self._data)
        kept = [] if version is None else _kept_open(version, self._source.cast)
        try:
            track, clock = kept.pop()
        except IndexError:
            track, clock = self._open_to_seek(version)
        track.cursor.data = self._data
        with ExitStack() as unless_kept, track.cursor.watched():
            unless_kept.callback(track.close)
            yield track, clock
            if version is None or kept or track.cursor.failure or not track.can_be_reused:
                return
            unless_kept.pop_all()
        track.cursor.data = b""
        kept.append((track, clock))

    def _open_to_seek(self, version: Hashable | None) -> tuple[Track, Clock]:
        track, clock, frames = self._open()
        if not self._container.is_joined:
            return track, clock
        measured = [] if version is None else _clock_of_joined(version)
        if not measured:
            with track.cursor.watched():
                frames = self._checked(frames, track, clock)
                measured.append(timeline.with_joints(clock, frames, track))
        return track, measured[0]

    def _open(self) -> tuple[Track, Clock, Iterator[Placed]]:
        cursor = Cursor(self._data, self._container.patch)
        with cursor.watched():
            try:
                track = Track(self._av, cursor, self._container, self._source.cast, self._name)
            except self._av.FFmpegError:
                raise NotAudio from None
            try:
                started = timeline.from_start(track)
            except (self._av.FFmpegError, Damage):
                if not track.has_given_sound:
                    raise NotAudio from None
                raise holed(self._name, "it is damaged near its start") from None
        if started is None:
            raise NotAudio
        checked_rate(started[0].rate)
        return track, *started

    def _seek(self, track: Track, clock: Clock, seconds: float) -> Iterator[Placed] | None:
        """None if no seek ends early enough."""
        if seconds <= _NOT_WORTH_A_SEEK:
            return self._rewind(track, clock)
        if not track.can_seek:
            return None
        latest = (seconds - _TIME_TO_SETTLE) * clock.rate
        for target in _seek_targets(track, clock, seconds):
            with suppress(self._av.FFmpegError, Damage):
                found = timeline.from_near(round(target * clock.rate), clock, track)
                if found and found[0] <= latest:
                    return found[1]
        return None

    def _rewind(self, track: Track, clock: Clock) -> Iterator[Placed] | None:
        """None unless it starts as it did when it was opened."""
        with suppress(self._av.FFmpegError, Damage):
            started = timeline.from_start(track) if track.can_be_reused else None
            if started and started[0] == clock:
                return started[1]
        return None

    def _checked(self, frames: Iterator[Placed], track: Track, clock: Clock) -> Iterator[Placed]:
        """Every frame, and at the end a refusal if they fall short of the stated length."""
        end = 0
        try:
            for position, frame in frames:
                if not clock.fits(frame):
                    detail = f"{self._name} changes its sampling rate or channels midway"
                    raise refusal("audio-undecodable", detail)
                end = position + frame.samples
                yield position, frame
        except (self._av.FFmpegError, Damage):
            raise cut_short(self._name, f"it is damaged after {end / clock.rate:.2f} s") from None
        decoded, least = end / clock.rate, self._least_seconds(track, clock)
        if decoded < least:
            raise cut_short(self._name, f"{decoded:.2f} s of {least:.2f} s or more decode")

    def _least_seconds(self, track: Track, clock: Clock) -> float:
        container = self._container
        if container.frames is not None:
            return (container.frames - container.slack) / clock.rate
        # Matroska states only the length of its longest track.
        is_lone_matroska = track.format == "matroska" and track.is_alone
        is_stated = is_lone_matroska or track.format in _STATE_A_LENGTH
        if container.is_whole or not is_stated or track.stated_end is None:
            return 0
        return track.stated_end - clock.seconds_at(0) - _LAST_FRAME


def _seek_targets(track: Track, clock: Clock, seconds: float) -> Iterator[float]:
    """Ever earlier times. A seek past the end finds too little, but may show where the end is."""
    for run_up in _RUN_UPS:
        if seconds > run_up:
            yield seconds - run_up
        end = (track.found_end or track.stated_end or 0) - clock.seconds_at(0)
        if run_up < end < seconds:
            yield end - run_up


def _as_floats(frame: Any, channels: int) -> Array:
    dtype = np.dtype(_DTYPES[frame.format.name.removesuffix("p")])
    count = frame.samples * (1 if frame.format.is_planar else channels)
    planes = [np.frombuffer(plane, dtype, count) for plane in frame.planes]
    with np.errstate(over="ignore"):
        block = np.stack(planes, axis=1).reshape(-1, channels).astype(np.float32)
    if dtype.kind == "f":
        return block
    if dtype.kind == "u":
        block -= 128
    return block / np.float32(2 ** (8 * dtype.itemsize - 1))
