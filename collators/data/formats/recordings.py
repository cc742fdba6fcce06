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
    roots = {folder.resolve()}
    above_roots = set(folder.resolve().parents)

    def is_new(link: Path) -> bool:
        target = link.resolve()
        if target in above_roots or not roots.isdisjoint((target, *target.parents)):
            return False
        roots.add(target)
        above_roots.update(target.parents)
        return True

    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        shown = [Path(parent, name) for name in sorted(folders) if not is_hidden(name)]
        folders[:] = [each.name for each in shown if not each.is_symlink() or is_new(each)]
        yield from (Path(parent, name) for name in names if not is_hidden(name))


def seconds_of(recording: str) -> float:
    try:
        return Loader(max_seconds=math.inf).seconds(Source(path=recording))
    except CollationError:  # A collator says what is wrong with it, for each row.
        return math.inf


def _raise(error: OSError) -> None:
    if os.path.basename(error.filename) != "lost+found":
        raise error
