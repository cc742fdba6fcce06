"""`Schema`: the processor for columns of numbers that `Field`s describe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from collators.conventions import AUDIO_COLUMNS, PATH_COLUMNS, TRANSFORMED, is_missing, time_columns
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, listing
from collators.engine.draft import Draft, each_value
from collators.engine.fields import Field
from collators.engine.parts import Processor, Values
from collators.engine.steps import Step, bind, describe, is_random, steps_of, takes_cells
from collators.padding.columns import check_aligned
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, fit
from collators.protocols import Cell


class Schema(Processor):
    """Reads the columns of numbers that `Field`s describe, as `Collator(fields, axes)` does.

    Args:
        fields: What each key of the batch holds.
        axes: How to pad the axes that the fields name.
        default: How to pad the axes that `axes` leaves out.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        axes: Mapping[str, Axis] | None = None,
        default: Axis | None = None,
    ) -> None:
        self.fields = _checked(fields, Field, "fields")
        named = [name for field in self.fields.values() for name in field.ragged.values()]
        default = default or Axis()
        self.axes = dict.fromkeys(named, default) | _checked(axes, Axis, "axes")
        if unused := [name for name in self.axes if name not in named]:
            raise refusal("bad-option", f"axes has {listing(unused)}, which no field names")
        self.axis = next(iter(self.axes.values()), default)
        self._sources = {key: _Source(key, field) for key, field in self.fields.items()}
        self.check_keys()

    def check_keys(self, keep: Sequence[str] = ()) -> None:
        """Refuse two outputs under one key. Fields of the same axes may share a mask or lengths."""
        outputs: dict[str, str] = {}
        for key, output in (*self._outputs(), *((name, f'the column "{name}"') for name in keep)):
            if outputs.setdefault(key, output) != output:
                detail = f'"{key}" would be both {outputs[key]} and {output}'
                raise refusal("bad-option", detail, fix="give one of them another key")

    def _outputs(self) -> list[tuple[str, str]]:
        outputs = []
        for key, field in self.fields.items():
            made_of = "a transform of the column" if field.transform else "the column"
            outputs.append((key, f'{made_of} "{field.column or key}"'))
            axes = listing(field.ragged.values())
            if field.mask:
                outputs.append((field.mask, f"the {field.mask_dtype} mask over {axes}"))
            if field.lengths:
                outputs.append((field.lengths, f"the lengths along {axes}"))
        return outputs

    def read(self, draft: Draft) -> dict[str, Values]:
        """The values of each field, by its key."""
        parts, findings = {}, draft.findings
        leads: dict[str, tuple[Ragged, int]] = {}
        shared_keys: set[str | None] = set()
        for key, field in self.fields.items():
            column = field.read(*self._sources[key].read(draft), findings)
            ragged = field.ragged
            # Alignment is checked before truncation, which could hide a mismatch.
            for along, name in ragged.items():
                lead, lead_along = leads.setdefault(name, (column, along))
                check_aligned(column, lead, findings, (along, lead_along))
            axes = {along: self.axes[name] for along, name in ragged.items()}
            for along, axis in axes.items():
                column = fit(column, along, axis, findings)
            # Of fields that share a mask or lengths, the first gives it.
            mask = None if field.mask in shared_keys else field.mask
            lengths = None if field.lengths in shared_keys else field.lengths
            shared_keys |= {mask, lengths}
            parts[key] = Values(key, column, axes, field.pad_value, mask, lengths, field.mask_dtype)
        return parts

    @property
    def field_columns(self) -> list[str]:
        return [field.column or key for key, field in self.fields.items()]

    def marks(self) -> dict[str, str]:
        return {key: each.mark for key, each in self._sources.items() if each.needs_mark}


class _Source:
    """Finds a field's values in rows that are raw or prepared, and transforms the raw ones."""

    def __init__(self, key: str, field: Field) -> None:
        self._key = key
        self._column = field.column or key
        self._steps = steps_of(field.transform)
        fixed = [at for at, step in enumerate(self._steps) if not is_random(step)]
        # `prepare` goes as far as the last step that is not random.
        done = fixed[-1] + 1 if fixed else 0
        self._later_steps = self._steps[done:]
        self._augments_raw = len(fixed) < done
        self._loads_audio = bool(fixed) and self._column in (*AUDIO_COLUMNS, *PATH_COLUMNS)
        self.mark = f"{self._column}: {describe([self._steps[at] for at in fixed])}"
        self.needs_mark = bool(fixed) or self._column != key

    def read(self, draft: Draft) -> tuple[str, list[Any]]:
        """The name of the column, and its values."""
        prepared = self._prepared_rows(draft)
        if not any(prepared):
            if self._loads_audio and not takes_cells(bind(self._steps, draft)[0]):
                _report_segments(draft)
            return self._column, _through(self._steps, self._column, draft)
        if self._augments_raw and (draft.training or draft.call.foresees_training):
            detail = f'"{self._key}" is augmented before a transform that these rows have had'
            raise refusal("bad-option", detail, fix="pass raw rows, or put the augmentation last")
        if all(prepared):
            return self._key, _through(self._later_steps, self._key, draft)
        return self._column, [self._read_row(draft, *each) for each in enumerate(prepared)]

    def _prepared_rows(self, draft: Draft) -> list[bool]:
        if draft.is_finished:
            return [True]
        if not self.needs_mark or TRANSFORMED not in draft.keys:
            return []
        marks = [_mark_in(row, self._key) for row in draft.rows]
        for index, mark in enumerate(marks):
            if mark not in (None, self.mark):
                detail = f"it was made from {brief(mark)}; here it is made from {brief(self.mark)}"
                fix = "prepare the rows with this collator, unless both transforms are meant"
                draft.findings.add("prepared-differently", self._key, index, detail, fix)
        return [mark == self.mark for mark in marks]

    def _read_row(self, draft: Draft, index: int, is_prepared: bool) -> Any:
        """One row's value, in a batch that has rows of both kinds."""
        name, steps = (self._key, self._later_steps) if is_prepared else (self._column, self._steps)
        with draft.split([draft.rows[index]], [index]) as alone:
            alone.keys[name] = None
            return _through(steps, name, alone)[0]


def _through(steps: Sequence[Step], name: str, draft: Draft) -> list[Any]:
    values, steps = draft.values(name), bind(steps, draft)
    if steps and takes_cells(steps[0]):
        values = [
            None if value is None else Cell(value, row, partial(draft.report_unused, index))
            for index, (value, row) in enumerate(zip(values, draft.descriptions(), strict=True))
        ]
    for step in steps:
        values = each_value(step, name, values, draft.findings)
    return values


def _report_segments(draft: Draft) -> None:
    """The user's own transform is given the audio alone, and cannot know of a segment."""
    fix = "start the transform with collators.audio.load, which takes the row's segment"
    for column in time_columns(tuple(draft.keys)):
        if column.edge != "duration":
            for index, row in enumerate(draft.rows):
                value = row.get(column.name)
                if isinstance(value, (str, int, float)) and value and not is_missing(value):
                    draft.report_unused(index, column.name, fix)


def _mark_in(row: Mapping[str, Any], key: str) -> Any:
    marks = row.get(TRANSFORMED)
    return marks.get(key) if isinstance(marks, Mapping) else None


def _checked(given: Mapping[str, Any] | None, kind: type, option: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(v, kind) for v in given.values()):
        detail = f"{option} is {brief(given)}; it takes a dict of {kind.__name__}"
        raise refusal("bad-option", detail)
    return dict(given)
