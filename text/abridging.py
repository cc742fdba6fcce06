"""Leaves out the middle of a huge text, where no token could get into a row of limited length.

Tokenising ten million characters takes many seconds and gigabytes. Each end of what is kept has
twice the tokens of a row, so that cutting it on either side gives what cutting the whole gives.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from collators.diagnostics.findings import Findings
from collators.text.encoding import Encoder

Items = TypeVar("Items", str, list[str])

_HUGE = 20_000  # Characters or words. Below this, there is too little to gain.
_GROWTH = 4


def abridge_column(
    values: Sequence[Any], encoder: Encoder, limit: int | None, findings: Findings
) -> list[Any]:
    """Texts or conversations, with each huge text abridged. Any other value stays as it is."""
    column = list(values)
    if limit is None:
        return column

    def shorten(value: Any, row: int) -> Any:
        if not isinstance(value, str) or len(value) < _HUGE:
            return value
        reach = reach_of(value, lambda piece: _tokens_in(piece, encoder), limit)
        if reach is None:
            return value
        findings.abridged.add(row)
        return value[:reach] + value[-reach:]

    for row, value in enumerate(column):
        if isinstance(value, list) and all(map(_is_message, value)):
            column[row] = [{**turn, "content": shorten(turn["content"], row)} for turn in value]
        else:
            column[row] = shorten(value, row)
    return column


def words_in_reach(words: list[str], encoder: Encoder, limit: int | None) -> int | None:
    """How many words at either end of a huge list fill a row. None if all are needed."""
    if limit is None or len(words) < _HUGE:
        return None
    return reach_of(words, lambda piece: _tokens_in(" ".join(piece), encoder), limit)


def reach_of(items: Items, tokens_in: Callable[[Items], int], limit: int) -> int | None:
    reach = 16 * (limit + 16)
    while _GROWTH * reach < len(items):
        if min(tokens_in(items[:reach]), tokens_in(items[-reach:])) > 2 * (limit + 16):
            return reach
        reach *= _GROWTH
    return None


def _tokens_in(text: str, encoder: Encoder) -> int:
    # A text that cannot be encoded is reported later, with its row.
    readable = text.encode(errors="replace").decode()
    return len(encoder(readable, add_special_tokens=False)["input_ids"])


def _is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and "content" in value
