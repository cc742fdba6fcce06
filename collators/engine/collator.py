"""`Collator`: examine the rows, refuse or skip the bad ones, pad the rest."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, check_choice, error_from, refusal, warn
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count, listing
from collators.engine.draft import Draft, rows_of
from collators.engine.fields import Field, pad_fields, read_fields
from collators.engine.options import Options, axis_from, names, warning_codes
from collators.engine.randomness import KeyedRows, Randomness
from collators.engine.structure import Planner
from collators.engine.transport import Parcel
from collators.padding.arrays import Array, is_tensor, on_host, to_tensor
from collators.padding.widths import Axis
from collators.protocols import worker_info
from collators.provenance import PreparedRow, differences, provenance_of

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_WHOLE_ROW: Any = None  # The key in `Draft.extras` of a batch that has no schema.


class Collator:
    """Turns a list of rows into a batch, or refuses it with every row that is at fault.

    Without `fields` it replaces torch's `default_collate`, and pads:

    >>> Collator()([{"tokens": [5, 6], "label": 1}, {"tokens": [7], "label": 0}])
    {'tokens': tensor([[5, 6],
            [7, 0]]), 'label': tensor([1, 0])}

    Args:
        fields: What each key of the batch holds. Other columns are left out.
        axes: How to pad the axes that the fields name. Others follow the options below.
        padding: True or `"longest"`, or `"max_length"` for one fixed width.
        max_length: The longest row that is accepted.
        truncation: Cut longer rows instead of refusing them; `"left"` removes their start.
        pad_to_multiple_of: Round widths up to a multiple of this.
        buckets: Pad to the narrowest of these widths that holds the longest row.
        padding_side: `"right"` or `"left"`.
        return_tensors: `"pt"` or `"np"`.
        keep: Further columns to pass on.
        ignore: Codes of warnings to silence.
        id_column: The column that identifies a row in messages.
        on_error: `"skip"` leaves bad rows out, with a warning that names them.
        seed: For whatever is random, such as masking. By default, torch's seed.
    """

    #: What Trainer saves with a checkpoint. For speech it is the whole processor.
    tokenizer: Any = None
    #: Samples a second, if lengths are counted in samples.
    sampling_rate: int | None = None

    #: Whether a batch can have more rows than it was given.
    _expands_rows = False
    _given: dict[str, Any]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        # Noted here, where the options of every task pass, for `repr` and a store's record.
        collator = super().__new__(cls)
        plain = (str, int, float, list, tuple, dict)
        given = {name: value for name, value in options.items() if isinstance(value, plain)}
        collator._given = {n: v for n, v in given.items() if n not in ("augment", "fields", "axes")}
        return collator

    def __init__(
        self,
        fields: Mapping[str, Field] | None = None,
        axes: Mapping[str, Axis] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if unknown := sorted(set(options) - set(Options.__annotations__)):
            raise refusal("bad-option", f"{type(self).__name__} has no option {listing(unknown)}")
        self._axis = axis_from(options)
        self._return_tensors = options.get("return_tensors", "pt")
        self._on_error = options.get("on_error", "raise")
        check_choice("return_tensors", self._return_tensors, ("pt", "np"))
        check_choice("on_error", self._on_error, ("raise", "skip"))
        self._keep = names(options.get("keep"))
        self._ignore = warning_codes(options.get("ignore"))
        self._id_column = options.get("id_column")
        self._randomness = Randomness(options.get("seed"))
        self._training = True
        self._fields = _checked(fields, Field, "fields")
        named = dict.fromkeys(n for field in self._fields.values() for n in field.ragged.values())
        self._axes = dict.fromkeys(named, self._axis) | _checked(axes, Axis, "axes")
        if unused := [name for name in self._axes if name not in named]:
            raise refusal("bad-option", f"axes has {listing(unused)}, which no field names")
        self._warned: set[tuple[str, str | None]] = set()
        self._record: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Use must not change a collator's hash, or datasets.map would miss its cache.
        return {**self.__dict__, "_warned": set(), "_record": None}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={brief(value)}" for name, value in self._given.items())
        return f"{type(self).__name__}({options})"

    def __call__(self, batch: Any) -> Any:
        """Collate a list of rows, or a dict of columns."""
        self._randomness.batch_key = batch.key if isinstance(batch, KeyedRows) else ()
        draft, positions, skipped = self._accept(rows_of(batch))
        convert = to_tensor if self._return_tensors == "pt" else on_host
        if _WHOLE_ROW in draft.extras:
            result = draft.extras[_WHOLE_ROW](convert)
        else:
            result = {
                key: convert(value) if isinstance(value, np.ndarray) or is_tensor(value) else value
                for key, value in self._finish(draft).items()
            }
            for key, build in draft.extras.items():
                result[key] = build(convert)
        self._issue_warnings(draft, positions, skipped)
        return Parcel(result) if type(result) is dict and worker_info() else result

    def for_evaluation(self) -> Self:
        """A copy that does no augmentation, and crops at the centre instead of at random."""
        other = copy.copy(self)
        other._training = False
        return other

    def prepare(self, batch: Any) -> list[dict[str, Any]]:
        """Do the per-row work once, such as decoding and tokenising, but no padding.

        Collating the result gives the batch that the raw rows give, without augmentation.
        """
        return self._prepare(rows_of(batch))

    def measure(self, batch: Any) -> Array:
        """Each row's length for a sampler: seconds of audio, or else positions.

        Audio is measured by its headers. A row that cannot be read counts as 0.
        """
        rows = rows_of(batch)
        draft = examine(self.for_evaluation(), rows)
        return np.zeros(len(rows), np.int64) if draft.lengths is None else self._widths(draft)

    # A task overrides the three methods below.

    def _process(self, draft: Draft) -> None:
        """Read and check the rows, into `draft.columns`. Problems go to `draft.findings`."""
        if not self._fields:
            draft.extras[_WHOLE_ROW] = Planner(draft, self._axis).plan(draft.rows)
            return
        draft.require_mappings()
        read_fields(draft, self._fields, self._axes, self._randomness if self._training else None)
        self._keep_columns(draft, self._keep)

    def _finish(self, draft: Draft) -> dict[str, Any]:
        """Pad a draft that has no errors."""
        return pad_fields(draft, self._fields, self._axes)

    def _prepared(self, draft: Draft) -> list[dict[str, Any]]:
        """A draft that has no errors, as rows."""
        if _WHOLE_ROW in draft.extras:
            return draft.rows
        passed: list[Any] = [key for key in (*draft.extras, self._id_column) if key in draft.keys]
        return [
            {key: row.get(key) for key in passed}
            | {key: column.rows[index] for key, column in draft.columns.items()}
            for index, row in enumerate(draft.state.get("parts", draft.rows))
        ]

    def _prepare(self, rows: list[Any], numbers: Sequence[int] | None = None) -> list[Any]:
        draft, positions, skipped = self.for_evaluation()._accept(rows, numbers, least=0)
        self._issue_warnings(draft, positions, skipped)
        return self._prepared(draft) if positions else []

    def _widths(self, draft: Draft) -> Array:
        """How wide each row would make a batch."""
        return np.asarray(draft.lengths)

    def _length_axis(self) -> Axis:
        """How the lengths that `measure` gives are rounded up, in tokens or samples."""
        return next(iter(self._axes.values()), self._axis)

    def _provenance(self) -> dict[str, Any]:
        if self._record is None:
            record = provenance_of(self.tokenizer, self._given)
            self._record = {"collator": type(self).__name__, **record}
        return self._record

    def _keep_columns(self, draft: Draft, columns: Sequence[str]) -> None:
        for name in columns:
            if name not in draft.keys:
                raise draft.missing(name, [name])
            draft.extras[name] = Planner(draft, Axis()).plan(draft.values(name), name, depth=1)

    def _accept(
        self, rows: list[Any], numbers: Sequence[int] | None = None, least: int = 1
    ) -> tuple[Draft, Sequence[int], list[Diagnostic]]:
        """A draft without errors, the numbers of its rows, and why others were left out."""
        positions, total = numbers or range(len(rows)), len(rows)
        skipped: list[Diagnostic] = []
        draft = examine(self, rows)
        while draft.findings.has_errors:
            skipped += [each for each in draft.diagnostics(positions) if each.severity == "error"]
            kept = [index for index in range(len(rows)) if index not in draft.findings.refused]
            if self._on_error == "raise" or not least <= len(kept) < len(rows):
                none_left = ", which leaves no row to keep" if self._on_error == "skip" else ""
                raise error_from(skipped, f"a batch of {count(total, 'row')}{none_left}")
            rows, positions = [rows[at] for at in kept], [positions[at] for at in kept]
            if not rows:
                break
            draft = examine(self, rows)
        return draft, positions, skipped

    def _issue_warnings(
        self, draft: Draft, positions: Sequence[int], skipped: list[Diagnostic]
    ) -> None:
        if not (skipped or draft.findings):
            return
        left_out = sorted({row for each in skipped for row in each.rows})
        place = f"a batch of {count(len(positions) + len(left_out), 'row')}"
        if skipped and "rows-skipped" not in self._ignore:
            summary = Findings()
            for row in left_out:
                summary.add("rows-skipped", None, row, "left out")
            causes = [replace(each, severity="warning") for each in skipped]
            warn([*summary.diagnostics(), *causes], place)
        for each in draft.diagnostics(positions) if positions else ():
            if each.code not in self._ignore and (each.code, each.field) not in self._warned:
                self._warned.add((each.code, each.field))
                warn([each], place)


def examine(collator: Collator, rows: list[Any]) -> Draft:
    """Run a collator's rules on rows. Nothing is raised, warned about or padded."""
    draft, error = _attempt(collator, rows)
    if error is None:
        return draft
    # A library failed on the batch as a whole: the rows that also fail alone are the cause.
    alone = {index: _attempt(collator, [row])[1] for index, row in enumerate(rows)}
    culprits = {index: each for index, each in alone.items() if each is not None}
    draft, error = _attempt(collator, rows, culprits)
    if error is not None and len(draft.findings.refused) < len(rows):
        draft.findings.blame(error, None, None)
    return draft


def _attempt(
    collator: Collator, rows: list[Any], culprits: Mapping[int, Exception] | None = None
) -> tuple[Draft, Exception | None]:
    if culprits:
        rows = [None if index in culprits else row for index, row in enumerate(rows)]
    if isinstance(first := rows[0], PreparedRow):
        rows = [row.data if isinstance(row, PreparedRow) else row for row in rows]
    draft = Draft(rows, collator._id_column)
    record = first.prepared_by if isinstance(first, PreparedRow) else None
    if record and (found := differences(record, collator._provenance())):
        draft.findings.add("prepared-differently", None, None, "; ".join(found))
    for index, culprit in (culprits or {}).items():
        draft.findings.blame(culprit, None, index)
    try:
        collator._process(draft)
    except CollationError as error:
        for index in range(len(rows)):
            draft.findings.blame(error, None, index)
    except Exception as error:
        return draft, error
    return draft, None


def _checked(given: Mapping[str, Any] | None, kind: type, option: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(v, kind) for v in given.values()):
        raise refusal(
            "bad-option", f"{option} is {brief(given)}; it takes a dict of {kind.__name__}"
        )
    return dict(given)
