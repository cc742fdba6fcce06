"""`load`: any source of audio to mono float32 at one rate."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from collators.audio.decoding import AudioFile, UseSpareDecoder, check_limit
from collators.audio.rows import source_in
from collators.audio.samples import check_level, frames_by_channels, pcm_width, resample, to_mono
from collators.audio.segments import Extent
from collators.audio.sources import Source, checked_rate, with_segment
from collators.audio.strays import strays
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import (
    CollationError,
    check_count,
    error_from,
    raise_if_shortage,
    refusal,
    warn,
)
from collators.diagnostics.wording import brief, count, describe_error
from collators.padding.arrays import Array
from collators.protocols import Cell, takes_cells

MAX_SECONDS = 2 * 60 * 60.0
# torchcodec's decoders are not thread-safe, and two rows may share one.
_ONE_DECODER_AT_A_TIME = threading.Lock()


class Clip(NamedTuple):
    samples: Array
    notes: list[Diagnostic]


@dataclass(frozen=True)
class Loader:
    """The settings of `load`, for use on many sources."""

    sampling_rate: int = 16_000
    source_rate: int | None = None
    pcm_bits: int | None = None
    channel: int | None = None
    max_seconds: float = MAX_SECONDS
    any_scale: bool = False
    #: Leave mono 16-bit samples at the right rate as they are, at half the memory.
    keeps_pcm: bool = False

    def __post_init__(self) -> None:
        checked_rate(self.sampling_rate)
        check_count("channel", self.channel, least=0)
        if self.pcm_bits not in (None, *range(8, 33)):
            raise refusal("bad-option", f"pcm_bits is {brief(self.pcm_bits)}; it takes 8 to 32")
        if not (isinstance(self.max_seconds, Real) and float(self.max_seconds) > 0):
            raise refusal("bad-option", f"max_seconds is {brief(self.max_seconds)}; it must be > 0")

    def source_in(self, row: Mapping[Any, Any], value: Any) -> Source:
        return source_in(row, value, self._extent)

    def open(self, source: Source) -> AudioFile | None:
        """The source's file with its framing checked, or None for audio that is in memory."""
        is_encoded = source.samples is None and source.decoder is None
        return AudioFile(source, self.max_seconds) if is_encoded else None

    def read(self, source: Source, opened: AudioFile | None = None) -> Clip:
        if file := opened or self.open(source):
            try:
                array, rate = file.decode()
            except UseSpareDecoder:
                with _ONE_DECODER_AT_A_TIME:
                    return self.read(_by_spare_decoder(source))
            bits = pcm_width(array, None)
        else:
            array, rate = self._in_memory(source)
            bits = pcm_width(array, self.pcm_bits)
        if source.channels and self.channel is None:
            array = _only(source.channels, array)
        notes: list[Diagnostic] = []
        lower_rate = self._cast_rate(source, rate)
        is_mono_pcm = (array.dtype.type, bits, array.shape[1]) == (np.int16, 16, 1)
        if self.keeps_pcm and is_mono_pcm and rate == self.sampling_rate and not lower_rate:
            mono = array[:, 0].copy()  # A view would be read-only, or the caller's own.
        else:
            mono = to_mono(array, bits, self.channel, notes)
        check_level(mono, notes, self.any_scale)
        if lower_rate:
            mono, rate = resample(mono, rate, lower_rate), lower_rate
        samples = resample(mono, rate, self.sampling_rate)
        if not len(samples):
            raise refusal("audio-too-short", "it is shorter than one sample at the model's rate")
        return Clip(samples, notes)

    def _cast_rate(self, source: Source, rate: int) -> int | None:
        """The rate that a dataset's column is cast to, if going through it loses frequencies."""
        asked = source.cast and source.cast.rate
        return checked_rate(asked) if asked and asked < min(rate, self.sampling_rate) else None

    def seconds(self, source: Source) -> float:
        if file := self.open(source):
            try:
                return file.seconds()
            except UseSpareDecoder:
                source = _by_spare_decoder(source)
        array, rate = self._in_memory(source)
        return len(array) / rate

    def stated_seconds(self, source: Source, opened: AudioFile | None) -> float | None:
        """The length, if it is known without decoding or converting a sample."""
        if opened is not None:
            return opened.stated_seconds()
        if source.decoder is not None:
            whole = _stated_by(source.decoder)
        else:
            shape = [size for size in getattr(source.samples, "shape", ()) if size != 1]
            if len(shape) != 1:  # Channels, or features by mistake: loading tells which.
                return None
            whole = shape[0] / checked_rate(
                self.source_rate if source.rate is None else source.rate
            )
        return min(whole - source.segment.offset, source.segment.duration or whole)

    def _extent(self, source: Source) -> Extent:
        if file := self.open(source):
            try:
                return file.extent()
            except UseSpareDecoder:
                source = _by_spare_decoder(source)
        rate = getattr(getattr(source.decoder, "metadata", None), "sample_rate", None)
        if rate and (seconds := _stated_by(source.decoder)):
            return Extent(seconds, rate)
        array, rate = replace(self, max_seconds=np.inf)._in_memory(source)
        return Extent(len(array) / rate, rate)

    def _in_memory(self, source: Source) -> tuple[Array, int]:
        samples, rate = source.samples, source.rate
        if source.decoder is not None:
            check_limit(source.name, int(_stated_by(source.decoder)), 1, self.max_seconds)
            try:
                decoded = source.decoder.get_all_samples()
            except (RuntimeError, ValueError) as error:
                raise_if_shortage(error)
                raise refusal("audio-undecodable", describe_error(error)) from None
            # The metadata's rate is the file's, before the decoder resamples.
            samples, rate = decoded.data, decoded.sample_rate
        array = frames_by_channels(samples)
        rate = checked_rate(self.source_rate if rate is None else rate)
        array = array[slice(*source.segment.span(rate, len(array)))]
        check_limit(source.name, len(array), rate, self.max_seconds)
        return array, rate


def _by_spare_decoder(source: Source) -> Source:
    return replace(source, path=None, encoded=None, cast=None, decoder=source.spare_decoder)


def _only(channels: tuple[int, ...], array: Array) -> Array:
    """Some channels. A mono file is taken to be that channel already."""
    present = array.shape[1]
    if present == 1:
        return array
    if max(channels) >= present:
        detail = f"the row asks for channel {max(channels)}; it has {count(present, 'channel')}"
        raise refusal("bad-segment", detail, fix="count channels from 0, or set channel=")
    return array[:, channels]


def _stated_by(decoder: Any) -> float:
    """The seconds that a torchcodec decoder says it holds, or 0."""
    return float(getattr(getattr(decoder, "metadata", None), "duration_seconds", None) or 0)


@takes_cells
def load(
    source: Any,
    sampling_rate: int = 16_000,
    *,
    offset: float | None = None,
    duration: float | None = None,
    channel: int | None = None,
    source_rate: int | None = None,
    pcm_bits: int | None = None,
    max_seconds: float = MAX_SECONDS,
) -> Array:
    """Read audio as one channel of float32 samples at `sampling_rate`.

    A file that is cut short or damaged raises a `CollationError`. It never gives a shorter clip.

    >>> stereo = np.tile(np.int16([[8192], [-8192]]), (4000, 2))
    >>> load((stereo, 8000), sampling_rate=16000).shape
    (16000,)

    Args:
        source: A local path, bytes, a binary file, an `(array, rate)` pair, a dict from
            `datasets`, a torchcodec decoder, or an array if `source_rate` is given.
        sampling_rate: The rate of the result.
        offset: Where a segment starts, in seconds.
        duration: How long the segment is, in seconds.
        channel: The channel to take. By default, the mean of all.
        source_rate: The rate of samples that come without one.
        pcm_bits: The width of integer samples whose dtype does not tell it.
        max_seconds: Longer audio is refused.
    """
    loader = Loader(sampling_rate, source_rate, pcm_bits, channel, max_seconds)
    row, value = (source.row, source.value) if isinstance(source, Cell) else ({}, source)
    found = with_segment(loader.source_in(row, value), offset, duration)
    place = None if found.name == Source.name else found.name
    try:
        samples, notes = loader.read(found)
    except CollationError as error:
        raise error_from(error.diagnostics, place) from None
    if notes:
        warn(notes, place)
    for column, fix in strays(row, len(samples) / sampling_rate, sampling_rate):
        source.report_unused(column, fix)
    # Never a view of the caller's array, nor one that keeps a longer array alive.
    is_whole = samples.base is None or getattr(samples.base, "nbytes", 0) == samples.nbytes
    is_ours = found.samples is None and found.decoder is None
    return samples if is_whole and is_ours and samples.flags.writeable else np.array(samples)


def duration(source: Any, *, source_rate: int | None = None) -> float:
    """The length in seconds of anything that `load` takes.

    It comes from a file's headers. The file is decoded only if those cannot be trusted.
    """
    loader = Loader(source_rate=source_rate)
    return loader.seconds(loader.source_in({}, source))
