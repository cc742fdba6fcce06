"""GLUE's TSV files: tabs, no quoting, and columns known by position."""

from __future__ import annotations

from array import array
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from collators.data.account import Malformed
from collators.data.formats.files import bad_file, stem_of, suffix_of
from collators.data.formats.headers import column_name, usual_names
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import GAP, Texts, named_fields
from collators.diagnostics.wording import brief, listing
from collators.padding.columns import commonest


class Task(NamedTuple):
    """Columns from 0, and the labels in the order of their ids; none for a score."""

    texts: tuple[int, ...]
    label: int
    labels: tuple[str, ...] = ("0", "1")
    test_texts: tuple[int, ...] = ()


_NO_TEXTS = ("label", "id", "idx", "index")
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


def looks_like(request: Request) -> bool:
    """Whether it is named as GLUE's files are, in a task's folder, and has no header of its own."""
    path, name = request.path, task_named(request.path.parent.name)
    is_split = suffix_of(path) == ".tsv" and stem_of(path).split("_")[0] in ("train", "dev", "test")
    if name is None or not is_split:
        return False
    task, header = TASKS[name], list(map(column_name, request.file.head[0].split("\t")))
    if not usual_names(header):
        return True
    texts = _text_columns(task, path)
    if max(texts) >= len(header) or any(header[at] in _NO_TEXTS for at in texts):
        return False
    if _is_test(path) or "label" not in header:
        return True
    return name != "cola" and header.index("label") == task.label % len(header)


def read_glue(request: Request, name: str | None = None) -> Manifest:
    """Rows of `text_a`, `text_b` for a pair, and outside the test files `label`, as an id."""
    path, file = request.path, request.file
    if (name := name or task_named(path.parent.name)) is None:
        raise bad_file(path, None, f"its folder is named after none of {listing(TASKS)}")
    task, is_test, texts = TASKS[name], _is_test(path), _text_columns(TASKS[name], path)
    headers = 0 if name == "cola" and not is_test else 1
    least = _fewest_columns(texts, None if is_test else task.label)
    widths = [line.count("\t") + 1 for line in file.head if line.strip()][headers:]
    width = max(commonest(widths or [0]), least)
    rows, numbers = Texts(partial(_row, task, len(texts))), array("I")
    for number, line in islice(file.filled_lines(), headers, None):
        with request.account.line(path, number):
            if (found := line.count("\t") + 1) != width:
                detail = f"{name} has {width} columns, and this line {found:,}"
                raise Malformed(detail, "mend or remove those lines")
            cells = line.split("\t")
            fields = [cells[at] for at in texts]
            if not is_test:
                _label(cells[task.label], task)
                fields.append(cells[task.label])
            rows.append(GAP.join(fields))
            numbers.append(number)
    return Manifest(rows, path, numbers)


def _fewest_columns(texts: tuple[int, ...], label: int | None) -> int:
    if label is None:
        return max(texts) + 1
    if label < 0:  # It is the last column, somewhere after the texts.
        return max(texts) + 2
    return max(*texts, label) + 1


def _is_test(path: Path) -> bool:
    return path.name.startswith("test")


def _text_columns(task: Task, path: Path) -> tuple[int, ...]:
    return (_is_test(path) and task.test_texts) or task.texts


def _row(task: Task, texts: int, text: str) -> dict[str, Any]:
    row = named_fields([*("text_a", "text_b")[:texts], "label"], text)
    if "label" in row:
        row["label"] = _label(row["label"], task)
    return row


def _label(cell: str, task: Task) -> float:
    try:
        return task.labels.index(cell.strip()) if task.labels else float(cell)
    except ValueError:
        wanted = f"one of {listing(task.labels)}" if task.labels else "a score"
        raise Malformed(f"its label is {brief(cell.strip())}; expected {wanted}") from None
