"""The files in a tree of folders, and the length of a recording among them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

from collators.audio.loading import Loader
from collators.audio.sources import Source
from collators.diagnostics.errors import CollationError


def is_hidden(name: str) -> bool:
    """Macs leave "._" twins and __MACOSX folders beside the real files."""
    return name.startswith((".", "__MACOSX"))


def files_under(folder: Path) -> Iterator[Path]:
    """Links are followed, unless they lead to a folder that is read anyway, or in a circle."""
    roots = [folder.resolve()]
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        for name in list(folders):
            if (link := Path(parent, name)).is_symlink():
                target = link.resolve()
                if any(target.is_relative_to(r) or r.is_relative_to(target) for r in roots):
                    folders.remove(name)
                else:
                    roots.append(target)
        yield from (Path(parent, name) for name in names if not is_hidden(name))


def seconds_of(recording: str) -> float:
    try:
        return Loader(max_seconds=math.inf).seconds(Source(path=recording))
    except CollationError:  # A collator says what is wrong with it, for each row.
        return math.inf


def _raise(error: OSError) -> None:
    if os.path.basename(error.filename) != "lost+found":
        raise error
