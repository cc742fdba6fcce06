"""One split of a manifest that lists the clips of all, told by the folders that they are in."""

from __future__ import annotations

import os
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any

from collators.conventions import CLIP_COLUMNS
from collators.data.account import Account
from collators.data.manifest import Manifest
from collators.data.splits import has_words, split_in
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import listing

_ROWS_SAMPLED = 256  # Most manifests have no splits, and need not be gone through for it.


def of_split(rows: Manifest, folder: Path, split: str | None, account: Account) -> Manifest | None:
    """By default, all rows unless they are in the folders of several splits.

    None if it lists no clip of a split that has a folder, as for a test set without labels.
    """
    by_folder: dict[str, array[int]] = defaultdict(lambda: array("q"))
    sample = rows._as_read(range(0, len(rows), len(rows) // _ROWS_SAMPLED + 1))
    if any(_split_folder(_path_in(row), folder) for row in sample):
        for number, row in enumerate(rows._each_as_read()):
            by_folder[_split_folder(_path_in(row), folder)].append(number)
    names = [name for name in by_folder if name]
    if split is None and len(set(map(split_in, names))) < 2:
        return rows
    wanted = split or "train"
    if wanted == "train" and not names and not (folder / wanted).is_dir():
        return rows
    if not (chosen := [name for name in names if has_words(name, wanted)]):
        if split and (folder / split).is_dir():
            return None
        seen = f"its clips are in {listing(names)}" if names else "it has no splits"
        detail = f"{folder} has no split named {wanted!r}; {seen}"
        raise refusal("bad-option", detail, fix="name another, or give the manifest's own path")
    outside = (rows.locate(number) or f"row {number}" for number in by_folder.get("", ()))
    fix = "move their clips, or give the manifest's own path to read all its rows"
    account.leave_out(outside, "row", "whose audio is in no split's folder", fix)
    return rows._only(sorted(number for name in chosen for number in by_folder[name]))


def _path_in(row: Any) -> str:
    values = [row.get(name) for name in CLIP_COLUMNS] if isinstance(row, dict) else []
    return next((value for value in values if isinstance(value, str)), "")


def _split_folder(path: str, folder: Path) -> str:
    """The first folder on the way to a clip whose name is a split's, or ""."""
    within = path.removeprefix(f"{folder}{os.sep}").replace("\\", "/")
    if os.path.isabs(within):
        return ""
    return next(filter(split_in, within.split("/")[:-1]), "")
