"""A file's name and its bytes, with or without gzip around them."""

from __future__ import annotations

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from collators.audio.sources import reading
from collators.diagnostics.errors import CollationError, refusal
from collators.padding.limits import check_size

GZIP = b"\x1f\x8b"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
_BLOCK = 2**20


def bad_file(path: Path, line: int | None, detail: str, fix: str = "") -> CollationError:
    place = f"{path}, line {line}" if line else path
    return refusal("bad-file", f"{place}: {detail}", fix=fix)


def unzipped_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def suffix_of(path: Path) -> str:
    """
    >>> suffix_of(Path("train.TSV.gz")), suffix_of(Path("a.tfrecord-00000-of-00002"))
    ('.tsv', '.tfrecord')
    """
    return unzipped_name(path).suffix.lower().partition("-0")[0]


def stem_of(path: Path) -> str:
    return unzipped_name(path).stem


def plain_or_zipped(path: Path) -> Path:
    """A companion file, which may have been compressed."""
    zipped = path.with_name(f"{path.name}.gz")
    return zipped if zipped.is_file() and not path.exists() else path


def natural_order(path: Path) -> list[Any]:
    """
    >>> [path.name for path in sorted(map(Path, ["a10", "a9"]), key=natural_order)]
    ['a9', 'a10']
    """
    parts = re.split("([0-9]+)", path.as_posix())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """It is refused if it was written to while it was open."""
    with reading(str(path)), path.open("rb") as file:
        before = state_of(file)
        yield file
        check_unchanged(path, file, before)


def state_of(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def check_unchanged(path: Path, file: BinaryIO, before: tuple[int, int]) -> None:
    if state_of(file) != before:
        fix = "wait until it is written, and read it again"
        raise bad_file(path, None, "it was changed while it was being read", fix)


def contents(path: Path, any_size: bool = False) -> bytes:
    """The whole file, unzipped. A copy, so that no later change to the file reaches its rows."""
    with opened(path) as file:
        is_zipped = file.read(len(GZIP)) == GZIP
        file.seek(0)
        if is_zipped:
            return _unzipped(file, path)
        size, _ = state_of(file)
        if not any_size:
            check_size((size,), 1, path.name)
        return file.read(size)


def _unzipped(file: BinaryIO, path: Path) -> bytes:
    whole, stream = io.BytesIO(), gzip.GzipFile(fileobj=file)
    try:
        while block := stream.read(_BLOCK):
            check_size((whole.tell() + len(block),), 1, path.name)
            whole.write(block)
    except GZIP_ERRORS as error:
        detail = f"its gzip stream is cut or damaged ({error})"
        raise bad_file(path, None, detail, "copy or compress the file again") from None
    return whole.getvalue()
