"""Decoding with libsndfile, which is fast and always installed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from collators.audio import framing_ogg, mpeg_excerpts
from collators.audio.files import Cursor, Data, FileBytes
from collators.audio.framing import Container, Index, cut_short, is_placeholder, joined
from collators.diagnostics.errors import raise_if_shortage
from collators.padding.arrays import Array

_NO_COUNT = 2**62  # libsndfile reports an unknown length as the largest 64-bit integer.
# Given such a name, libsndfile would read any bytes as headerless audio.
_HEADERLESS = (".raw", ".au", ".snd", ".vox", ".vox6", ".vox8", ".gsm")
_CUT_IN_LOG = re.compile(r"(?:SSND|BODY|Data Size|data|riff) *: (\d+) \(should be (\d+)\)")
_SPHERE_COUNT = re.compile(rb"NIST_1A.*?sample_count -i (\d{1,18})", re.DOTALL)
_FLAC_HEADER = b"fLaC\0\0\0\x22"
# Every page is there, so if their times hold more than their sound, it was recorded that way.
_PAUSE = "an Ogg file with a pause in it"
_MOST_SPARE_SECONDS = 300  # An excerpt has a few pages more than its segment.


class TryAv(Exception):
    """libsndfile cannot decode this file whole; the argument says why."""


class SoundFile:
    """An open file, with a length that its framing agrees with."""

    def __init__(self, file: Any, data: Data, container: Container, name: str) -> None:
        self._file, self._data, self._container, self._name = file, data, container, name
        self.rate: int = file.samplerate
        self.channels: int = file.channels
        self.frames = self._checked_frames()

    def _checked_frames(self) -> int:
        frames, container = int(self._file.frames), self._container
        if frames >= _NO_COUNT:
            raise TryAv("a file that does not state its length")
        if container.frames is not None and container.index is not None:
            if frames < container.frames - container.slack:
                raise TryAv("an MP3 whose length libsndfile misjudges")
            # Without a header it guesses from the size, which cover art inflates.
            has_header = bool(self._data[container.index.header])
            return min(frames, container.frames) if has_header else container.frames
        if container.kind == "other":
            self._check_header()
        return frames

    def _check_header(self) -> None:
        # For these formats libsndfile notices a cut, but says so only in its log.
        for stated, present in _CUT_IN_LOG.findall(self._file.extra_info):
            if int(present) + 8 < int(stated) and not is_placeholder(int(stated)):
                raise cut_short(self._name, f"its header promises {int(stated):,} bytes")
        if self._file.format == "NIST" and (count := _SPHERE_COUNT.match(self._data[:1024])):
            promised, frames = int(count[1]), self._file.frames
            # Some writers count the samples of all channels.
            if promised > frames and promised != frames * self.channels:
                raise cut_short(self._name, f"its header promises {promised:,} samples")

    def read(self, start: int, stop: int) -> Array:
        """Frames by channels, as int16 or float32."""
        index = self._container.index
        # Nothing says where a FLAC ends, and a segment must not cost a search of the whole file.
        is_whole_flac = self._file.format == "FLAC" and (start, stop) == (0, self.frames)
        if is_whole_flac and self._data[:].count(_FLAC_HEADER) > 1:
            raise joined(self._name)
        # libsndfile's own seek is wrong near the end of an Ogg, and in an MP3 slow and noisy.
        if index is None:
            samples = self._read_in_place(start, stop)
        elif self._container.kind == "ogg":
            samples = self._read_ogg(index, start, stop)
        else:
            samples = self._read_mp3(index, start, stop)
        if len(samples) < stop - start - self._container.slack:
            if self._container.kind == "ogg":
                raise TryAv(_PAUSE)
            raise cut_short(self._name, f"{len(samples):,} of {stop - start:,} samples decode")
        return samples

    def _read_in_place(self, start: int, stop: int) -> Array:
        import soundfile

        file = self._file
        dtype = "int16" if file.subtype == "PCM_16" else "float32"
        try:
            if start and file.seekable():
                file.seek(start)
            elif start:
                for _ in file.blocks(2**16, frames=start):
                    pass
            samples: Array = file.read(stop - start, dtype, always_2d=True)
        except soundfile.LibsndfileError:
            if file.format != "FLAC":
                raise
            seen = f"it is damaged, or ends before its {file.frames:,} samples do"
            raise cut_short(self._name, seen) from None
        return samples

    def _read_mp3(self, index: Index, start: int, stop: int) -> Array:
        if start == 0 and stop <= self._file.frames:
            return self._read_in_place(start, stop)
        excerpt, passed = mpeg_excerpts.excerpt(self._data, index, start, stop)
        with _opened(Cursor(excerpt)) as file:
            samples: Array = file.read(stop - passed, "float32", always_2d=True)
        return samples[start - passed :]

    def _read_ogg(self, index: Index, start: int, stop: int) -> Array:
        # Vorbis may begin before time 0, which libsndfile gets wrong even in a whole file.
        if (start, stop) == (0, self.frames) and self._file.subtype == "OPUS":
            return self._read_in_place(start, stop)
        excerpt = framing_ogg.excerpt(self._data, index, start, stop, self.frames, self.rate)
        with _opened(Cursor(excerpt.contents)) as file:
            passed = excerpt.stop - file.frames
            is_in_place = passed <= start and excerpt.start in (None, passed)
            if not is_in_place or file.frames > stop - start + _MOST_SPARE_SECONDS * self.rate:
                raise TryAv(_PAUSE)
            samples: Array = file.read(dtype="float32", always_2d=True)
            if len(samples) < file.frames:
                raise TryAv(_PAUSE)
        return samples[start - passed : stop - passed]


@contextmanager
def open_sound(data: Data, container: Container, name: str) -> Iterator[SoundFile]:
    if container.needs_av:
        raise TryAv(container.needs_av)
    cursor = Cursor(data, container.patch)
    target: Any = cursor
    is_as_it_is = container.patch is None
    if isinstance(data, FileBytes) and is_as_it_is and not data.path.lower().endswith(_HEADERLESS):
        path = os.path.abspath(data.path)  # Never "-", which is stdin.
        target = os.fsencode(path) if os.name == "posix" else path
    with cursor.watched(), _opened(target) as file:
        yield SoundFile(file, data, container, name)


@contextmanager
def _opened(target: Any) -> Iterator[Any]:
    import soundfile

    try:
        with soundfile.SoundFile(target) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise_if_shortage(error)
        raise TryAv(f"libsndfile says: {error.error_string.rstrip('.')}") from None
