"""`Collator`: examine the rows, refuse or skip the bad ones, pad the rest."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.conventions import TRANSFORMED
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, check_choice, refusal, warn
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.engine.draft import FOR_A_MODEL, Call, Draft, Purpose
from collators.engine.examining import Accepted, accept, examine
from collators.engine.fields import Field
from collators.engine.options import (
    Options,
    axis_from,
    check_known,
    check_time_axis,
    names,
    warning_codes,
)
from collators.engine.parts import Processor, Values, merge, parts_in
from collators.engine.plans import Plan, Plans
from collators.engine.randomness import Randomness
from collators.engine.rows import rows_from, rows_of
from collators.engine.rules import rules_of
from collators.engine.schema import Schema
from collators.engine.structure import Structure, read_structure
from collators.engine.structure_plan import pad_flat_rows
from collators.engine.time_axes import Wishes
from collators.engine.transport import Parcel
from collators.engine.tuples import TupleForm
from collators.engine.watching import WATCH, Sighting
from collators.padding.arrays import Array, is_tensor, on_host, to_tensor
from collators.padding.padded import Padded
from collators.padding.widths import Axis
from collators.protocols import worker_info
from collators.provenance import DatasetRows, provenance_of

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_NOT_PLAIN = ("augment", "fields", "axes", "rules")
_THOROUGH_BATCHES = 8


class Collator:
    """Turns a list of rows into a batch, or refuses it with every row that is at fault.

    Without `fields` it replaces torch's `default_collate`, and pads:

    >>> Collator()([{"tokens": [5, 6], "label": 1}, {"tokens": [7], "label": 0}])
    {'tokens': tensor([[5, 6],
            [7, 0]]), 'label': tensor([1, 0])}

    Args:
        fields: What each key of the batch holds; other columns are left out. For rows that are
            tuples, a `Field` for each item, or None for one that is collated as it comes.
        axes: How to pad the axes that the fields name. Others follow the options below.
        axis: Without `fields`, which axis of a value is time: 0 for (time, features), or -1
            for (channels, time). By default, the one on which the rows differ.
        return_lengths: Return each sequence as a `Padded`, which has its mask and lengths.
        padding: True and `"longest"` pad to the longest row, and `"max_length"` to `max_length`.
        max_length: The longest row that is accepted.
        truncation: Cut longer rows instead of refusing them; `"left"` removes their start.
        pad_to_multiple_of: Round widths up to a multiple of this.
        buckets: Pad to the narrowest of these widths that holds the longest row.
        padding_side: `"right"` or `"left"`.
        return_tensors: `"pt"` or `"np"`.
        keep: Columns to put into the batch that the collator would otherwise leave out.
        rules: Checks of your own, each made with `collators.extend.rule`.
        ignore: Codes of warnings to silence.
        id_column: The column that identifies a row in messages.
        on_error: `"skip"` leaves bad rows out, with a warning that names them.
        seed: The seed for whatever is random, such as masking. By default, torch's.
    """

    #: What Trainer saves with a checkpoint. For speech it is the whole processor.
    tokenizer: Any = None
    #: Samples a second, if lengths are counted in samples.
    sampling_rate: int | None = None
    #: Whether a batch can have more rows than it was given.
    expands_rows = False

    _typed: dict[str, Any]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        # Noted here, where the options of every task pass, for `repr` and a store's record.
        collator = super().__new__(cls)
        collator._typed = {
            name: value
            for name, value in options.items()
            if isinstance(value, (str, int, float, list, tuple, dict)) and name not in _NOT_PLAIN
        }
        return collator

    def __init__(
        self,
        fields: Mapping[str, Field] | Sequence[Field | None] | None = None,
        axes: Mapping[str, Axis] | None = None,
        *,
        axis: int | Sequence[int] | None = None,
        return_lengths: bool = False,
        **options: Unpack[Options],
    ) -> None:
        check_known(self, options, Options)
        self._return_tensors = options.get("return_tensors", "pt")
        self.on_error = options.get("on_error", "raise")
        check_choice("return_tensors", self._return_tensors, ("pt", "np"))
        check_choice("on_error", self.on_error, ("raise", "skip"))
        self.kept_columns = names(options.get("keep"))
        self.rule_list = rules_of(options.get("rules"))
        entries = [each.entry for each in self.rule_list]
        self.ignored_codes = warning_codes(options.get("ignore"), entries)
        self._id_column = options.get("id_column")
        self._randomness = Randomness(options.get("seed"))
        self._purpose: Purpose = "train"
        check_choice("return_lengths", return_lengths, (False, True))
        check_time_axis(axis, has_fields=bool(fields))
        self.returns_lengths = return_lengths
        self._time_axis = axis
        self._tuple_form = None
        if isinstance(fields, Sequence):
            if self.kept_columns:
                fix = "put None in the schema for an item that is to be passed on"
                raise refusal("bad-option", "keep names columns, and a tuple has none", fix=fix)
            self._tuple_form = form = TupleForm(fields)
            fields, self.kept_columns = form.fields, form.undescribed
        self._schema = Schema({} if fields is None else fields, axes, axis_from(options))
        self._schema.check_keys(self.kept_columns)
        self._warned: set[tuple[str, str | None]] = set()
        self._record: dict[str, Any] | None = None
        self._batches = 0
        self._plans = Plans(gives_tensors=self._return_tensors == "pt")

    def __getstate__(self) -> dict[str, Any]:
        # Use must not change a collator's hash, or datasets.map would miss its cache.
        plans = self._plans.blank()
        return {**self.__dict__, "_warned": set(), "_record": None, "_batches": 0, "_plans": plans}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={brief(value)}" for name, value in self._typed.items())
        return f"{type(self).__name__}({options})"

    def __call__(self, batch: Any) -> Any:
        """Collate a list of rows, a dict of columns, a DataFrame or an Arrow table."""
        rows = rows_of(batch)
        watch = WATCH.get()
        purpose = (watch and watch.purpose) or self._purpose
        result = self._plans.batch_of(rows) if purpose in FOR_A_MODEL else None
        if result is None:
            call = self.new_call(purpose, watch.placed(rows) if watch else batch)
            result = self._collate(rows, call)
        elif watch:
            draft = Draft(rows, self.new_call(purpose, watch.placed(rows)))
            watch.sightings.append(Sighting(self, rows, draft, kept=range(len(rows))))
        if type(result) is dict and worker_info():
            return Parcel(result)
        return result

    def for_evaluation(self) -> Self:
        """A copy of this collator that does no augmentation, and crops clips at their centre."""
        other = copy.copy(self)
        other._purpose = "evaluate"
        return other

    def prepare(self, batch: Any) -> list[dict[str, Any]]:
        """Decode, tokenise and check the rows, and return them as dicts without padding.

        Store the result to do that work only once. Collating it gives the batch that the raw rows
        give, apart from augmentation.
        """
        accepted = accept(self, rows_of(batch), self.new_call("prepare", batch))
        self._issue_warnings(accepted)
        return self._prepared_rows(accepted.draft) if accepted.numbers else []

    def measure(self, batch: Any) -> Array:
        """Each row's length, for a sampler: in seconds for audio, and else in positions.

        Audio files are not decoded, since their headers tell the length. A row that cannot be read
        has the length 0.
        """
        rows = rows_of(batch)
        call = Call("inspect", self._randomness, field_columns=self._field_columns)
        lead = self.held_processors[0]
        if (lengths := lead.measure(Draft(rows, call))) is not None:
            return lengths
        widths = self.widths_in(examine(self, rows, call))
        return widths / lead.sampling_rate if lead.sampling_rate else widths

    # What the rest of the package needs to know. None of it is promised to users.

    @property
    def held_processors(self) -> Sequence[Processor]:
        return [self._schema]

    @property
    def length_axis(self) -> Axis:
        return self.held_processors[0].length_axis

    @property
    def provenance(self) -> dict[str, Any]:
        if self._record is None:
            record = provenance_of(self.tokenizer, self._typed, self._settings())
            self._record = {"collator": type(self).__name__, **record}
        return self._record

    def new_call(self, purpose: Purpose, batch: Any) -> Call:
        stops = self.on_error == "raise" and purpose not in ("inspect", "review")
        call = Call(purpose, self._randomness, self._id_column, stops)
        call.field_columns = self._field_columns
        is_early = purpose != "review" and self._batches < _THOROUGH_BATCHES
        call.is_thorough = is_early or purpose in ("inspect", "prepare")
        call.is_mild = call.foresees_training = purpose == "inspect" and self._purpose == "train"
        if isinstance(batch, DatasetRows):
            call.numbers, call.batch_key, call.locate = batch.numbers, batch.key, batch.locate
        return call

    def warn_of_skipped(self, errors: Sequence[Diagnostic], batch_rows: int) -> None:
        if "rows-skipped" in self.ignored_codes:
            return
        summary = Findings()
        for row in sorted({row for each in errors for row in each.rows}):
            summary.add("rows-skipped", None, row, "left out")
        causes = [replace(each, severity="warning") for each in errors]
        warn([*summary.diagnostics(), *causes], f"a batch of {count(batch_rows, 'row')}")

    def lengths_in(self, draft: Draft) -> Array:
        # Without a task, the first axis that is padded gives the length.
        padded = [part for part in (draft.parts or {}).values() if part.axes]
        return padded[0].lengths if padded else np.zeros(len(draft), np.int64)

    def widths_in(self, draft: Draft) -> Array:
        return self.lengths_in(draft)

    def batch_of(self, draft: Draft) -> Any:
        if isinstance(draft.parts, Structure):
            return draft.parts.build(self._output_for)
        batch = {key: self._converted(value) for key, value in self._finish(draft).items()}
        for name, kept in (draft.expanded or draft).kept.items():
            if name not in batch:
                batch[name] = kept.build(self._output_for)
            elif not kept.was_read:  # Else the batch has that very column already.
                detail = f'keep has "{name}", and the collator makes a "{name}" of its own'
                raise refusal("bad-option", detail, fix="rename the column, or do not keep it")
        return batch

    def _collate(self, rows: list[Any], call: Call) -> Any:
        """The plain way to a batch."""
        watch = WATCH.get()
        accepted = accept(self, rows, call, watch.sightings if watch else None)
        draft = accepted.draft
        result = self.batch_of(draft)
        self._batches += 1
        if self._tuple_form is not None:
            result = self._tuple_form.rebuild(result, rows[0])
        if call.purpose != "inspect":
            self._issue_warnings(accepted, watch.mended if watch else ())
        is_routine = call.purpose in FOR_A_MODEL and not call.is_thorough
        if is_routine and not (accepted.skipped or draft.findings):
            self._plans.learn(rows, result, partial(self._plan_unless_extended, draft))
        return result

    def _plan_unless_extended(self, draft: Draft) -> Plan | None:
        """A plan would pass over the user's rules, and over whatever a subclass does."""
        is_ours = type(self).__module__.startswith("collators.")
        return self._plan(draft) if is_ours and not (self.rule_list or self.kept_columns) else None

    # `Task` overrides these.

    def _plan(self, draft: Draft) -> Plan | None:
        """A short way for rows like these, in which nothing was found."""
        if not isinstance(draft.parts, Structure) or self.returns_lengths:
            return None
        return partial(pad_flat_rows, self._schema.axis)

    def _read(self, draft: Draft) -> Any:
        if not self._schema.fields:
            draft.keep = []  # Every column is in the batch anyway.
            wishes = Wishes(self._schema.axis, self._time_axis, self.returns_lengths)
            return read_structure(draft, wishes)
        if self._tuple_form is not None:
            draft.rows = self._tuple_form.name_items(draft)
        draft.require_mappings()
        return self._schema.read(draft)

    def _finish(self, draft: Draft) -> dict[str, Any]:
        return merge(values.pad(self.returns_lengths) for values in draft.parts.values())

    def _prepared_columns(self, draft: Draft) -> Mapping[str, Sequence[Any]]:
        return merge(part.unpadded() for part in parts_in(draft.parts))

    def _settings(self) -> dict[str, Any]:
        return {
            name: value for each in self.held_processors for name, value in each.settings.items()
        }

    def _field_columns(self) -> list[str]:
        return [name for each in self.held_processors for name in each.field_columns]

    def _output_for(self, values: Values) -> Any:
        return self._converted(values.output(self.returns_lengths))

    def _converted(self, value: Any) -> Any:
        """Arrays as the kind that `return_tensors` asks for."""
        if isinstance(value, np.ndarray) or is_tensor(value):
            return to_tensor(value) if self._return_tensors == "pt" else on_host(value)
        if isinstance(value, Padded):
            values, mask, lengths = map(self._converted, value)
            return Padded(values, mask, lengths, value.axes)
        return value

    def _prepared_rows(self, draft: Draft) -> list[dict[str, Any]]:
        if isinstance(draft.parts, Structure):
            return draft.rows
        source = draft.expanded or draft
        passed = [key for key in (*source.kept, self._id_column) if key in source.keys]
        columns: dict[Any, Any] = {key: [row.get(key) for row in source.rows] for key in passed}
        columns.update(self._prepared_columns(draft))
        if marks := merge(each.marks() for each in self.held_processors):
            columns[TRANSFORMED] = [dict(marks) for _ in source.rows]
        return rows_from(columns)

    def _issue_warnings(self, accepted: Accepted, mended: Sequence[str] = ()) -> None:
        draft, numbers, skipped = accepted
        if not (skipped or draft.findings):
            return
        total = len(numbers) + len({row for each in skipped for row in each.rows})
        if skipped:
            self.warn_of_skipped(skipped, total)
        if not numbers:
            return
        silenced = (*self.ignored_codes, *mended)
        for each in draft.diagnostics(numbers):
            if each.code not in silenced and (each.code, each.field) not in self._warned:
                self._warned.add((each.code, each.field))
                warn([each], f"a batch of {count(total, 'row')}")


def is_plain(collator: Any) -> bool:
    """Whether it is one of ours, with none of the user's code around or in place of its own."""
    if not isinstance(collator, Collator):
        return False
    methods = (getattr(type(collator), name, Collator) for name in ("__call__", "read", "finish"))
    # Code that `exec` defined may belong to no module.
    return all((each.__module__ or "").startswith("collators.") for each in methods)


def is_bug_in_task(error: Exception) -> bool:
    """Whether it came out of a rule, `read` or `finish`, and is no refusal of ours."""
    passed = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
    is_refusal = isinstance(error, CollationError)
    return examine.__code__ in passed or (Collator.batch_of.__code__ in passed and not is_refusal)
