"""Collation without a schema: the rows' own structure decides, by majority."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from collators.conventions import IGNORE, LABEL_KEYS, TRANSFORMED, UNLIMITED
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Build, Draft, Kept
from collators.engine.forms import Forms
from collators.engine.parts import Values
from collators.engine.rows import gather
from collators.engine.time_axes import TimeAxes, Wishes
from collators.padding.arrays import SCALARS, cast, has_axes
from collators.padding.axes import fix_other_axes
from collators.padding.columns import check_aligned, commonest, read_column
from collators.padding.fast import INT64
from collators.padding.limits import MAX_DEPTH
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, fit

FOLLOW_INPUT_IDS = ("attention_mask", "token_type_ids", "special_tokens_mask", "position_ids")
_TEXT = (str, bytes, os.PathLike)
_PASSED_ON = (*_TEXT, Mapping)  # A list of these goes into the batch as it is.
_MOST_LEAVES = 10_000


class Structure(dict[str | None, Values]):
    """The numbers in rows of any structure, by their paths, such as `"audio.array"`."""

    #: Gives the batch, in the form of the rows.
    build: Build


def read_structure(draft: Draft, wishes: Wishes) -> Structure:
    """Read whole rows."""
    planner = _Planner(draft)
    build = planner.plan(draft.rows)
    structure = planner.settle(wishes)
    structure.build = build
    return structure


def read_kept(draft: Draft, with_lengths: bool = False) -> None:
    """Read the columns that are passed on as they are."""
    for name in draft.keep:
        was_read, planner = draft.has_read(name), _Planner(draft)
        draft.kept[name] = Kept(planner.plan(draft.values(name), name, depth=1), was_read)
        planner.settle(Wishes(Axis(), with_lengths=with_lengths))


class _Planner:
    """Checks a column of any structure. `plan` gives the function that builds its batch.

    That function works once `settle` has decided how each column of numbers is padded.
    """

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._findings = draft.findings
        self._columns: list[Ragged] = []
        self._settled: dict[Ragged, Values] = {}
        self._visited = 0

    def settle(self, wishes: Wishes) -> Structure:
        time_axes, structure = TimeAxes(self._columns, wishes, self._findings), Structure()
        for column in self._columns:
            axes = time_axes.of(column)
            if self._draft.is_inspected:
                _note_form(column, list(axes), wishes, self._draft.forms)
            values = self._fitted(column, axes)
            self._settled[column] = structure[column.name] = values
        return structure

    def plan(self, values: Sequence[Any], name: str | None = None, depth: int = 0) -> Build:
        self._visited += 1
        if depth > MAX_DEPTH or self._visited > _MOST_LEAVES:
            limits = f"{MAX_DEPTH} levels or {_MOST_LEAVES:,} fields"
            raise refusal("too-deep", f"it has more than {limits}", field=name)
        kinds = _kinds(values, top=depth == 0)
        kind = commonest([each for each in kinds if each is not None] or ["numbers"])
        # An empty list passes for numbers or for words, but not for a record.
        alike = (kind, None) if kind in ("numbers", "text") else (kind,)
        odd = {row for row, each in enumerate(kinds) if each not in alike}
        if kind != "numbers" or depth == 0:
            self._report_odd_ones(values, name, kind, odd)
        if kind == "numbers":
            return self._plan_numbers(values, name)
        if self._draft.is_inspected:
            self._draft.forms.present[name] = True
            self._draft.forms.note(name, "kind", kind)
        if kind == "text":
            return lambda convert: list(values)
        sound = [None if row in odd else value for row, value in enumerate(values)]
        model = values[kinds.index(kind)]
        parts = self._plan_parts([_parts(value) for value in sound], sound, name, depth)
        return lambda convert: _rebuild(model, {key: part(convert) for key, part in parts.items()})

    def _report_odd_ones(
        self, values: Sequence[Any], name: str | None, kind: Hashable, odd: set[int]
    ) -> None:
        for row, value in enumerate(values):
            if value is None:
                self._findings.add("missing-value" if name else "bad-row", name, row, "found None")
            elif row in odd:
                batched = isinstance(value, list) and value and _kind(value[0], True) == kind
                detail = f"found {brief(value)}; most rows hold {kind}"
                self._findings.add("row-is-batch" if batched else "bad-row", name, row, detail)

    def _plan_parts(
        self, rows: list[Mapping[Any, Any]], sound: list[Any], name: str | None, depth: int
    ) -> dict[Any, Build]:
        absent = [row for row, value in enumerate(sound) if value is None]
        keys = dict.fromkeys(key for row in rows for key in row)
        keys.pop(TRANSFORMED, None)
        if not keys and name is None:
            raise refusal("missing-column", "the rows are empty")
        parts = {}
        for key in keys:
            path = str(key) if name is None else f"{name}.{key}"
            for row in absent:
                self._findings.excuse(path, row)
            values = gather(rows, key, path, self._findings)
            if any(value is not None for value in values):
                parts[key] = self.plan(values, path, depth + 1)
            elif not isinstance(next(each for each in sound if each is not None), Mapping):
                parts[key] = lambda convert: None
            elif key not in LABEL_KEYS:
                parts[key] = self.plan(values, path, depth + 1)
        if name is None:
            self._check_follow_ids()
        return parts

    def _check_follow_ids(self) -> None:
        sequences = {column.name: column for column in self._columns if column.rank == 1}
        for key in FOLLOW_INPUT_IDS:
            if key in sequences and "input_ids" in sequences:
                check_aligned(sequences[key], sequences["input_ids"], self._findings)

    def _plan_numbers(self, values: Sequence[Any], name: str | None) -> Build:
        column = read_column(name, values, self._findings, holes=True)
        self._columns.append(column)
        return lambda convert: convert(self._settled[column])

    def _fitted(self, column: Ragged, axes: dict[int, Axis]) -> Values:
        name, findings = column.name, self._findings
        column = fix_other_axes(column, list(axes), findings)
        for along, axis in axes.items():
            column = fit(column, along, axis, findings)
        value = 0
        if name in LABEL_KEYS and column.rank and getattr(column.dtype, "kind", "") in ("i", "u"):
            value = IGNORE
            if column.dtype.kind == "u":
                column = Ragged.of(name, [cast(row, INT64) for row in column.rows])
        return Values(str(name), column, axes, value)


def _note_form(column: Ragged, padded: Sequence[int], wishes: Wishes, forms: Forms) -> None:
    """Say what its rows must have in common with any others that they may be batched with."""
    name, rank, widths = column.name, column.rank, wishes.widths
    shapes = [tuple(row.shape) for row in column.rows]
    forms.present[name] = True
    if rank != 1 or column.longest:  # An empty list goes with any kind.
        device = str(getattr(column.rows[0], "device", "cpu"))
        place = "" if device == "cpu" else f" on {device}"
        forms.note(name, "kind", f"numbers of rank {rank}{place}")
    is_told = wishes.axis is not None
    if rank > 1 and not is_told:
        forms.note_each(name, "shape", [shape if any(shape) else None for shape in shapes])
    # A size over the limit is sound only as a fixed one, and that is told from the batch.
    limit = UNLIMITED if widths.truncate else widths.limit or UNLIMITED
    forms.doubtful.update(row for row, shape in enumerate(shapes) if max(shape, default=0) > limit)

    def described(shape: tuple[int, ...]) -> str:
        is_fixed = [is_told and axis not in padded for axis in range(len(shape))]
        sizes = [
            n if fixed or n > limit else "any" for n, fixed in zip(shape, is_fixed, strict=True)
        ]
        return f"shape ({', '.join(map(str, sizes))})"

    if rank and (is_told or limit < UNLIMITED):
        forms.note_each(
            name, "sizes", [described(shape) if any(shape) else None for shape in shapes]
        )


def _kinds(values: Sequence[Any], top: bool) -> list[str | None]:
    types = set(map(type, values))
    if len(types) == 1 and not issubclass(types.pop(), (list, tuple)):
        return [_kind(values[0], top)] * len(values)
    return [_kind(value, top) for value in values]


def _kind(value: Any, top: bool) -> str | None:
    """What a value is, in the words that messages use; None if it could be anything."""
    if value is None:
        return None
    if isinstance(value, (list, tuple)):
        return _sequence_kind(value, top)
    if isinstance(value, _TEXT):
        return "text"
    if isinstance(value, Mapping):
        return "a dict"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return f"a {type(value).__name__}"
    return "numbers"


def _sequence_kind(items: Sequence[Any], top: bool) -> str | None:
    if hasattr(items, "_fields"):
        return f"a {type(items).__name__}"
    if not items:
        return None
    # A whole row such as (x, y) is a record, as it is for default_collate. Inside a row, a
    # sequence of numbers is data.
    is_record = isinstance(items, tuple) and (top or not isinstance(items[0], SCALARS))
    if top and not is_record and not isinstance(items[0], Mapping):
        nested = [isinstance(item, (list, tuple)) or has_axes(item) for item in items[:8]]
        is_record = any(nested) and (not all(nested) or has_axes(items[0]))
    if isinstance(items[0], _PASSED_ON) and all(isinstance(item, _PASSED_ON) for item in items):
        return f"{len(items)} items" if top and is_record else "text"
    return f"{len(items)} items" if is_record else "numbers"


def _parts(value: Any) -> Mapping[Any, Any]:
    if value is None or isinstance(value, Mapping):
        return value or {}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))


def _rebuild(model: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(model, Mapping):
        return parts
    if dataclasses.is_dataclass(model):
        # A copy, because __post_init__ was written for one row and not for a batch.
        batch = copy.copy(model)
        for key, part in parts.items():
            object.__setattr__(batch, key, part)
        return batch
    rebuild: Callable[[Any], Any] = getattr(
        model, "_make", tuple if isinstance(model, tuple) else list
    )
    return rebuild(parts.values())
