"""How wide a padded axis is, and what happens to rows that do not fit."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from collators.diagnostics.errors import check_choice, check_count, refusal
from collators.diagnostics.findings import Findings
from collators.padding.ragged import Ragged

Side = Literal["left", "right"]


@dataclass(frozen=True)
class Axis:
    """How one ragged axis is padded. By default: on the right, to the longest row.

    >>> Axis(multiple_of=8).width(13), Axis(buckets=(16, 64)).width(20)
    (16, 64)

    Args:
        length: Always pad to this width.
        max_length: Refuse longer rows, but pad only to the longest.
        min_length: Never be narrower than this.
        multiple_of: Round the width up to a multiple of this.
        buckets: Pad to the narrowest of these widths that holds the longest row.
        side: Where the padding goes.
        truncate: Cut rows that are too long, instead of refusing them. True and `"right"`
            remove the end of a row, and `"left"` its start.
    """

    length: int | None = None
    max_length: int | None = None
    min_length: int = 0
    multiple_of: int | None = None
    buckets: Sequence[int] = ()
    side: Side = "right"
    truncate: bool | Side = False

    def __post_init__(self) -> None:
        check_count("length", self.length, least=0)
        check_count("max_length", self.max_length)
        check_count("min_length", self.min_length, least=0)
        check_count("multiple_of", self.multiple_of)
        check_choice("side", self.side, ("right", "left"))
        check_choice("truncate", self.truncate, (False, True, "right", "left"))
        buckets = list(self.buckets) if np.iterable(self.buckets) else [0]
        for width in buckets:
            check_count("a width in buckets", 0 if width is None else width)
        object.__setattr__(self, "buckets", tuple(sorted(map(int, buckets))))
        if self.buckets and self.length is not None:
            raise refusal("bad-option", "a fixed length and buckets exclude each other")

    @property
    def limit(self) -> int | None:
        """The longest row that fits."""
        limits = (self.length, self.max_length, self.buckets[-1] if self.buckets else None)
        return min((limit for limit in limits if limit is not None), default=None)

    def width(self, longest: int) -> int:
        """The padded width for a batch whose longest row fits."""
        width = max(longest, self.min_length, self.length or 0)
        if self.buckets and width <= self.buckets[-1]:
            width = self.buckets[bisect_left(self.buckets, width)]
        if self.multiple_of:
            width += -width % self.multiple_of
        return int(width)

    def changes(self, size: int) -> bool:
        """Whether rows that all have this size would be widened, cut or refused."""
        return self.width(size) != size or (self.limit is not None and size > self.limit)


def fit(column: Ragged, along: int, axis: Axis, findings: Findings, fix: str = "") -> Ragged:
    """Cut the rows that are too long if that was asked for, and report them otherwise."""
    limit = axis.limit
    if limit is None or max(sizes := column.sizes(along)) <= limit:
        return column
    if not axis.truncate:
        over = np.array(sizes) > limit
        column.flag(findings, "too-long", over, lambda i: too_long(sizes[i], limit), fix)
        return column
    rows = []
    for row, size in zip(column.rows, sizes, strict=True):
        start = max(size - limit, 0) if axis.truncate == "left" else 0
        rows.append(row[(*[slice(None)] * along, slice(start, start + limit))])
    return Ragged.of(column.name, rows)


def too_long(size: int, limit: int) -> str:
    return f"its length is {size:,}; the limit is {limit:,}"
