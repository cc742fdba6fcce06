"""Encoded audio to samples: libsndfile first, and PyAV where that fails or cannot be trusted."""

from __future__ import annotations

import io
import os
import re
import struct
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from collators.audio.containers import Container, cut_short, inspect
from collators.audio.segments import Extent
from collators.audio.sources import Bytes, Source, checked_rate, map_file
from collators.diagnostics.errors import CollationError, raise_if_shortage, refusal, require
from collators.padding.arrays import Array
from collators.padding.limits import check_size

_NO_COUNT = 2**62  # libsndfile reports an unknown length as the largest 64-bit integer.
# FFmpeg would also follow playlists to other files and to URLs.
_AV_FORMATS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,flac,matroska,mov,mp3,mpegts,ogg,w64,wav,wv"
_AV_OPTIONS = {"format_whitelist": _AV_FORMATS, "protocol_whitelist": "none"}
_AV_MAGIC = re.compile(rb"\x1aE\xdf\xa3|\xff[\xe0-\xff]|OggS|fLaC|RIFF|ID3|#!AMR|0&\xb2u|wvpk|MAC ")


class _TryAv(Exception):
    """libsndfile cannot decode this file whole; the argument says why."""


def check_limit(name: str, frames: int, rate: int, max_seconds: float) -> None:
    if frames > max_seconds * rate:
        detail = f"{name} lasts {frames / rate:,.0f} s or more; the limit is {max_seconds:,g} s"
        raise refusal("audio-over-limit", detail)


class AudioFile:
    """A path or some bytes whose framing has been checked."""

    def __init__(self, source: Source, max_seconds: float) -> None:
        self._source = source
        self._name = source.name
        self._max_seconds = max_seconds
        self._mapped: Bytes | None = None
        self._container: Container = inspect(self._data, self._name)

    @property
    def _data(self) -> Bytes:
        if self._source.path is None:
            return self._source.encoded or b""
        if self._mapped is None:
            self._mapped = map_file(self._source.path)
        return self._mapped

    def close(self) -> None:
        """Let go of the file until it is needed again."""
        self._mapped = None

    def seconds(self) -> float:
        """The length of the segment, from headers where they can be trusted."""
        if (stated := self.stated_seconds()) is not None:
            return stated
        samples, rate = self.decode()
        return len(samples) / rate

    def stated_seconds(self) -> float | None:
        """The length of the segment, or None if only decoding would tell."""
        if (stated := self._stated_frames()) is None:
            return None
        frames, rate = stated
        start, stop = self._source.segment.span(rate, frames)
        return ((stop or 0) - start) / rate

    def extent(self) -> Extent:
        """The whole recording's, for a source without a segment."""
        if (stated := self._stated_frames()) is None:
            samples, rate = self.decode()
            return Extent(len(samples) / rate, rate)
        return Extent(stated[0] / stated[1], stated[1])

    def _stated_frames(self) -> tuple[int, int] | None:
        container = self._container
        frames, rate = container.frames, container.rate
        if frames is None or rate is None or (container.slack and not container.needs_av):
            try:
                with self._open() as file:
                    frames, rate = self._frames_in(file), file.samplerate
            except _TryAv:
                return None
        return frames, checked_rate(rate)

    def decode(self) -> tuple[Array, int]:
        """Frames by channels, as int16 or float32, and their rate."""
        if self._container.pcm16:
            offset, channels = self._container.pcm16
            rate = checked_rate(self._container.rate)
            start, stop = self._span(rate, self._container.frames or 0, channels)
            count, offset = (stop - start) * channels, offset + 2 * start * channels
            return np.frombuffer(self._data, "<i2", count, offset).reshape(-1, channels), rate
        try:
            return self._with_soundfile()
        except _TryAv as reason:
            return self._with_av(str(reason))

    def _span(self, rate: int, frames: int, channels: int) -> tuple[int, int]:
        start, stop = self._source.segment.span(rate, frames)
        length = (stop or 0) - start
        check_limit(self._name, length, rate, self._max_seconds)
        check_size((length, channels), 4)
        return start, start + length

    def _open(self) -> Any:
        import soundfile

        if self._container.needs_av:
            raise _TryAv(self._container.needs_av)
        target: Any = self._source.path
        if (at := self._container.unsized) is not None:
            order = ">I" if self._data[:4] == b"RIFX" else "<I"
            size = struct.pack(order, min(len(self._data) - at - 4, 2**32 - 1))
            target = _QuietBytes(self._data[:at] + size + self._data[at + 4 :])
        elif target is None or target.lower().endswith(_HEADERLESS):
            target = _QuietBytes(self._data)
        elif os.name == "posix":
            target = os.fsencode(os.path.abspath(target))  # Any bytes, and never "-" for stdin.
        try:
            return soundfile.SoundFile(target)
        except soundfile.LibsndfileError as error:
            raise_if_shortage(error)
            raise _TryAv(f"libsndfile says: {error.error_string.rstrip('.')}") from None

    def _frames_in(self, file: Any) -> int:
        """The file's length, or a refusal if its header promises more than there is."""
        if file.frames >= _NO_COUNT:
            raise _TryAv("a file that does not state its length")
        if self._container.frames is not None:
            # Cover art inflates libsndfile's estimate for an MP3.
            if file.frames < self._container.frames - self._container.slack:
                raise _TryAv("an MP3 whose length libsndfile misjudges")
            return int(min(file.frames, self._container.frames))
        if self._container.kind == "other":
            # For these formats libsndfile notices a cut, but says so only in its log.
            for stated, present in _CUT_IN_LOG.findall(file.extra_info):
                if int(present) + 8 < int(stated) < 2**31 - 2**12:
                    raise cut_short(self._name, f"its header promises {int(stated):,} bytes")
            count = re.search(
                rb"\ANIST_1A.*?sample_count -i (\d{1,18})", self._data[:1024], re.DOTALL
            )
            # Some writers count the samples of all channels.
            if count and file.frames < int(count[1]) != file.frames * file.channels:
                raise cut_short(self._name, f"its header promises {int(count[1]):,} samples")
        return int(file.frames)

    def _with_soundfile(self) -> tuple[Array, int]:
        import soundfile

        with self._open() as file:
            rate = checked_rate(file.samplerate)
            start, stop = self._span(rate, self._frames_in(file), file.channels)
            # Seeking in an MP3 is exact only after a run-up.
            run_up = min(start, rate) if self._container.kind == "mp3" else 0
            dtype = "int16" if file.subtype == "PCM_16" else "float32"
            try:
                if start:
                    file.seek(start - run_up)
                samples = file.read(stop - start + run_up, dtype, always_2d=True)[run_up:]
            except soundfile.LibsndfileError as error:
                if file.format == "FLAC":
                    seen = f"it is damaged, or ends before its {file.frames:,} samples do"
                    raise cut_short(self._name, seen) from None
                raise _TryAv(f"libsndfile says: {error.error_string.rstrip('.')}") from None
        if len(samples) < stop - start - self._container.slack:
            raise cut_short(self._name, f"{len(samples):,} of {stop - start:,} samples decode")
        return samples, rate

    def _with_av(self, reason: str) -> tuple[Array, int]:
        unknown = refusal(
            "audio-undecodable", f"{self._name} is no audio that can be read ({reason})"
        )
        try:
            av = require("av", "av", f"{self._name} ({reason})")
        except CollationError:
            if self._container.needs_av or _AV_MAGIC.match(self._data[:4]):
                raise
            raise unknown from None
        kept: list[Array] = []
        position = rate = 0
        try:
            with closing(self._av_blocks(av)) as blocks:
                for block, rate in blocks:
                    start, stop = self._source.segment.span(checked_rate(rate), None)
                    end = None if stop is None else max(stop - position, 0)
                    if len(part := block[max(start - position, 0) : end]):
                        kept.append(part)
                    position += len(block)
                    if stop is not None and position >= stop:
                        check_limit(self._name, stop - start, rate, self._max_seconds)
                        break
                    check_limit(self._name, position - start, rate, self._max_seconds)
                    check_size((position - start, block.shape[1]), 4)
        except av.FFmpegError:
            if position:
                raise cut_short(
                    self._name, f"it is damaged after {position / rate:.2f} s"
                ) from None
            raise unknown from None
        if not position:
            raise unknown
        self._source.segment.span(rate, position)
        return np.concatenate(kept or [np.zeros((0, 1), np.float32)]), rate

    def _av_blocks(self, av: Any) -> Generator[tuple[Array, int], None, None]:
        """Every block, and at the end a refusal if they fall short of the stated length."""
        path = self._source.path
        # Before PyAV 19, a tag that is not UTF-8 is an error unless this is passed.
        lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        with (
            _QuietBytes(self._data) if path is None else open(path, "rb") as file,
            av.open(file, "r", options=_AV_OPTIONS, **lenient) as container,
        ):
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise refusal("audio-undecodable", f"{self._name} has no audio track")
            stream = container.streams.audio[0]
            layouts, decoded, rate = set(), 0, 1
            for frame in self._av_frames(av, container.demux(stream)):
                block, rate = _as_floats(frame), frame.sample_rate
                layouts.add((rate, block.shape[1]))
                if len(layouts) > 1:
                    detail = f"{self._name} changes its sampling rate or channels midway"
                    raise refusal("audio-undecodable", detail)
                decoded += len(block)
                yield block, rate
            stated = None
            if self._container.frames is not None:
                stated = (self._container.frames - self._container.slack) / rate
            elif "matroska" in container.format.name and len(container.streams) == 1:
                stated = (container.duration or 0) / av.time_base - 0.15
            if stated and decoded and decoded / rate < stated:
                raise cut_short(
                    self._name, f"{decoded / rate:.2f} s of {stated:.2f} s or more decode"
                )

    def _av_frames(self, av: Any, packets: Any) -> Iterator[Any]:
        for packet in packets:
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                # The tags between joined MP3s arrive as packets. Real losses show in the total.
                if self._container.kind != "mp3":
                    raise


# Given such a name, libsndfile would read any bytes as headerless audio.
_HEADERLESS = (".raw", ".au", ".snd", ".vox", ".vox6", ".vox8", ".gsm")
_CUT_IN_LOG = re.compile(r"(?:SSND|Data Size|data|riff) *: (\d+) \(should be (\d+)\)")


class _QuietBytes(io.BytesIO):
    """A damaged header can make libsndfile seek before the start, inside a C callback."""

    def seek(self, position: int, whence: int = 0) -> int:
        try:
            return super().seek(position, whence)
        except (ValueError, OverflowError):
            return self.tell()


def _as_floats(frame: Any) -> Array:
    channels = len(frame.layout.channels)
    kind = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
    dtype = np.dtype(kind[frame.format.name.removesuffix("p")])
    count = frame.samples * (1 if frame.format.is_planar else channels)
    planes = [np.frombuffer(plane, dtype, count) for plane in frame.planes]
    with np.errstate(over="ignore"):
        block = np.stack(planes, axis=1).reshape(-1, channels).astype(np.float32)
    if dtype.kind == "f":
        return block
    return (block - 128 * (dtype.kind == "u")) / np.float32(2 ** (8 * dtype.itemsize - 1))
