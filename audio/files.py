"""The bytes of an audio file, which another program may rewrite while they are read."""

from __future__ import annotations

import io
import os
import re
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from collators.audio.sources import reading
from collators.diagnostics.errors import CollationError, refusal

_READ_AHEAD = 2**14
_SEARCH_STEP = 2**12
_LONGEST_MATCH = 16
_CLOCK_TICK = 0.02  # Seconds between two times that a file system can tell apart.
_COARSE_CLOCK_TICK = 2.0  # On one that keeps whole seconds.


class Data(Protocol):
    """What `bytes` and `FileBytes` have in common."""

    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> bytes: ...


class FileBytes:
    """A file that is sliced like `bytes`.

    It is read and not mapped, because a mapped file that shrinks kills the process with SIGBUS.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: io.FileIO | None = None
        self._buffer, self._buffer_start = b"", 0
        with reading(path) as status:
            self._status = status

    def __len__(self) -> int:
        return self._status.st_size

    def __getitem__(self, part: slice, /) -> bytes:
        start, stop, _ = part.indices(self._status.st_size)
        first, last = start - self._buffer_start, stop - self._buffer_start
        if 0 <= first <= last <= len(self._buffer):
            return self._buffer[first:last]
        if stop - start > _READ_AHEAD:
            return self._read(start, stop - start)
        self._buffer, self._buffer_start = self._read(start, _READ_AHEAD), start
        return self._buffer[: max(stop - start, 0)]

    def _read(self, start: int, size: int) -> bytes:
        size = min(size, len(self) - start)
        try:
            if self._file is None:
                self._file = io.FileIO(self.path)
            self._file.seek(start)
            found = self._file.read(size)
            while len(found) < size and (more := self._file.read(size - len(found))):
                found += more
        except OSError:
            with reading(self.path):
                raise
        if len(found) < size:
            raise self._changed()
        return found

    def check_unchanged(self) -> None:
        try:
            now = os.stat(self.path)
        except FileNotFoundError:
            raise self._changed() from None
        if (now.st_size, now.st_mtime_ns) != (self._status.st_size, self._status.st_mtime_ns):
            raise self._changed()

    def _changed(self) -> CollationError:
        fix = "let the program that writes it finish, and try again"
        return refusal("file-unreadable", f"{self.path} changed while it was read", fix=fix)

    def version(self) -> Hashable | None:
        """Something that any later write changes, or None if the file is too fresh for that."""
        status = self._status
        age = time.time() - status.st_ctime
        if status.st_ctime.is_integer() and abs(age) < _COARSE_CLOCK_TICK:
            return None
        if 0 <= age < _CLOCK_TICK:
            # A write within the same tick would leave the times as they are.
            time.sleep(_CLOCK_TICK - age)
            self._buffer = b""
        times = (status.st_mtime_ns, status.st_ctime_ns)
        return self.path, status.st_dev, status.st_ino, status.st_size, times

    def close(self) -> None:
        """Let go of the file until it is read again."""
        if self._file is not None:
            self._file.close()
        self._file, self._buffer = None, b""


@contextmanager
def unchanged(data: Data) -> Iterator[None]:
    """Read, and then close. What came from a file that changed meanwhile is not to be believed."""
    if not isinstance(data, FileBytes):
        yield
        return
    try:
        yield
    except Exception:
        data.check_unchanged()
        raise
    finally:
        data.close()
    data.check_unchanged()


def version_of(data: Data) -> Hashable | None:
    """A key under which to remember things about these bytes, if they are worth it."""
    if len(data) < 2**17:
        return None
    return data.version() if isinstance(data, FileBytes) else (len(data), hash(data))


def find(data: Data, pattern: re.Pattern[bytes], start: int, stop: int) -> int | None:
    """Where a short pattern first begins, from `start` and before `stop`."""
    for position in range(start, stop, _SEARCH_STEP):
        size = min(_SEARCH_STEP, stop - position)
        match = pattern.search(data[position : position + size + _LONGEST_MATCH])
        if match and match.start() < size:
            return position + match.start()
    return None


class Patch(NamedTuple):
    """Bytes that a decoder is to see in place of the file's."""

    position: int
    replacement: bytes


class Cursor:
    """Data as a file, for a decoder. It never raises, since C code is calling."""

    def __init__(self, data: Data, patch: Patch | None = None) -> None:
        self.data, self._patch, self._position = data, patch, 0
        self.failure: Exception | None = None

    def read(self, size: int) -> bytes:
        start = self._position
        try:
            found = self.data[start : start + size]
        except (CollationError, OSError) as error:
            self.failure = error
            return b""
        self._position += len(found)
        if self._patch is None or start >= self._patch.position + len(self._patch.replacement):
            return found
        patched = bytearray(found)
        for index, byte in enumerate(self._patch.replacement, self._patch.position - start):
            if 0 <= index < len(patched):
                patched[index] = byte
        return bytes(patched)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self.data))[whence]
        if 0 <= position < 2**63:  # A damaged header can point anywhere.
            self._position = position
        return self._position

    def tell(self) -> int:
        return self._position

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Raise what a read met, which the decoder took for the end of the file."""
        try:
            yield
        finally:
            if self.failure is not None:
                raise self.failure
