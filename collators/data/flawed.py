"""A manifest with its malformed lines as rows, so that a check reports them with all the rest."""

from __future__ import annotations

import copy
import heapq
from array import array
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from collators.data.account import Flaw
from collators.data.manifest import Manifest
from collators.data.packed import Chain, Computed
from collators.diagnostics.errors import refusal


def with_flaws(rows: Manifest, flaws: Sequence[Flaw]) -> Manifest:
    """Reading such a row is refused. Those of the rows' own file stand among them, by line."""
    if not flaws:
        return rows
    sound = len(rows._rows)
    places = [""] * sound if rows._places is None else rows._places
    own = {sound + at: each.line for at, each in enumerate(flaws) if each.path == rows._source}
    others = [sound + at for at in range(len(flaws)) if sound + at not in own]

    def line_of(number: int) -> int | str:
        return own[number] if number in own else places[number]

    whole = copy.copy(rows)
    whole._rows = Chain([rows._rows, Computed(partial(_refuse, flaws), len(flaws))])
    whole._places = Chain([places, [f"{each.path.name}, line {each.line}" for each in flaws]])
    whole._numbers = array("q", [*heapq.merge(rows._numbers, own, key=line_of), *others])
    return whole


def _refuse(flaws: Sequence[Flaw], number: int) -> NoReturn:
    raise refusal("bad-file", flaws[number].detail, fix=flaws[number].fix)
