"""A file that is read through a memory map, and that someone else may write to meanwhile."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from collators.audio.sources import reading
from collators.diagnostics.errors import CollationError, refusal
from collators.padding.arrays import Array

LARGE = 2**15  # Bytes. From here on, a system call costs little beside the copy.
# Linux reads less than 2 GB at once.
_READ_BY_CALL = range(LARGE, 2**30) if hasattr(os, "pread") else range(0)


class MappedFile:
    """It keeps the file that it opened, even if that is renamed, replaced or deleted.

    Touching the map of a file that was cut kills the process. So call `check` before each read,
    and again after it, and hand out nothing but copies.

    Attributes:
        data: The file's bytes, as an Arrow buffer.
        writes: How often the file was found written to, and yet of the same size and head.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.writes = path, 0
        self._file = _open(path)
        self._descriptor = self._file.fileno()
        status = os.fstat(self._descriptor)
        self._stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        self.data = self._file.read_buffer()
        self._size, self._address, self._head = self.data.size, self.data.address, b""

    def know_by(self, head_size: int) -> None:
        """Say how many of its first bytes tell it from any other file."""
        self._head = self.data[:head_size].to_pybytes()

    def check(self) -> None:
        """Refuse a file that is another by now."""
        status = os.fstat(self._descriptor)
        stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if stamp == self._stamp:
            return
        if status.st_size != self._size or self._bytes(0, len(self._head)) != self._head:
            raise self.rewritten()
        # A rename or a change of owner moves only the last of the three.
        self.writes += stamp[:2] != self._stamp[:2]
        self._stamp = stamp

    def rewritten(self) -> CollationError:
        fix = (
            "open the store again; to replace one that is in use, move the new file over it "
            "or write with overwrite=True"
        )
        return refusal("bad-file", f"{self.path} was written over while in use", fix=fix)

    def copy_of(self, view: Array, dtype: Any) -> Array:
        """Large values bypass the map, since reading them is when a cut is most likely to come."""
        if view.nbytes in _READ_BY_CALL and view.flags.c_contiguous:
            offset = view.ctypes.data - self._address
            if 0 <= offset < self._size:
                read = np.frombuffer(self._bytes(offset, view.nbytes), view.dtype)
                self.check()  # The next value may come through the map.
                return read.reshape(view.shape).astype(dtype, copy=False)
        return view.astype(dtype)

    def _bytes(self, offset: int, size: int) -> bytes:
        if not hasattr(os, "pread"):  # On Windows, where a mapped file cannot be cut.
            return bytes(self.data[offset : offset + size])
        read = os.pread(self._descriptor, size, offset)
        if len(read) < size:
            raise self.rewritten()
        return read


def _open(path: Path) -> Any:
    import pyarrow as pa

    with reading(str(path)):
        return pa.memory_map(os.fsencode(path))
