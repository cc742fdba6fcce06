"""What a reader is given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from collators.data.account import Account
from collators.data.formats.files import contents
from collators.data.formats.text import TextFile


@dataclass(frozen=True)
class Request:
    """What the user asked to read.

    Attributes:
        shards: All the files, for a format that reads several as one. `path` is the first.
    """

    path: Path
    split: str | None = None
    encoding: str | None = None
    root: Path | None = None
    shards: tuple[Path, ...] = ()
    account: Account = field(default_factory=Account)

    @cached_property
    def file(self) -> TextFile:
        """Read once, to tell its format and then its rows."""
        return self.open(self.path)

    def open(self, path: Path, any_size: bool = False) -> TextFile:
        self.account.files.add(path)
        return TextFile(path, contents(path, any_size), self.encoding, self.account)


@contextmanager
def requested(path: Path) -> Iterator[Request]:
    """For a reader that is called without `read`."""
    request = Request(path)
    yield request
    request.account.settle()
