"""Encoded audio to samples: libsndfile first, and PyAV where that fails or cannot be trusted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from collators.audio.containers import inspect
from collators.audio.ffmpeg import AvFile, NotAudio
from collators.audio.files import Data, FileBytes, unchanged
from collators.audio.segments import Extent
from collators.audio.sndfile import TryAv, open_sound
from collators.audio.sources import Source, checked_rate
from collators.diagnostics.errors import CollationError, refusal, require
from collators.padding.arrays import Array
from collators.padding.limits import check_size

_AV_MAGIC = re.compile(rb"\xff[\xe0-\xff]|OggS|fLaC|RIFF|BW64|ID3|#!AMR|caff|wvpk|MAC ")


class UseSpareDecoder(Exception):
    """We cannot read this format, and the decoder that datasets made for the file can."""


def check_limit(name: str, frames: int, rate: int, max_seconds: float) -> None:
    if frames > max_seconds * rate:
        detail = f"{name} lasts {frames / rate:,.0f} s or more; the limit is {max_seconds:,g} s"
        raise refusal("audio-over-limit", detail)


class AudioFile:
    """A path or some bytes whose framing has been checked. The file is open only during a call."""

    def __init__(self, source: Source, max_seconds: float) -> None:
        self._source = source
        self._name = source.name
        self._max_seconds = max_seconds
        self._data: Data = FileBytes(source.path) if source.path else (source.encoded or b"")
        with unchanged(self._data):
            self._container = inspect(self._data, self._name)

    def seconds(self) -> float:
        """The length of the segment, from headers where they can be trusted."""
        return self._segment_seconds(*self._length())

    def stated_seconds(self) -> float | None:
        """The length of the segment, or None if only decoding would tell."""
        try:
            return self._segment_seconds(*self._stated_length())
        except TryAv:
            return None

    def extent(self) -> Extent:
        """The whole recording's, for a source without a segment."""
        frames, rate = self._length()
        return Extent(frames / rate, rate)

    def _segment_seconds(self, frames: int, rate: int) -> float:
        start, stop = self._source.segment.span(rate, frames)
        return ((stop or 0) - start) / rate

    def _length(self) -> tuple[int, int]:
        try:
            return self._stated_length()
        except TryAv as reason:
            with unchanged(self._data), self._with_av(str(reason)) as file:
                return file.length()

    def _stated_length(self) -> tuple[int, int]:
        container = self._container
        if container.frames is not None and (container.pcm16 or container.needs_av):
            return container.frames, checked_rate(container.rate)
        with unchanged(self._data), open_sound(self._data, container, self._name) as sound:
            return sound.frames, checked_rate(sound.rate)

    def decode(self) -> tuple[Array, int]:
        """Frames by channels, as int16 or float32, and their rate."""
        with unchanged(self._data):
            if self._container.pcm16:
                return self._read_pcm16(*self._container.pcm16)
            try:
                with open_sound(self._data, self._container, self._name) as sound:
                    rate = checked_rate(sound.rate)
                    return sound.read(*self._span(sound.frames, sound.channels, rate)), rate
            except TryAv as reason:
                with self._with_av(str(reason)) as file:
                    return file.read(self._check_span)

    def _read_pcm16(self, offset: int, channels: int) -> tuple[Array, int]:
        rate = checked_rate(self._container.rate)
        start, stop = self._span(self._container.frames or 0, channels, rate)
        part = slice(offset + 2 * channels * start, offset + 2 * channels * stop)
        data = self._data
        pcm = memoryview(data)[part] if isinstance(data, bytes) else data[part]
        return np.frombuffer(pcm, "<i2").reshape(-1, channels), rate

    def _span(self, frames: int, channels: int, rate: int) -> tuple[int, int]:
        start, stop = self._source.segment.span(rate, frames)
        length = (stop or 0) - start
        self._check_span(length, channels, rate)
        return start, start + length

    def _check_span(self, frames: int, channels: int, rate: int) -> None:
        check_limit(self._name, frames, rate, self._max_seconds)
        check_size((frames, channels), 4)

    @contextmanager
    def _with_av(self, reason: str) -> Iterator[AvFile]:
        try:
            yield AvFile(self._av(reason), self._data, self._container, self._source)
        except NotAudio:
            if self._source.spare_decoder is not None:
                raise UseSpareDecoder from None
            detail = f"{self._name} is no audio that can be read ({reason})"
            raise refusal("audio-undecodable", detail) from None

    def _av(self, reason: str) -> object:
        try:
            return require("av", "av", f"{self._name} ({reason})")
        except CollationError:
            would_help = self._container.needs_av or _AV_MAGIC.match(self._data[:8])
            if would_help and self._source.spare_decoder is None:
                raise
            raise NotAudio from None
