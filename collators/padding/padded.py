"""`Padded`: a padded batch with its mask and lengths, and the forms that models take it in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.padding.arrays import is_tensor, to_tensor
from collators.padding.fill import Layout, like


@dataclass(frozen=True, eq=False)
class Padded:
    """Padded rows, in NumPy arrays or in tensors. It unpacks as `values, mask, lengths`.

    Attributes:
        values: The padded rows, with the batch as the first axis.
        mask: True at real cells. It has the batch axis and each padded axis.
        lengths: Each row's length; with several padded axes, one column for each.
        axes: Which axes of a row were padded.
    """

    values: Any
    mask: Any
    lengths: Any
    axes: tuple[int, ...] = (0,)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.values, self.mask, self.lengths))

    def to(self, *arguments: Any, **options: Any) -> Padded:
        """Move all three to a device, as `Tensor.to` does. A dtype applies only to the values."""
        values = to_tensor(self.values).to(*arguments, **options)
        moving = {"device": values.device, "non_blocking": options.get("non_blocking", False)}
        mask, lengths = to_tensor(self.mask).to(**moving), to_tensor(self.lengths).to(**moving)
        return Padded(values, mask, lengths, self.axes)

    def pin_memory(self) -> Padded:
        """A copy in pinned memory. A DataLoader calls this under `pin_memory=True`."""
        values, mask, lengths = (to_tensor(each).pin_memory() for each in self)
        return Padded(values, mask, lengths, self.axes)

    def time_first(self) -> Any:
        """The values as (time, batch, ...), which torch's RNNs take by default."""
        time = self._time_axis()
        if is_tensor(self.values):
            return self.values.movedim(time, 0).contiguous()
        return np.ascontiguousarray(np.moveaxis(self.values, time, 0))

    def jagged(self) -> Any:
        """The rows without their padding, as a nested tensor of (batch, time, ...)."""
        import torch

        values = to_tensor(self.values).movedim(self._time_axis(), 1)
        rows = [row[real] for row, real in zip(values, to_tensor(self.mask), strict=True)]
        return torch.nested.as_nested_tensor(rows, layout=torch.jagged)

    def _time_axis(self) -> int:
        """Its place in `values`."""
        if len(self.axes) != 1:
            detail = f"the rows were padded on the axes {self.axes}, so none of them is time"
            raise refusal("bad-option", detail, fix="pad one axis only, with axis=")
        return self.axes[0] + 1


def with_mask_and_lengths(layout: Layout, values: Any) -> Padded:
    """The values that a layout has padded, with a mask and lengths of their kind and device."""
    mask, lengths = like(layout.mask(), values), like(layout.lengths(), values)
    return Padded(values, mask, lengths, tuple(layout.sizes))
