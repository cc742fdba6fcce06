"""Files that are numbered parts of one whole, and whether all of them are there."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from collators.data.formats.files import stem_of
from collators.data.splits import split_in
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count, listing

_OF_A_TOTAL = re.compile(r"(.*?)[-._]?([0-9]{1,6})[-_]of[-_]([0-9]{1,6})(?![0-9]).*")
_SPARK = re.compile("part-[0-9]{5}-.*")  # Its numbers skip the parts that are empty.
_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")


class Shard(NamedTuple):
    """The name that a file shares with its fellows, its digits, and how many there should be."""

    series: str
    digits: str = ""
    total: int | None = None


def shard_of(path: Path) -> Shard:
    """
    >>> shard_of(Path("train-00001-of-00004.parquet")), shard_of(Path("a-100.tar"))[:2]
    (Shard(series='train', digits='00001', total=4), ('a', '100'))
    """
    stem = stem_of(path).lower()
    if found := _OF_A_TOTAL.fullmatch(path.name.lower()):
        return Shard(found[1], found[2], int(found[3]))
    if _SPARK.fullmatch(stem):
        return Shard("part")
    name = stem.rstrip("0123456789")
    digits = stem[len(name) :]
    # Without a separator or a leading zero, as in fold1 and v2, a number makes no shard.
    is_set_off = not name or name[-1] in "-._ " or (len(digits) > 1 and digits[0] == "0")
    return Shard(name.rstrip("-._ "), digits) if digits and is_set_off else Shard(stem)


def are_one_series(files: Sequence[Path]) -> bool:
    shards = list(map(shard_of, files))
    is_numbered = all(shard.digits or shard.series == "part" for shard in shards)
    return is_numbered and len({shard.series for shard in shards}) == 1


def check_shards(files: Sequence[Path]) -> None:
    """Refuse a series that lacks one of its stated total, or has a gap in its numbers."""
    by_series: dict[str, list[Shard]] = defaultdict(list)
    for shard in map(shard_of, files):
        if shard.digits:
            by_series[shard.series].append(shard)
    for series, shards in by_series.items():
        seen = f"in {files[0].parent}, the shards" + (f" of {series!r}" if series else "")
        if len(totals := {shard.total for shard in shards}) > 1:
            detail = f"{seen} are from several runs: of {listing(totals)}"
            raise refusal("bad-file", detail, fix="remove the older ones")
        numbers = {int(shard.digits) for shard in shards}
        if missing := [each for each in _expected(shards) if each not in numbers]:
            detail = f"{seen} lack {count(len(missing), 'number')}: {listing(missing)}"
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


def _expected(shards: list[Shard]) -> range:
    """The numbers that there should be. Dates, hours of speech and row offsets count nothing."""
    numbers = [int(shard.digits) for shard in shards]
    first, last, (series, _, total) = min(numbers), max(numbers), shards[0]
    if total is not None:
        return range(1, total + 1) if last == total else range(total)  # Some count from 1.
    is_padded = any(len(each.digits) > 2 and each.digits[0] == "0" for each in shards)
    is_date = re.search(r"(19|20)[0-9]{2}([-._][0-9]{2})?$", series) and not is_padded
    if last >= 10**6 or is_date or (len(numbers) > 1 and math.gcd(*numbers) >= 10):
        return range(0)
    if is_padded:
        # The numbers of other splits may go on from those of the training split.
        return range(min(first, 1) if split_in(series) in (None, "train") else first, last + 1)
    return range(first, last + 1) if first <= 1 else range(0)
