"""Masks from lengths, lengths from masks, and masks for attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.diagnostics.errors import check_choice, check_count, refusal
from collators.padding.arrays import Array, cast, has_holes, is_tensor, on_host, to_array, to_tensor
from collators.padding.fill import like
from collators.padding.limits import check_size
from collators.padding.widths import Side


def lengths_to_mask(lengths: Any, width: int | None = None, *, side: Side = "right") -> Any:
    """A boolean mask for rows of these lengths, as wide as the longest or as `width`.

    On a GPU and under `torch.compile`, the lengths are not checked, since that would wait for
    them. A length beyond `width` then fills its row.

    >>> lengths_to_mask([2, 1]).tolist()
    [[True, True], [True, False]]
    """
    check_choice("side", side, ("right", "left"))
    check_count("width", width, least=0)
    if _must_not_be_read(lengths):
        return _mask_on_device(lengths, width, side)
    sizes = cast(on_host(dense(lengths, "lengths")), np.dtype(np.int64))
    width = int(sizes.max(initial=0)) if width is None else width
    if sizes.ndim != 1 or ((sizes < 0) | (sizes > width)).any():
        raise refusal("bad-option", f"lengths takes one number a row, each from 0 to {width}")
    check_size((max(len(sizes), 8), width), 1)  # The positions take 8 bytes each.
    positions = np.arange(width)
    return like((positions if side == "right" else positions[::-1]) < sizes[:, None], lengths)


def mask_to_lengths(mask: Any) -> Any:
    """The number of real cells in each row of a mask.

    On a GPU and under `torch.compile`, the mask is not checked, and any value but 0 is real.

    >>> mask_to_lengths([[1, 1, 0], [0, 0, 1]]).tolist()
    [2, 1]
    """
    real = _real_cells(mask)
    return real.sum(tuple(range(1, real.ndim)))


def sdpa_mask(mask: Any, *, causal: bool = False) -> Any:
    """The `attn_mask` for torch's `scaled_dot_product_attention`, from a (batch, time) mask.

    No real position attends to padding. Some kernels give NaN for a position that may attend to
    nothing, so there is none: an empty row attends to its padding, and with `causal=True` every
    position attends at least to itself.

    >>> sdpa_mask([[0, 1, 1]], causal=True).int().tolist()
    [[[[1, 0, 0], [0, 1, 0], [0, 1, 1]]]]
    """
    import torch

    real = to_tensor(_real_cells(mask))
    if real.ndim != 2:
        raise refusal("bad-mask", f"it has {real.ndim} axes; expected 2", field="mask")
    keys = real[:, None, None, :]
    if not causal:
        return keys | ~keys.any(-1, keepdim=True)
    rows, width = real.shape
    if not torch.compiler.is_compiling():
        check_size((rows, width, width), 1)
    positions = torch.arange(width, device=real.device)
    is_earlier = positions < positions[:, None]
    is_itself = positions == positions[:, None]
    return (keys & is_earlier) | is_itself


def dense(value: Any, name: str) -> Any:
    array = value if is_tensor(value) else to_array(value)
    if has_holes(array) or array.ndim == 0:
        raise refusal("wrong-size", "it is not a rectangular batch", field=name, fix="pad it first")
    return array


def checked_mask(mask: Any) -> Array:
    cells = on_host(dense(mask, "mask"))
    if cells.ndim < 2 or ((cells != 0) & (cells != 1)).any():
        raise refusal("bad-mask", "expected a row of 0s and 1s for each row", field="mask")
    return cells.astype(bool, copy=False)


def _real_cells(mask: Any) -> Any:
    if _must_not_be_read(mask) and mask.ndim >= 2:
        return mask != 0
    return like(checked_mask(mask), mask)


def _must_not_be_read(value: Any) -> bool:
    """Whether a look at its values would wait for a device, or break a compiled graph."""
    if not is_tensor(value):
        return False
    import torch

    return torch.compiler.is_compiling() or not value.is_cpu


def _mask_on_device(lengths: Any, width: int | None, side: Side) -> Any:
    import torch

    if lengths.ndim != 1:
        raise refusal("bad-option", "lengths takes one number a row")
    if width is None:
        width = int(lengths.max()) if len(lengths) else 0
    if not torch.compiler.is_compiling():
        check_size((max(len(lengths), 8), width), 1)
    positions = torch.arange(width, device=lengths.device)
    if side == "left":
        positions = positions.flip(0)
    return positions < lengths[:, None]
