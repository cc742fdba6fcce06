"""`Task`: a collator that is composed of processors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from collators.diagnostics.errors import problem, refusal, warn
from collators.diagnostics.wording import brief
from collators.engine.collator import Collator
from collators.engine.draft import Draft
from collators.engine.options import CallOptions, check_known
from collators.engine.parts import Part, Processor, merge, parts_in
from collators.padding.arrays import Array
from collators.protocols import Config, config_of, is_misplaced

if TYPE_CHECKING:
    from typing_extensions import Unpack

Parts = TypeVar("Parts")
_TO_A_PROCESSOR = "check its spelling; options such as max_length go to one of the processors"


class _RateOfFirstProcessor:
    """Like a property, but a subclass may assign to it, as it could to any collator's."""

    def __get__(self, task: Task[Any] | None, owner: type) -> int | None:
        return None if task is None else task.held_processors[0].sampling_rate


class Task(Collator, Generic[Parts]):
    """The base class of a collator for one kind of model.

    A subclass keeps its processors, such as `AudioInput` and `TextInput`, as attributes, and
    defines `read`. The first processor decides how a row is measured: in seconds of audio, or in
    tokens.

    Args:
        processor: The model's processor or tokenizer, which Trainer saves with a checkpoint.
        config: The model's config, or the model.
        options: `return_tensors`, `keep`, `rules`, `ignore`, `id_column`, `on_error` and `seed`,
            as for `Collator`.
    """

    sampling_rate = _RateOfFirstProcessor()

    def __init__(
        self, processor: Any = None, config: Config | None = None, **options: Unpack[CallOptions]
    ) -> None:
        check_known(self, options, CallOptions, _TO_A_PROCESSOR)
        super().__init__(**options)
        self.tokenizer = processor
        self.model_config = config_of(config)
        if is_misplaced(config):
            _report_misplaced(config, self.ignored_codes)

    def read(self, draft: Draft) -> Parts:
        """Have each processor read the draft, and return their parts, usually in a named tuple.

        A part has an empty entry for a row that was refused, so the other rows keep their places.
        An exception in this method is taken for a bug: it is raised, and no row is blamed.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read")

    def finish(self, parts: Parts, draft: Draft) -> dict[str, Any]:
        """Make the batch from the parts, as a dict of NumPy arrays.

        It is called only when no row has an error. By default it pads each part.
        """
        return merge(part.pad() for part in parts_in(parts))

    def row_lengths(self, parts: Parts, draft: Draft) -> Array:
        """Each row's length, for reports and samplers. By default, that of the first part."""
        lead = self._lead(parts)
        return lead.by_row(lead.lengths, len(draft))

    def prepared_columns(self, parts: Parts, draft: Draft) -> Mapping[str, Sequence[Any]]:
        """The columns of the rows that `prepare` gives. By default, each part without padding."""
        return merge(part.unpadded() for part in parts_in(parts))

    def rows_from_batch(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Turn the unpadded rows of a finished batch back into rows that `read` takes.

        `check_batch` calls this. Override it only if `finish` renames or rearranges columns.
        """
        return rows

    @property
    def held_processors(self) -> Sequence[Processor]:
        held: list[Any] = []
        for value in vars(self).values():
            if isinstance(value, dict):
                held += value.values()
            elif isinstance(value, (list, tuple)):
                held += value
            elif value is not self._schema:
                held.append(value)
        return [each for each in held if isinstance(each, Processor)] or [Processor()]

    def lengths_in(self, draft: Draft) -> Array:
        if draft.parts is None:
            return np.zeros(len(draft), np.int64)
        return np.asarray(self.row_lengths(draft.parts, draft))

    def widths_in(self, draft: Draft) -> Array:
        lengths = self.lengths_in(draft)
        if draft.parts is None:
            return lengths
        # Rows that came padded keep their width.
        lead = self._lead(draft.parts)
        came_padded = np.where(lead.widths > lead.lengths, lead.widths, 0)
        return np.asarray(np.maximum(lengths, lead.by_row(came_padded, len(draft))))

    def _lead(self, parts: Parts) -> Part:
        """The first part that counts in this task's unit."""
        found, rate = parts_in(parts), self.sampling_rate
        return next((part for part in found if part.sampling_rate == rate), found[0])

    def _read(self, draft: Draft) -> Parts:
        draft.require_mappings()
        if draft.call.is_thorough:
            for processor in self.held_processors:
                processor.check_setup(draft.findings)
        parts = self.read(draft)
        if parts is None:
            raise TypeError(f"{type(self).__name__}.read must return what its processors read")
        draft.close()
        return parts

    def _finish(self, draft: Draft) -> dict[str, Any]:
        return self.finish(draft.parts, draft)

    def _prepared_columns(self, draft: Draft) -> Mapping[str, Sequence[Any]]:
        return self.prepared_columns(draft.parts, draft)


def _report_misplaced(given: Any, ignored: Sequence[str]) -> None:
    """Most stock collators take `padding` second, where ours take the model."""
    detail = f"{brief(given)} is given in place of the model or its config"
    if given in ("max_length", "do_not_pad"):
        raise refusal("bad-option", detail, fix="pass it by name, as padding=")
    if "option-unused" not in ignored:
        fix = "pass the loaded model or its config there, and any option by its name"
        warn([problem("option-unused", detail, fix=fix)])
