"""Rows that are each sound, but would be refused once a shuffle puts them in one batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from collators.diagnostics.findings import Findings
from collators.engine.forms import Fact, Form

# The rows that share a form, and what that form says on one point. None if it is silent.
Answers = list[tuple[Sequence[int], Fact | None]]
Clash = tuple[str, Sequence[int], str, str]  # A code, the odd rows, what was seen, and a fix.

_NAME_THE_AXES = "make the rows alike; if several axes are ragged, name them in a Field or in axis="
_WRITE_ALIKE = 'write every label the same way; for scores, problem_type="regression"'
_PROBLEMS = {
    "kind": ("bad-row", ""),
    "label": ("bad-label", _WRITE_ALIKE),
    "vector": ("bad-label", _WRITE_ALIKE),
    "alignment": ("misaligned", ""),
    "sizes": ("wrong-size", ""),
}


def find_clashes(forms: Mapping[Form, Sequence[int]]) -> Findings:
    """The rows that differ from most. Any batch of the others can be made."""
    findings = Findings()
    for seen_by in sorted({fact.seen_by for form in forms for fact in form}):
        for answers in _by_point(forms, seen_by):
            stated = [(rows, fact) for rows, fact in answers if fact]
            name = _commonest([(rows, fact.name) for rows, fact in stated])[0]
            checks = {"presence": _absent, "shape": _other_shapes}
            for code, rows, detail, fix in checks.get(stated[0][1].aspect, _other_kinds)(answers):
                for row in rows:
                    findings.add(code, name, row, detail, fix)
    return findings


def _by_point(forms: Mapping[Form, Sequence[int]], seen_by: str) -> Iterator[Answers]:
    """For each role and aspect, the answers of the rows that reached this collator."""
    reached = []
    for form, rows in forms.items():
        if facts := {(fact.role, fact.aspect): fact for fact in form if fact.seen_by == seen_by}:
            reached.append((rows, facts))
    for point in sorted({point for _, facts in reached for point in facts}):
        yield [(rows, facts.get(point)) for rows, facts in reached]


def _absent(answers: Answers) -> Iterator[Clash]:
    if not any(fact and fact.value for _, fact in answers):
        return
    for rows, fact in answers:
        if fact is None:
            yield "missing-key", rows, "the row lacks it", ""
        elif not fact.value:
            yield "missing-value", rows, "found None", ""


def _other_kinds(answers: Answers) -> Iterator[Clash]:
    stated = [(rows, fact) for rows, fact in answers if fact]
    usual = _commonest([(rows, fact.value) for rows, fact in stated])[0]
    for rows, fact in stated:
        if fact.value != usual:
            code, fix = _PROBLEMS[fact.aspect]
            yield code, rows, f"found {fact.value}; most rows hold {usual}", fix


def _other_shapes(answers: Answers) -> Iterator[Clash]:
    """Time is the axis on which the fewest rows agree. On the others, all must."""
    shapes = [(rows, fact.value) for rows, fact in answers if fact]
    rank = _commonest([(rows, len(shape)) for rows, shape in shapes])[0]
    shapes = [(rows, shape) for rows, shape in shapes if len(shape) == rank]
    votes = [_commonest([(rows, shape[axis]) for rows, shape in shapes]) for axis in range(rank)]
    time = min(range(rank), key=lambda axis: votes[axis][1])
    usual = ["any" if axis == time else size for axis, (size, _) in enumerate(votes)]
    for rows, shape in shapes:
        if any(wanted not in ("any", size) for wanted, size in zip(usual, shape, strict=True)):
            detail = f"found shape {shape}; expected ({', '.join(map(str, usual))})"
            yield "wrong-size", rows, detail, _NAME_THE_AXES


def _commonest(answers: Sequence[tuple[Sequence[int], Any]]) -> tuple[Any, int]:
    """The answer that most rows give, and how many those are. A tie goes to the earliest row."""
    votes: Counter[Any] = Counter()
    for rows, answer in sorted(answers, key=lambda each: min(each[0])):
        votes[answer] += len(rows)
    return votes.most_common(1)[0]
