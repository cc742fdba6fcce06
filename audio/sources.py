"""The many things that people call audio, told apart without decoding them."""

from __future__ import annotations

import math
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import raise_if_shortage, refusal
from collators.diagnostics.wording import brief, listing
from collators.padding.arrays import is_tensor
from collators.padding.limits import check_size

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# How datasets names a file in an archive.
_ZIPPED = re.compile(r"zip://(?P<member>[^\0]+?)::(?:file://)?(?P<archive>[^\0]+)")
_RATES = (1_000, 1_000_000)
SEGMENT_SLACK = 0.05  # Seconds. Manifests round their durations.


@dataclass(frozen=True)
class Segment:
    """A part of a recording, in seconds."""

    offset: float = 0.0
    duration: float | None = None

    @classmethod
    def of(cls, offset: Any, duration: Any) -> Segment:
        start = 0.0 if offset is None else as_number(offset)
        length = None if duration is None else as_number(duration)
        if not (0 <= start < 1e9 and (length is None or 0 < length < 1e9)):
            raise refusal("bad-segment", f"offset is {brief(offset)}, duration {brief(duration)}")
        return cls(start, length)

    def span(self, rate: int, frames: int | None) -> tuple[int, int | None]:
        """The first frame and the one past the last, in a recording of `frames`, if known."""
        start = round(self.offset * rate)
        stop = None if self.duration is None else start + round(self.duration * rate)
        if frames is None:
            return start, stop
        if (start and start >= frames) or (stop or 0) > frames + SEGMENT_SLACK * rate:
            end = "its end" if stop is None else f"{stop / rate:.2f} s"
            detail = f"asked for {self.offset:.2f} s to {end}; it lasts {frames / rate:.2f} s"
            raise refusal("bad-segment", detail)
        return start, frames if stop is None else min(stop, frames)


class Cast(NamedTuple):
    """How a `datasets.Audio` column asks to be decoded. Without a track, it takes FFmpeg's best."""

    rate: int | None
    track: int | None


class CastAudio(dict[str, Any]):
    """The `{"bytes", "path"}` of a `datasets.Audio` column, which knows that column's cast."""

    cast: Cast | None = None


@dataclass(frozen=True)
class Source:
    """Exactly one of `path`, `encoded`, `samples` and `decoder` is set.

    `spare_decoder` is datasets' decoder of the same file, for a format that we cannot read.
    """

    path: str | None = None
    encoded: bytes | None = None
    samples: Any = None
    decoder: Any = None
    rate: Any = None
    segment: Segment = Segment()
    channels: tuple[int, ...] = ()
    name: str = "the audio"
    cast: Cast | None = None
    spare_decoder: Any = None


def with_segment(source: Source, offset: Any, length: Any) -> Source:
    if offset is None and length is None:
        return source
    return replace(source, segment=Segment.of(offset, length))


def is_local(path: str) -> bool:
    """Whether it is neither a URL nor one of Kaldi's shell pipes."""
    return not (_URL.match(path) or path.rstrip().endswith("|"))


def identify(value: Any) -> Source:
    """The source that a value stands for. Anything that is no audio is refused."""
    if isinstance(value, (str, os.PathLike)):
        return _from_path(os.fsdecode(value))
    if isinstance(value, (bytes, bytearray, memoryview)):
        return Source(encoded=bytes(value))
    # Before any test for a mapping: datasets' decoders can be indexed, but raise on `in`.
    if hasattr(value, "get_all_samples"):
        return _from_decoder(value)
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if hasattr(value, "read"):
        return Source(encoded=_contents(value), name=str(getattr(value, "name", "the audio")))
    return _from_samples(value)


def _from_path(path: str) -> Source:
    if not is_local(path):
        raise refusal("not-local", f"{path[:200]} is a URL or a command")
    if "\0" in path or not path.strip():
        raise refusal("not-audio", f"{brief(path)} is no path")
    return Source(path=path, name=path)


def _from_samples(value: Any) -> Source:
    """Samples alone, or in a pair with their rate."""
    if isinstance(value, (tuple, list)) and len(value) == 2:
        for samples, rate in (value, value[::-1]):  # SciPy puts the rate first.
            if _is_samples(samples) and not _is_samples(rate):
                return Source(samples=samples, rate=rate)
    if _is_samples(value):
        return Source(samples=value)
    raise refusal("missing-value" if value is None else "not-audio", f"found {brief(value)}")


def _from_mapping(value: Mapping[Any, Any]) -> Source:
    # Samples, then bytes, then the path: datasets' paths often exist only inside an archive.
    key = next((key for key in ("array", "bytes", "path") if value.get(key) is not None), None)
    if key is None or isinstance(value[key], Mapping):
        detail = f"found a dict with {listing(value)}, and no array, bytes or path in it"
        raise refusal("not-audio", detail)
    if key == "array":
        source = Source(samples=value[key], rate=value.get("sampling_rate"))
    elif key == "path" and (zipped := _in_local_zip(value[key])):
        source = Source(encoded=_unzipped(zipped["archive"], zipped["member"]))
    else:
        source = identify(value[key])
    if isinstance(value, CastAudio):
        source = replace(source, cast=value.cast)
    if isinstance(value.get("path"), (str, os.PathLike)):
        source = replace(source, name=os.fsdecode(value["path"]))
    return source


def _from_decoder(decoder: Any) -> Source:
    """The file behind one of datasets' decoders, which is then checked and read like any other."""
    # Neither datasets nor torchcodec has a public name for what the decoder was made from.
    stored = getattr(decoder, "_hf_encoded", None)
    rate = getattr(decoder, "_desired_sample_rate", None)
    if not (stored and rate):
        return Source(decoder=decoder)
    path = stored["path"]
    if stored["bytes"] is None and not (_in_local_zip(path) or os.path.isfile(path)):
        return Source(decoder=decoder)  # Remote or deleted: only the decoder can reach it.
    cast = Cast(rate, decoder.stream_index)
    return replace(_from_mapping(stored), cast=cast, spare_decoder=decoder)


def _in_local_zip(path: Any) -> re.Match[str] | None:
    match = _ZIPPED.fullmatch(path) if isinstance(path, str) else None
    return match if match and is_local(match["archive"]) else None


def _unzipped(archive: str, member: str) -> bytes:
    with reading(archive):
        try:
            with zipfile.ZipFile(archive) as opened:
                check_size((opened.getinfo(member).file_size,), 1)
                return opened.read(member)
        except KeyError:
            raise refusal("file-unreadable", f"{archive} has no {member}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise refusal("file-unreadable", f"{member} in {archive}: {error}") from None


def _is_samples(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) or is_tensor(value)
    return value.ndim > 0 if is_array else isinstance(value, (list, tuple))


def _contents(file: Any) -> bytes:
    """The whole file, left where it was so that the next epoch can read it too."""
    try:
        can_seek = hasattr(file, "seekable") and file.seekable()
        position = file.tell() if can_seek else None
        if position is not None:
            file.seek(0)
        contents = file.read()
        if position is not None:
            file.seek(position)
    except (OSError, ValueError) as error:
        raise_if_shortage(error)
        raise refusal("not-audio", f"the file object cannot be read as bytes: {error}") from None
    if not isinstance(contents, bytes):
        raise refusal("not-audio", "the file is open as text", fix='open it with mode "rb"')
    return contents


def as_number(value: Any) -> float:
    """NaN for anything that is none."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    usable = isinstance(value, Real) and not isinstance(value, bool) and -1e18 < float(value) < 1e18
    return float(value) if usable else math.nan


def checked_rate(rate: Any) -> int:
    if type(rate) is int and _RATES[0] <= rate <= _RATES[1]:
        return rate
    number = as_number(rate)
    if not (_RATES[0] <= number <= _RATES[1] and number.is_integer()):
        detail = "none is stated" if rate is None else f"{brief(rate)} is no rate in hertz"
        raise refusal("unknown-sampling-rate", detail)
    return int(number)


@contextmanager
def reading(path: str) -> Iterator[os.stat_result]:
    """A regular file's status. A failure to open or read it inside becomes a refusal."""
    try:
        # Opening a named pipe would wait for ever.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise refusal("file-unreadable", f"{path} is a folder or a device, not a file")
        yield status
    except FileNotFoundError:
        raise refusal("file-unreadable", f"{path} is missing") from None
    except (OSError, UnicodeError) as error:
        raise_if_shortage(error)
        reason = getattr(error, "strerror", None) or error
        raise refusal("file-unreadable", f"{path}: {reason}") from None
