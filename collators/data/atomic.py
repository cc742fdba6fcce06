"""Files that appear whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from collators.diagnostics.errors import CollationError, refusal


@contextmanager
def atomic_file(path: Path, overwrite: bool = False, fix: str = "") -> Iterator[BinaryIO]:
    """Write beside `path`, and move the result there once it is on the disk."""
    exists = refusal("file-exists", f"{path} is there already", fix=fix)
    if path.is_dir() or (os.path.lexists(path) and not overwrite):
        raise exists
    partial = path.with_name(f".{path.name[:200]}.{secrets.token_hex(4)}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = partial.open("xb")
        with closing_quietly(file):
            yield file
            with writing(path):
                file.flush()
                os.fsync(file.fileno())
        with writing(path):
            _move(partial, path, None if overwrite else exists)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def closing_quietly(file: IO[bytes]) -> Iterator[None]:
    """On a full disk, closing fails as the write did, and would hide that refusal."""
    try:
        yield
    finally:
        with suppress(OSError):
            file.close()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refusal("file-unwritable", f"{path}: {error.strerror or error}") from None


def _move(partial: Path, path: Path, exists: CollationError | None) -> None:
    if exists is not None:
        # Unlike a rename, a link fails if another writer was faster. Not every disk has links.
        with suppress(OSError):
            os.link(partial, path)
            return
        if os.path.lexists(path):
            raise exists
    os.replace(partial, path)
