"""Where each answer of a chat starts and ends in its rendering."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import NamedTuple

from collators.text.marking import Piece, find_pieces
from collators.text.messages import Turn, are_plain
from collators.text.templates import Habits, Opening, Template, units

_MOST_SKELETONS = 512


class Answer(NamedTuple):
    """From the end of the generation prompt to the end of the token that ends the turn."""

    turn: int
    start: int
    stop: int


class Rendering(NamedTuple):
    text: str
    answers: list[Answer]
    dropped: Sequence[Piece] = ()


class _Skeleton(NamedTuple):
    """What a template writes around the texts of a plain chat with certain roles.

    Attributes:
        margins: For each answer, its turn and how far it reaches before and after its text.
        added: The ending that the last answer would lack.
    """

    between: list[str]
    margins: list[tuple[int, int, int]]
    added: str


def find_answers(template: Template, turns: Sequence[Turn]) -> Rendering:
    text = template.render(turns)
    is_bare = are_plain(turns) and template.settings.keys().isdisjoint(("tools", "documents"))
    return (is_bare and _by_skeleton(template, turns, text)) or by_marks(template, turns, text)


def by_marks(template: Template, turns: Sequence[Turn], text: str) -> Rendering:
    habits = template.habits
    text, shown, dropped = find_pieces(template, turns, text)
    # A template may write one turn in two places, with a tool's result between them.
    runs = [list(run) for _, run in groupby(shown, lambda piece: piece.turn)]
    answers: list[Answer] = []
    cursor, previous = 0, -1
    for at, run in enumerate(runs):
        index, stop = run[0].turn, max(piece.stop for piece in run)
        if turns[index]["role"] == "assistant":
            follows_tool = previous >= index - 1 and turns[previous]["role"] == "tool"
            gap = text[cursor : run[0].start]
            start = cursor + _opening_length(
                gap, habits.openings[follows_tool], habits.openings[False]
            )
            is_last_run = at + 1 == len(runs)
            rest = text[stop:] if is_last_run else text[stop : runs[at + 1][0].start]
            endings = [habits.ending]
            if "tool_calls" in turns[index]:
                endings.append(habits.call_ending)
            if is_last_run and index + 1 == len(turns) and not habits.always_opens:
                text += _missing_ending(rest, endings[-1], habits)
                stop = len(text)
            else:
                stop += _ending_length(rest, endings)
            answers.append(Answer(index, start, stop))
        cursor, previous = stop, index
    return Rendering(text, answers, dropped)


def _opening_length(gap: str, opening: Opening, after_user: Opening) -> int:
    """A generation prompt may go on where an answer does not, as into an empty <think> block."""
    for usual in (opening.prompt, after_user.prompt, opening.closer):
        for known in reversed(list(accumulate(units(usual.lstrip())))):
            if (at := gap.find(known)) >= 0:
                return at + len(known)
    return len(gap)


def _ending_length(rest: str, endings: Sequence[str]) -> int:
    stops = []
    for ending in endings:
        for form in (ending.lstrip(), ending.strip()):
            if form and (at := rest.find(form)) >= 0:
                stops.append(at + len(form))
                break
    return min(stops, default=0)


def _missing_ending(rest: str, ending: str, habits: Habits) -> str:
    """Where only the next turn's header ends an answer, the last one needs that header too."""
    is_tag = ending.startswith(("<", "[")) and len(ending) > 2
    return ending if is_tag and not habits.last_ending.strip() and ending not in rest else ""


def _by_skeleton(template: Template, turns: Sequence[Turn], text: str) -> Rendering | None:
    """Saves the second rendering, where the first is a known skeleton filled with the texts."""
    skeleton = _skeleton_for(template, tuple(map(itemgetter("role"), turns)))
    if skeleton is None:
        return None
    contents = list(map(itemgetter("content"), turns))
    as_given = _filled(skeleton, contents, text)
    return as_given or _filled(skeleton, list(map(str.strip, contents)), text)


def _filled(skeleton: _Skeleton, texts: list[str], text: str) -> Rendering | None:
    parts = [*chain.from_iterable(zip(skeleton.between, texts, strict=False))]
    if not all(texts) or "".join(parts) + skeleton.between[-1] != text:
        return None
    edges, answers = list(accumulate(map(len, parts))), []
    for turn, before, after in skeleton.margins:
        if texts[turn][0] in "<[\n":  # A tag that opens an answer may be the generation prompt's.
            return None
        answers.append(Answer(turn, edges[2 * turn] - before, edges[2 * turn + 1] + after))
    return Rendering(text + skeleton.added, answers)


def _skeleton_for(template: Template, roles: tuple[str, ...]) -> _Skeleton | None:
    known = template.habits.skeletons
    if roles in known or len(known) >= _MOST_SKELETONS:
        return known.get(roles)
    turns = [{"role": role, "content": f"Qw{at}W"} for at, role in enumerate(roles)]
    text = template.render(turns)
    shown = find_pieces(template, turns, text).shown
    skeleton = None
    if [piece.turn for piece in shown] == list(range(len(roles))):
        whole = by_marks(template, turns, text)
        edges = [0, *chain.from_iterable((piece.start, piece.stop) for piece in shown), len(text)]
        between = [text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
        margins = [
            (turn, shown[turn].start - start, stop - shown[turn].stop)
            for turn, start, stop in whole.answers
        ]
        skeleton = _Skeleton(between, margins, whole.text[len(text) :])
    known[roles] = skeleton
    return skeleton
