"""Finds each message's texts in a rendered chat.

The chat is rendered again with marks around its texts. If taking the marks out gives the true
rendering, character for character, then they stood where the texts stand.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from collators.diagnostics.errors import CollationError, refusal
from collators.text.messages import REASONING, Turn, is_empty, is_text
from collators.text.templates import TAG, Template

_TAGS = re.compile(f"({TAG})")


class Piece(NamedTuple):
    """A stretch of one turn's text, or the name of a tool that it calls."""

    turn: int
    text: str
    start: int = -1
    stop: int = -1


class Found(NamedTuple):
    """The true rendering, the pieces in it from left to right, and those that are not in it."""

    text: str
    shown: list[Piece]
    dropped: list[Piece]


def find_pieces(template: Template, turns: Sequence[Turn], text: str) -> Found:
    """`text` is the true rendering."""
    for spared in _to_spare(turns):
        marks = _Marks(text)
        try:
            rendered = template.render(marks.put_into(turns, spared))
        except CollationError:
            continue
        if (found := marks.take_out_of(rendered)).text == text:
            return found
        text = template.render(turns)  # It may hold the time of day.
    detail = "the chat template rewrites its texts, so the answers cannot be found for certain"
    raise refusal("not-text", detail, fix='pass "input_ids" with "labels", made as it needs')


def _to_spare(turns: Sequence[Turn]) -> Iterator[set[int]]:
    """Which turns to leave unmarked, in each attempt."""
    yield set()
    # A template may write less around an answer that is empty, which one with marks is not.
    yield {at for at, turn in enumerate(turns) if is_empty(turn)}
    # It may look for a command at the edge of what the user wrote, and marks would hide that.
    yield {at for at, turn in enumerate(turns) if turn["role"] in ("system", "user")}


class _Marks:
    """Marks are letters and digits, which JSON and repr leave as they are."""

    def __init__(self, text: str) -> None:
        self._word = "Qzx"
        while self._word in text:
            self._word += "x" * len(self._word)
        self._pieces: list[Piece] = []

    def put_into(self, turns: Sequence[Turn], spared: Collection[int]) -> list[Turn]:
        return [
            turn if index in spared else self._marked(index, turn)
            for index, turn in enumerate(turns)
        ]

    def take_out_of(self, rendered: str) -> Found:
        first, *rest = re.split(rf"{self._word}(\d+)Z", rendered)
        places: dict[int, int] = {}
        length = len(first)
        for number, between in zip(rest[::2], rest[1::2], strict=True):
            places.setdefault(int(number), length)  # A tool's name may come again with its result.
            length += len(between)
        shown, dropped = [], []
        for at, piece in enumerate(self._pieces):
            edges = [places[mark] for mark in (2 * at, 2 * at + 1) if mark in places]
            if edges:
                shown.append(Piece(piece.turn, piece.text, min(edges), max(edges)))
            if len(edges) < 2:
                dropped.append(piece)
        shown.sort(key=lambda piece: piece.start)
        return Found(first + "".join(rest[1::2]), shown, dropped)

    def _marked(self, index: int, turn: Turn) -> Turn:
        marked, before = dict(turn), len(self._pieces)
        if reasoning := turn.get(REASONING[0]):
            marked.update(dict.fromkeys(REASONING, self._between_tags(index, reasoning)))
        if isinstance(content := turn.get("content"), str):
            marked["content"] = self._between_tags(index, content)
        elif content:
            marked["content"] = [self._marked_part(index, part) for part in content]
        if calls := turn.get("tool_calls"):
            marked["tool_calls"] = [self._marked_call(index, call) for call in calls]
        if turn["role"] == "assistant" and len(self._pieces) == before and isinstance(content, str):
            # It has no words, but its end is still to be learnt.
            tags = content.lstrip()
            marked["content"] = content.removesuffix(tags) + self._around(index, "") + tags
        return marked

    def _marked_part(self, index: int, part: dict[str, Any]) -> dict[str, Any]:
        return {**part, "text": self._between_tags(index, part["text"])} if is_text(part) else part

    def _marked_call(self, index: int, call: dict[str, Any]) -> dict[str, Any]:
        name = self._around(index, call["function"]["name"])
        return {**call, "function": {**call["function"], "name": name}}

    def _between_tags(self, index: int, text: str) -> str:
        """Templates trim a text, and split it at tags such as </think>. Marks stay within those."""
        stretches = _TAGS.split(text)
        for at in range(0, len(stretches), 2):
            if core := stretches[at].strip():
                stretches[at] = stretches[at].replace(core, self._around(index, core), 1)
        return "".join(stretches)

    def _around(self, index: int, text: str) -> str:
        number = 2 * len(self._pieces)
        self._pieces.append(Piece(index, text))
        return f"{self._word}{number}Z{text}{self._word}{number + 1}Z"
