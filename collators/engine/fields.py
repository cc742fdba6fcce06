"""`Field`: what one column holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.engine.steps import steps_of
from collators.padding.arrays import to_dtype
from collators.padding.columns import fix_sizes, read_column
from collators.padding.ragged import Ragged


@dataclass(frozen=True)
class Field:
    """Describes one column to `Collator`: its shape, and how it is read and padded.

    For example, `Field(("frames", 80), mask="mask")` is for 80 features a frame. It pads the
    frames, and adds a mask over them.

    Args:
        shape: A row's axes. A name is a ragged axis, which is padded, and axes of one name must
            agree within a row. A number is a fixed size. `()` is a single number.
        dtype: What to cast to, if not the rows' own dtype. A value that does not fit is refused.
        pad_value: What the padding holds.
        mask: The key under which to add a mask, with 1 at real cells.
        lengths: The key under which to add each row's length.
        column: The column to read, if it is not the field's own key.
        transform: A callable, or several in order, that turn a row's raw value into its array.
            One with an `rng` parameter is an augmentation: it is given a seeded NumPy generator,
            and is left out in evaluation.
        finite: Whether to refuse NaN and infinity.
        mask_dtype: The mask's dtype, such as `bool`.
    """

    shape: Sequence[str | int]
    dtype: Any = None
    pad_value: Any = 0
    mask: str | None = None
    lengths: str | None = None
    column: str | None = None
    transform: Callable[..., Any] | Sequence[Callable[..., Any]] = ()
    finite: bool = True
    mask_dtype: Any = "int64"

    def __post_init__(self) -> None:
        if not isinstance(self.shape, (tuple, list)):
            detail = f'shape is {brief(self.shape)}; it takes a tuple, such as ("frames", 80)'
            raise refusal("bad-option", detail)
        for size in self.shape:
            if not isinstance(size, str):
                check_count("a size in shape", -1 if size is None else size, least=0)
        object.__setattr__(self, "shape", tuple(self.shape))
        steps_of(self.transform)
        if self.dtype is not None:
            object.__setattr__(self, "dtype", to_dtype(self.dtype))
        object.__setattr__(self, "mask_dtype", to_dtype(self.mask_dtype))
        if not isinstance(self.mask_dtype, np.dtype):
            raise refusal("bad-option", f"mask_dtype is {self.mask_dtype}; it takes one of NumPy's")
        if (self.mask or self.lengths) and not self.ragged:
            raise refusal("bad-option", "a mask or lengths needs a named axis in shape")

    @property
    def ragged(self) -> dict[int, str]:
        return {along: size for along, size in enumerate(self.shape) if isinstance(size, str)}

    def read(self, name: str, values: Sequence[Any], findings: Findings) -> Ragged:
        fixed = {along: size for along, size in enumerate(self.shape) if not isinstance(size, str)}
        column = read_column(
            name,
            values,
            findings,
            dtype=self.dtype,
            rank=len(self.shape),
            finite=self.finite,
            holes=not fixed,
        )
        return fix_sizes(column, fixed, findings)
