"""Without a schema: which values of a row are sequences, and along which axis they run.

Rows that differ in length show both. Rows that happen to be equally long show neither, as in a
batch of one. Where the answer changes the batch and nothing tells it, the user is warned.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from collators.conventions import AUDIO_COLUMNS, LABEL_KEYS, MODEL_INPUTS
from collators.diagnostics.findings import Findings
from collators.padding.arrays import has_holes
from collators.padding.axes import (
    assume_time_axis,
    describe_equal_rows,
    is_resized,
    resolve_axes,
    shape_of_most,
    varying_axes,
)
from collators.padding.columns import commonest, majority
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis

_SEQUENCE_ENDINGS = (*MODEL_INPUTS, *AUDIO_COLUMNS, "attention_mask")


@dataclass(frozen=True)
class Wishes:
    """What the user asked of every sequence.

    Attributes:
        widths: How to cut and pad it.
        axis: The axis or axes that are time, if they were named.
        with_lengths: Whether its length goes into the batch.
    """

    widths: Axis
    axis: int | Sequence[int] | None = None
    with_lengths: bool = False


class TimeAxes:
    """Decides how each column of one batch is padded, in the light of the others."""

    def __init__(self, columns: Sequence[Ragged], wishes: Wishes, findings: Findings) -> None:
        self._wishes, self._findings = wishes, findings
        self._columns = [column for column in columns if column.rank]
        self._varying = {column: varying_axes(column, findings) for column in self._columns}

    def of(self, column: Ragged) -> dict[int, Axis]:
        """How to pad each of its axes that is padded."""
        if not column.rank:
            return {}
        widths = self._wishes.widths
        if self._varying[column]:
            return dict.fromkeys(self._named(column) or self._ragged(column), widths)
        named = self._named(column)
        if named:
            shape = shape_of_most(column)
            is_changed = any(widths.changes(shape[along]) for along in named)
        else:
            is_changed = is_resized(column, widths)
        if is_changed and not self._is_sequence(column):
            widths = self._widths_in_doubt(column)
            is_changed = widths is self._wishes.widths
        if not named and (is_changed or self._wishes.with_lengths):
            named = (assume_time_axis(column, self._findings),)
        return dict.fromkeys(named or (0,), widths)

    def _named(self, column: Ragged) -> tuple[int, ...]:
        if column.rank == 1:
            return (0,)
        if self._wishes.axis is None:
            return ()
        return resolve_axes(self._wishes.axis, column.rank)

    def _ragged(self, column: Ragged) -> tuple[int, ...]:
        """Of several axes that differ, one on which most rows agree is a feature size."""
        varying = self._varying[column]
        if len(varying) < 2 or any(map(has_holes, column.rows)):
            return varying
        shapes = [row.shape for row in column.rows if any(row.shape)]
        agree = {}
        for along in varying:
            sizes = [shape[along] for shape in shapes]
            usual = commonest(sizes)
            agree[along] = [size == usual for size in sizes]
        time = min(varying, key=lambda along: sum(agree[along]))
        ragged = tuple(along for along in varying if along == time or not majority(agree[along]))
        if len(ragged) > 1:
            detail = f"the rows differ on axes {ragged}, as in {tuple(shapes[0])}"
            self._findings.add("several-ragged-axes", column.name, None, detail)
        return ragged

    def _is_sequence(self, column: Ragged) -> bool:
        """Whether anything shows that these equally long rows are not of a fixed size."""
        others = [each for each in self._columns if each is not column]
        evident = [each for each in self._columns if self._varying[each] or _is_named(each)]
        if any(self._are_equally_long(column, each) for each in evident):
            return True
        if _is_label_vector(column):
            return not evident and any(self._are_equally_long(column, each) for each in others)
        is_axis_named = self._wishes.axis is not None
        if _holds_integers(column) and (is_axis_named or column.name in LABEL_KEYS):
            return True
        if evident:
            return False
        # The widths must be meant for something.
        inputs = [each for each in self._columns if not _is_label_vector(each)]
        rivals = inputs[:1] if is_axis_named else inputs
        return all(self._are_equally_long(column, each) for each in rivals)

    def _are_equally_long(self, one: Ragged, other: Ragged) -> bool:
        """Row by row, along any axis that could be time."""
        return any(
            one.sizes(along) == other.sizes(others_along)
            for along in self._named(one) or range(one.rank)
            for others_along in self._named(other) or range(other.rank)
        )

    def _widths_in_doubt(self, column: Ragged) -> Axis:
        """The widths for what may be a sequence or a fixed-size value."""
        widths, shape = self._wishes.widths, shape_of_most(column)
        is_label = _is_label_vector(column)
        is_over = widths.limit is not None and max(shape) > widths.limit
        if is_label and not (is_over and widths.truncate):
            return Axis()
        # Beside `input_ids` and the like, floats of another length are mostly an embedding.
        is_extra = not _holds_integers(column) and any(map(_is_named, self._columns))
        if is_label or is_extra:
            widths, done = Axis(), "it was left as it is"
        elif is_over:
            done = "it was held to the limit, as a sequence is"
        else:
            done = "it was widened, as a sequence is"
        detail = f"{describe_equal_rows(column)}; {done}"
        self._findings.add("maybe-fixed-size", column.name, None, detail)
        return widths


def _is_named(column: Ragged) -> bool:
    """Whether it goes by the usual name of a sequence, such as `decoder_input_ids`."""
    return str(column.name).endswith(_SEQUENCE_ENDINGS)


def _holds_integers(column: Ragged) -> bool:
    return getattr(column.dtype, "kind", "f") in "iu"


def _is_label_vector(column: Ragged) -> bool:
    """Whether it looks like multi-hot classes or like scores, and not like tokens."""
    if column.name not in LABEL_KEYS or column.rank != 1 or column.shortest != column.longest:
        return False
    return not _holds_integers(column) or bool(column.flat.max(initial=0) <= 1)
