"""What the names of files and folders say: their split, and their number among shards.

The words are those by which `datasets` tells a split.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from collators.data.formats.files import stem_of
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count, listing

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_BETWEEN_WORDS = re.compile("[-._ 0-9]+")
_OF_A_TOTAL = re.compile(r"(.*?)[-._]?([0-9]{1,6})[-_]of[-_]([0-9]{1,6})(?![0-9]).*")
_NUMBERED = re.compile(r"(.*?)[-._ ]?([0-9]+)")
_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")


class Shard(NamedTuple):
    """The name that a file shares with its fellows, its digits, and how many there should be."""

    series: str
    digits: str = ""
    total: int | None = None


def split_in(name: str) -> str | None:
    """
    >>> split_in("squad-dev.json"), split_in("train2"), split_in("latest"), split_in("train_test")
    ('validation', 'train', None, None)
    """
    splits = {_SPLITS[word] for word in _BETWEEN_WORDS.split(name.lower()) if word in _SPLITS}
    return splits.pop() if len(splits) == 1 else None


def is_split_name(name: str) -> bool:
    return name.lower() in _SPLITS


def shard_of(path: Path) -> Shard:
    """
    >>> shard_of(Path("train-00001-of-00004.parquet"))
    Shard(series='train', digits='00001', total=4)
    """
    stem = stem_of(path).lower()
    if found := _OF_A_TOTAL.fullmatch(stem) or _OF_A_TOTAL.fullmatch(path.name.lower()):
        return Shard(found[1], found[2], int(found[3]))
    found = _NUMBERED.fullmatch(stem)
    return Shard(found[1], found[2]) if found else Shard(stem)


def check_shards(files: Sequence[Path]) -> None:
    """Refuse a series that lacks one of its stated total, or has a gap in its numbers."""
    by_series: dict[tuple[Path, str], list[Shard]] = defaultdict(list)
    for file in files:
        if (shard := shard_of(file)).digits:
            by_series[file.parent, shard.series].append(shard)
    for (folder, series), shards in by_series.items():
        name = f"the shards of {series!r}" if series else "the shards"
        if len(totals := {shard.total for shard in shards}) > 1:
            detail = f"in {folder}, {name} are from several runs: of {listing(totals)}"
            raise refusal("bad-file", detail, fix="remove the older ones")
        if missing := _missing(shards):
            detail = f"in {folder}, {name} lack {count(len(missing), 'number')}: {listing(missing)}"
            fix = "fetch the rest, or give the path of one shard to read it alone"
            raise refusal("bad-file", detail, fix=fix)


def expanded(path: Path) -> list[Path]:
    """The files that a name with a range in braces stands for, as WebDataset writes it.

    >>> [each.name for each in expanded(Path("a-{08..10}.tar"))]
    ['a-08.tar', 'a-09.tar', 'a-10.tar']
    """
    found = _RANGE.search(path.name)
    if not found or path.exists() or not 0 <= int(found[2]) - int(found[1]) < 10**6:
        return [path]
    numbers = (str(each).zfill(len(found[1])) for each in range(int(found[1]), int(found[2]) + 1))
    return [path.with_name(_RANGE.sub(number, path.name, count=1)) for number in numbers]


def _missing(shards: list[Shard]) -> list[int]:
    numbers = {int(shard.digits) for shard in shards}
    first, last, total = min(numbers), max(numbers), shards[0].total
    if total is not None:
        first = 1 if last == total else 0  # Some writers count from 1.
        last = first + total - 1
    elif last >= 10**6 or not (first <= 1 or any(each.digits[0] == "0" for each in shards)):
        return []  # Years, dates or hours of speech.
    return sorted(set(range(first, last + 1)) - numbers)
