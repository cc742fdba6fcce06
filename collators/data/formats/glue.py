"""GLUE's TSV files: tabs, no quoting, and columns known by position."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from collators.data.formats.text import Request, bad_file
from collators.data.manifest import Manifest
from collators.diagnostics.wording import brief, count, listing
from collators.padding.columns import commonest


class Task(NamedTuple):
    """Columns from 0, and the labels in the order of their ids; none for a score."""

    texts: tuple[int, ...]
    label: int
    labels: tuple[str, ...] = ("0", "1")
    test_texts: tuple[int, ...] = ()


_ENTAILMENT = ("entailment", "not_entailment")
TASKS = {
    "cola": Task((3,), 1, test_texts=(1,)),
    "sst-2": Task((0,), 1, test_texts=(1,)),
    "mrpc": Task((3, 4), 0),
    "qqp": Task((3, 4), 5, test_texts=(1, 2)),
    "sts-b": Task((7, 8), -1, ()),
    "mnli": Task((8, 9), -1, ("contradiction", "entailment", "neutral")),
    "qnli": Task((1, 2), -1, _ENTAILMENT),
    "rte": Task((1, 2), -1, _ENTAILMENT),
    "wnli": Task((1, 2), -1),
}


def task_named(name: str) -> str | None:
    return next((task for task in TASKS if name.lower() in (task, task.replace("-", ""))), None)


def task_of(path: Path) -> str | None:
    """The task of a file that is named, and lies in a folder named, as GLUE's are."""
    is_split = path.suffix == ".tsv" and path.stem.split("_")[0] in ("train", "dev", "test")
    return task_named(path.parent.name) if is_split else None


def read_glue(request: Request, name: str | None = None) -> Manifest:
    """Rows of `text_a`, `text_b` for a pair, and outside the test files `label`, as an id."""
    path = request.path
    if (name := name or task_named(path.parent.name)) is None:
        raise bad_file(path, None, f"its folder is named after none of {listing(TASKS)}")
    task, is_test = TASKS[name], path.stem.startswith("test")
    lines = request.lines()[is_test or name != "cola" :]
    records = [(number, line.split("\t")) for number, line in lines]
    texts = (is_test and task.test_texts) or task.texts
    least = max(*texts, 0 if is_test else task.label) + 1 + (task.label < 0 and not is_test)
    width = max(commonest([len(cells) for _, cells in records] or [0]), least)
    if odd := [number for number, cells in records if len(cells) != width]:
        detail = f"{name} has {width} columns, unlike {count(len(odd), 'line')}: {listing(odd)}"
        raise bad_file(path, odd[0], detail, "mend or remove those lines")
    rows: list[dict[str, Any]] = []
    for number, cells in records:
        rows.append(dict(zip(("text_a", "text_b"), (cells[at] for at in texts), strict=False)))
        if not is_test:
            rows[-1]["label"] = _label(cells[task.label].strip(), task, path, number)
    return Manifest(rows, path, [number for number, _ in records])


def _label(cell: str, task: Task, path: Path, line: int) -> float:
    try:
        return task.labels.index(cell) if task.labels else float(cell)
    except ValueError:
        wanted = f"one of {listing(task.labels)}" if task.labels else "a score"
        raise bad_file(path, line, f"its label is {brief(cell)}; expected {wanted}") from None
