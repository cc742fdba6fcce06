"""Finds what a collator cannot take in rows that are sound, by calling it on altered copies."""

from __future__ import annotations

import copy
from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from collators.audit.leaves import DEEPEST, Path, name_of
from collators.audit.pasted import collator_failed, padding_option, why_missing
from collators.conventions import MODEL_INPUTS
from collators.diagnostics.catalogue import CATALOGUE, likely_causes, reworded
from collators.diagnostics.codes import spoken_name
from collators.diagnostics.errors import raise_if_shortage, without_warnings
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count, describe_error, listing, where_raised
from collators.engine.collator import is_bug_in_task
from collators.engine.watching import Sighting, watching
from collators.padding.arrays import is_tensor, is_wrapped
from collators.padding.columns import commonest, majority, read_column

_WITH_THE_INPUT = (*MODEL_INPUTS, "attention_mask", "token_type_ids", "special_tokens_mask")
_TEXT_IN_A_TENSOR = reworded(
    "not-a-number", cause="the collator makes a tensor of it, and it is text"
)
_STRAY = "turn it into numbers, or keep it from the collator, as dataset.remove_columns does"
_WRAPPED = 'remove the outer axis: tokenise without return_tensors="pt", or take encoded[0]'


def shielded(rows: Any) -> Any:
    """Rows that a collator may take keys out of, as several stock ones do."""
    return [dict(row) if type(row) is dict else row for row in rows] if type(rows) is list else rows


def copied(value: Any, depth: int = 0) -> Any:
    """A row that a collator may change in any way, since it is tried more than once."""
    if isinstance(value, np.ndarray) or is_tensor(value):
        return value.clone() if is_tensor(value) else value.copy()
    if isinstance(value, (dict, UserDict)) and depth < DEEPEST:
        other = copy.copy(value)
        other.update({key: copied(each, depth + 1) for key, each in _items(value)})
        return other
    if type(value) in (list, tuple) and depth < DEEPEST:
        are_numbers = bool(value) and isinstance(value[0], (int, float))
        return type(value)(value if are_numbers else [copied(each, depth + 1) for each in value])
    return value


def _items(mapping: Any) -> Any:
    """What a mapping holds, without asking a lazy one to compute anything."""
    return getattr(mapping, "data", mapping).items()


class Attempt(NamedTuple):
    """One call to a collator: what it was given, ours that it called, and how it ended."""

    rows: list[Any]
    sightings: list[Sighting]
    batch: Any
    error: Exception | None


def attempt(collator: Any, rows: list[Any]) -> Attempt:
    given = list(map(copied, rows))
    # The collator may sort its list.
    as_given = list(given)
    try:
        with without_warnings(), watching() as sightings:
            batch = collator(given)
    except Exception as error:
        raise_if_shortage(error)
        if is_bug_in_task(error):
            raise
        return Attempt(as_given, sightings, None, error)
    return Attempt(as_given, sightings, batch, None)


def failure(collator: Any, rows: list[Any]) -> Exception | None:
    return attempt(collator, rows).error


def find_by_trial(
    collator: Any,
    rows: list[Any],
    error: Exception,
    findings: Findings,
    ours: str = "Collator",
    removed: Sequence[str] | None = None,
) -> None:
    """Say why a collator raises this error on these rows.

    Args:
        ours: The name of our collator for the same task.
        removed: The columns that Trainer took from the rows, if that is known.
    """
    causes = [entry.code for entry in likely_causes(str(error))]
    leaves = list(map(_leaves, rows))
    keys = dict.fromkeys(path[0] for each in leaves for path in each if path)
    wanted = missing_key(error)
    if "no-pad-token" in causes:
        fix = "set tokenizer.pad_token, as in tokenizer.pad_token = tokenizer.eos_token"
        findings.add("no-pad-token", None, None, describe_error(error), fix)
    elif (wanted and wanted not in keys) or (not wanted and causes == ["missing-column"]):
        wanted = wanted or next((key for key in MODEL_INPUTS if key in str(error)), None)
        entry, fix = why_missing(wanted, keys, removed)
        detail = f"the collator raised {describe_error(error)}; the rows have {listing(keys)}"
        findings.add(entry, wanted, None, detail, fix)
    elif any(alone := [failure(collator, [row]) for row in rows]):
        _explain_rows(collator, rows, alone, findings, ours)
    elif all(each.keys() == leaves[0].keys() for each in leaves):
        _explain_together(collator, rows, leaves, error, findings, ours)
    if not findings.has_errors:
        fix = f"each row passes alone, so mend how that line joins them, or use collators.{ours}"
        _blame_collator(error, None, findings, fix)


def missing_key(error: Exception | None) -> str | None:
    key = error.args[0] if isinstance(error, KeyError) and error.args else None
    return key if isinstance(key, str) else None


def _explain_rows(
    collator: Any, rows: list[Any], errors: list[Exception | None], findings: Findings, ours: str
) -> None:
    """Some rows fail alone, with these errors."""
    unexplained = {}
    for index, error in enumerate(errors):
        if error is None:
            continue
        key, row = missing_key(error), rows[index]
        if key and isinstance(row, Mapping) and key not in row:
            findings.add("missing-key", key, index, f"the row has {listing(row)}")
        elif not _explain_row(collator, row, index, findings):
            unexplained[index] = error
    lines = {where_raised(error) for error in unexplained.values()}
    if len(unexplained) == len(rows) > 1 and len(lines) == 1:
        fix = f"every row fails there, so mend that line, or use collators.{ours}"
        _blame_collator(unexplained[0], None, findings, fix)
        return
    for index, error in unexplained.items():
        _blame_collator(error, index, findings, "make that line take such rows, or leave them out")


def _explain_row(collator: Any, row: Any, index: int, findings: Findings) -> bool:
    """A row fails alone. The cause is the values whose repair makes it pass, if there are any."""
    leaves = _leaves(row)
    repairs = {path: value[0] for path, value in leaves.items() if is_wrapped(value)}
    repairs |= {path: 0 for path, value in leaves.items() if value is None or _is_text(value)}

    def passes(paths: list[Path]) -> bool:
        return not failure(collator, [_with(row, {path: repairs[path] for path in paths})])

    needed = next(filter(passes, [*([path] for path in repairs), list(repairs)]), [])
    needed = [path for path in needed if not passes([other for other in needed if other != path])]
    for path in needed:
        if leaves[path] is None:
            entry, fix = CATALOGUE["missing-value"], "fill in the value, or remove the column"
        elif _is_text(leaves[path]):
            entry, fix = _TEXT_IN_A_TENSOR, _STRAY
        else:
            entry, fix = CATALOGUE["wrong-rank"], _WRAPPED
        findings.add(entry, name_of(path), index, f"found {brief(leaves[path])}", fix)
    return bool(needed)


def _explain_together(
    collator: Any,
    rows: list[Any],
    leaves: list[dict[Path, Any]],
    error: Exception,
    findings: Findings,
    ours: str,
) -> None:
    """Columns that are ragged for one reason, as ids and their mask are, make one finding."""
    found = Findings()
    _explain_batch(collator, rows, leaves, found)
    ragged = [each for each in found.items() if each.entry.code == "ragged-unpadded"]
    findings.adopt(found, range(len(rows)), ignore=["ragged-unpadded"])
    # transformers names the column. With that one held fixed, the others would fail for its sake.
    ragged = [each for each in ragged if f"`{each.field}`" in str(error)] or ragged
    names = list(dict.fromkeys(map(spoken_name, (each.field for each in ragged))))
    general = f"pad {' and '.join(names)} in the collator, or use collators.{ours}"
    if 0 < 2 * len({each.row for each in ragged}) < len(rows):
        general = f"make these rows as long as the rest, as with truncation=True; or {general}"
    entry, fix = padding_option(error) or (CATALOGUE["ragged-unpadded"], general)
    for each in ragged:
        if each.field == ragged[0].field:
            findings.add(entry, each.field, each.row, each.detail, fix)


def _explain_batch(
    collator: Any, rows: list[Any], leaves: list[dict[Path, Any]], findings: Findings
) -> None:
    """Each row passes alone. The cause is the columns that fail unless they repeat one value."""

    def fails(varied: Callable[[Path], bool]) -> bool:
        same = {path: value for path, value in leaves[0].items() if not varied(path)}
        return bool(failure(collator, [_with(row, same) for row in rows]))

    def is_input(path: Path) -> bool:
        return bool(path) and path[0] in _WITH_THE_INPUT

    if fails(lambda path: False):
        return
    # The input and its masks vary together, since a collator may rely on their being aligned.
    pads_input = not fails(is_input)
    for path in leaves[0]:
        if is_input(path):
            is_cause = not pads_input
        else:
            is_cause = fails(lambda other: other == path or (pads_input and is_input(other)))  # noqa: B023
        if is_cause:
            _explain_column(name_of(path), [each[path] for each in leaves], findings)


def _explain_column(name: str | None, values: list[Any], findings: Findings) -> None:
    if all(map(is_wrapped, values)):
        for row, value in enumerate(values):
            findings.add("wrong-rank", name, row, f"found {brief(value)}", _WRAPPED)
        return
    if all(map(_is_text, values)):
        shapes = [(len(value),) for value in values]
    else:
        column = read_column(name, values, findings, finite=False, holes=True)
        if any(each.field == name and each.entry.code == "wrong-rank" for each in findings.items()):
            return  # That is cause enough. The collator may well pad the other rows.
        shapes = [tuple(row.shape) for row in column.rows]
    usual = commonest(shapes)
    # Without a clear majority no row is the odd one.
    is_clear = majority(shape == usual for shape in shapes)
    for row, shape in enumerate(shapes):
        if shape != usual or not is_clear:
            seen = f"its shape is {shape}"
            if isinstance(values[row], str):
                seen = f"it has {count(shape[0], 'character')}"
            findings.add("ragged-unpadded", name, row, seen)


def _leaves(value: Any, path: Path = ()) -> dict[Path, Any]:
    if isinstance(value, Mapping) and len(path) < DEEPEST:
        parts = list(value.items())
    elif isinstance(value, tuple) and not path:
        parts = list(enumerate(value))
    else:
        return {path: value}
    return {p: leaf for key, part in parts for p, leaf in _leaves(part, (*path, key)).items()}


def _with(value: Any, changes: Mapping[Path, Any], path: Path = ()) -> Any:
    """A copy with other values at some paths."""
    if path in changes or not any(each[: len(path)] == path for each in changes):
        return changes.get(path, value)
    if isinstance(value, Mapping):
        return {key: _with(part, changes, (*path, key)) for key, part in value.items()}
    parts = (_with(part, changes, (*path, at)) for at, part in enumerate(value))
    return getattr(value, "_make", tuple)(parts)


def _is_text(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, (str, bytes)) or (
        isinstance(value, np.ndarray) and value.dtype.kind == "U"
    )


def _blame_collator(error: Exception, row: int | None, findings: Findings, fix: str) -> None:
    entry = collator_failed("its own code raised the error shown")
    findings.add(entry, None, row, describe_error(error) + where_raised(error), fix)
