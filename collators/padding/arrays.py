"""One value to one array, with nothing misread: NumPy alone reads 1.7 as 1 and "5" as 5."""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.padding.limits import MAX_DEPTH, check_size

Array: TypeAlias = NDArray[Any]
_PIECE = 2048
SEQUENCES = (list, tuple, range)
SCALARS = (bool, int, float, complex, np.number, np.bool_)


def is_tensor(value: Any) -> bool:
    """Recognise a tensor without importing torch: whoever holds one has imported it."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def has_axes(value: Any) -> bool:
    """Whether it is an array or a tensor, and no single number."""
    return bool(getattr(value, "ndim", None))


def is_wrapped(value: Any) -> bool:
    """Whether it is one sequence inside an axis of size 1, as `return_tensors="pt"` leaves it."""
    is_single = (isinstance(value, (list, tuple)) or has_axes(value)) and len(value) == 1
    return is_single and (isinstance(value[0], list) or has_axes(value[0]))


def as_list(value: Any) -> Any:
    """pandas and datasets' NumPy format hold a list of dicts or strings as an array."""
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "OU" else value


def has_holes(array: Any) -> bool:
    """Whether this stands for a nested list whose inner lists differ in length."""
    return hasattr(array, "filled")


def on_host(value: Any) -> Array:
    """The values of an array or tensor, for reading only."""
    if not is_tensor(value):
        return np.asarray(value)
    value = value.detach().cpu().resolve_conj().resolve_neg()
    try:
        return np.asarray(value.numpy())
    except TypeError:  # bfloat16 and float8, which float32 holds exactly.
        return np.asarray(value.float().numpy())


def to_array(value: Any, depth: int = 0) -> Any:
    """A numeric array for `value`, sharing its memory where possible.

    A tensor stays a tensor if NumPy cannot stand in for it (device, bfloat16, autograd). Inner
    lists of unequal length give a masked array.
    """
    if isinstance(value, np.ndarray):
        return _from_numpy(value, depth)
    if isinstance(value, SEQUENCES):
        return _from_sequence(value, depth)
    if is_tensor(value):
        return _from_tensor(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise refusal("lossy-cast", f"{brief(value)} does not fit int64")
    if isinstance(value, SCALARS) and not isinstance(value, np.timedelta64):
        return np.asarray(value)
    if value is None:
        raise refusal("missing-value", "found None")
    if hasattr(value, "__array__") and not isinstance(value, (np.generic, type)):
        return _from_numpy(np.asarray(value), depth + 1)
    raise refusal("not-a-number", f"found {brief(value)}")


def _from_numpy(array: Array, depth: int) -> Any:
    if has_holes(array) and np.ma.is_masked(array):
        raise refusal("missing-value", "found a masked element")
    array = np.asarray(array)
    if array.dtype.kind in "biufc":
        if array.dtype.isnative:
            return array
        check_size(array.shape, array.itemsize)
        return array.astype(array.dtype.newbyteorder())
    if array.dtype.kind == "O" and depth < MAX_DEPTH:
        return to_array(array.tolist(), depth + 1)
    raise refusal("not-a-number", f"found an array of dtype {array.dtype}")


def _from_tensor(tensor: Any) -> Any:
    if tensor.is_nested or tensor.is_quantized or tensor.is_meta or "sparse" in str(tensor.layout):
        raise refusal("not-a-number", "found a tensor that is not plain and dense")
    try:
        return tensor.numpy()
    except (TypeError, RuntimeError):
        return tensor


def _from_sequence(items: Sequence[Any], depth: int) -> Any:
    if depth >= MAX_DEPTH:
        raise refusal("too-deep", f"it is nested more than {MAX_DEPTH} levels deep")
    if depth == 0:
        check_size(_leading_shape(items), 8)
    kinds = set(map(type, items))
    if not kinds or kinds == {bool}:
        # An empty list has no dtype; bool is the one that promotes no other.
        return np.array(items, bool)
    try:
        if kinds <= {int, bool}:
            return pack(items, "q")
        if kinds == {float}:
            return pack(items, "d")
    except struct.error:
        raise refusal("lossy-cast", f"{brief(max(items, key=abs))} does not fit int64") from None
    if kinds == {int, float} and max(map(abs, items)) < 2**53:
        return np.array(items, np.float64)
    return _stack([to_array(item, depth + 1) for item in items])


def _leading_shape(items: Any) -> list[int]:
    """The shape that the first elements imply, known without visiting the others."""
    shape: list[int] = []
    while isinstance(items, SEQUENCES) and items and len(shape) < MAX_DEPTH:
        shape.append(len(items))
        items = items[0]
    if len(shape) == MAX_DEPTH:
        raise refusal("too-deep", f"it is nested more than {MAX_DEPTH} levels deep")
    return shape


def pack(items: Sequence[Any], code: str) -> Array:
    """A flat list as an array. `struct` is faster than NumPy and refuses what does not fit."""
    packed = np.empty(len(items), np.int64 if code == "q" else code)
    # In pieces, so that the arguments of each call stay in the processor's cache.
    for start in range(0, len(items), _PIECE):
        piece = items[start : start + _PIECE]
        struct.pack_into(f"{len(piece)}{code}", packed.data, start * packed.itemsize, *piece)
    return packed


def _stack(parts: list[Any]) -> Any:
    if any(map(is_tensor, parts)):
        if all(map(is_tensor, parts)) and len({(p.shape, p.dtype, p.device) for p in parts}) == 1:
            check_size((len(parts), *parts[0].shape), parts[0].element_size())
            return sys.modules["torch"].stack(parts)
        raise refusal("wrong-size", "found a list of tensors that differ in shape, dtype or device")
    rank = max(part.ndim for part in parts)
    parts = [raise_rank(part, rank) for part in parts]
    if any(part.ndim != rank for part in parts):
        raise refusal("wrong-rank", "it mixes numbers and sequences")
    dtype = np.result_type(*{part.dtype for part in parts})
    shape = (len(parts), *map(max, zip(*(part.shape for part in parts), strict=True)))
    check_size(shape, dtype.itemsize)
    parts = [cast(part, dtype) for part in parts]
    if len({part.shape for part in parts}) == 1 and not any(map(has_holes, parts)):
        return np.stack(parts)
    box = np.ma.masked_array(np.zeros(shape, dtype), mask=True)
    for index, part in enumerate(parts):
        box[index, ...][tuple(map(slice, part.shape))] = part
    return box


def raise_rank(array: Any, rank: int) -> Any:
    """An empty list fits any rank; other arrays are returned as they are."""
    return array.reshape((0,) * rank) if rank > 1 and array.shape == (0,) else array


def to_dtype(dtype: Any) -> Any:
    """A NumPy dtype for a name or a dtype; a torch dtype only where NumPy has none (bfloat16)."""
    name = str(dtype).removeprefix("torch.")
    if name.startswith(("bfloat", "float8")):
        import torch

        if isinstance(getattr(torch, name, None), torch.dtype):
            return getattr(torch, name)
    try:
        resolved = np.dtype(name if str(dtype).startswith("torch.") else dtype)
    except (TypeError, ValueError):
        resolved = np.dtype(object)
    if resolved.kind not in "biufc":
        raise refusal("bad-option", f"dtype is {brief(dtype)}; it takes a numeric dtype")
    return resolved


def to_tensor(array: Any) -> Any:
    import torch

    if type(array) is np.ndarray and array.flags.carray:
        try:
            return torch.from_numpy(array)
        except (TypeError, ValueError):  # An odd dtype, or a reversed axis of size 1.
            pass
    if is_tensor(array):
        return array
    dtype = _dtype_for_torch(array.dtype)
    return torch.from_numpy(np.array(cast(array, dtype), order="C").view(dtype))


def _dtype_for_torch(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """torch has no floats beyond 64 bits, and knows each size of integer by one name only."""
    widest = 16 if dtype.kind == "c" else 8
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, widest)}")


def torch_dtype(dtype: Any) -> Any:
    import torch

    return getattr(torch, _dtype_for_torch(dtype).name) if isinstance(dtype, np.dtype) else dtype


def cast(array: Any, dtype: Any) -> Any:
    """Cast, or refuse. Floats may be rounded to a narrower float; nothing else may change."""
    if array.dtype == dtype:
        return array
    if isinstance(array, np.ndarray) and isinstance(dtype, np.dtype):
        kinds = array.dtype.kind + dtype.kind
        if np.can_cast(array.dtype, dtype) and kinds not in ("if", "uf"):
            return array.astype(dtype)
        if kinds[0] == "c" and kinds[1] != "c":
            raise refusal("lossy-cast", f"complex numbers do not fit {dtype}")
        with np.errstate(all="ignore"):
            result = array.astype(dtype)
        _check_unchanged(array, result, dtype)
        return result
    tensor = to_tensor(array).to(torch_dtype(dtype))
    _check_unchanged(on_host(array), on_host(tensor), dtype)
    return tensor


def _check_unchanged(before: Array, after: Array, dtype: Any) -> None:
    if before.dtype.kind in "fc" and after.dtype.kind in "fc":
        changed = np.isinf(after)
        if changed.any():
            changed = changed & np.isfinite(before)
    else:
        with np.errstate(all="ignore"):
            # Either comparison alone misses a case: wrap-around, or rounding of both sides.
            changed = (after != before) | (after.real.astype(before.dtype) != before)
    if changed.any():
        value = before[changed].flat[0].item()
        if isinstance(value, Real) and not np.isfinite(float(value)):
            raise refusal("not-finite", f"found {value}")
        raise refusal("lossy-cast", f"{value} does not fit {dtype}")
