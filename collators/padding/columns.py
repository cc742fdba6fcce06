"""A column of values to a `Ragged`, with every row that does not belong reported."""

from __future__ import annotations

import math
import struct
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import (
    Array,
    cast,
    has_holes,
    is_tensor,
    on_host,
    pack,
    raise_rank,
    to_array,
    to_tensor,
    torch_dtype,
)
from collators.padding.fast import INT64, alike_arrays, join_integers, stack_numbers
from collators.padding.limits import check_size
from collators.padding.ragged import Ragged

T = TypeVar("T", bound=Hashable)


def commonest(items: Iterable[T]) -> T:
    """The majority's choice, so that the odd rows are named. A tie goes to the earliest."""
    return Counter(items).most_common(1)[0][0]


def majority(votes: Iterable[Any]) -> bool:
    """Whether more than half are true. A tie is no majority."""
    counted = list(map(bool, votes))
    return 2 * sum(counted) > len(counted)


def read_column(
    name: str | None,
    values: Sequence[Any],
    findings: Findings,
    *,
    dtype: Any = None,
    rank: int | None = None,
    finite: bool = True,
    holes: bool = False,
    are_ids: bool = False,
) -> Ragged:
    """Read numeric rows.

    Args:
        dtype: What to cast to. By default, the narrowest dtype that holds every row.
        rank: The number of axes, past wrappers of size one. By default, that of most rows.
        finite: Whether to refuse NaN and infinity.
        holes: Whether the inner lists of one row may differ in length.
        are_ids: Whether they are token ids, in whose lists no array is looked for.
    """
    may_join = rank in (None, 1) and (dtype is None or dtype == INT64)
    if may_join and (joined := join_integers(values, are_ids)):
        flat, lengths = joined
        return Ragged(name, lengths, flat=flat if dtype is None else flat.astype(dtype, copy=False))
    if (numbers := stack_numbers(values)) is None:
        rows = alike_arrays(values)
    else:
        rows = [numbers[at, ...] for at in range(len(numbers))]
    if rows and _need_nothing(rows, dtype, rank, finite):
        return Ragged.of(name, rows)
    return read_plainly(name, values, findings, dtype=dtype, rank=rank, finite=finite, holes=holes)


def _need_nothing(rows: list[Array], dtype: Any, rank: int | None, finite: bool) -> bool:
    """Whether arrays of one dtype and rank are as they were asked for."""
    first = rows[0]
    if rank not in (None, first.ndim) or not (dtype is None or dtype == first.dtype):
        return False
    if not finite or first.dtype.kind != "f":
        return True
    # The search for NaN would copy a view, which may be far larger than its memory.
    return all(row.flags.c_contiguous and not first_non_finite(row) for row in rows)


def read_ids(name: str | None, values: Sequence[Any], findings: Findings) -> Ragged:
    """Read one sequence of integers a row, as int64 on the host."""
    ids = read_column(name, values, findings, dtype=INT64, rank=1, are_ids=True)
    return ids if ids.is_flat else Ragged.of(name, [on_host(row) for row in ids.rows])


def read_plainly(
    name: str | None,
    values: Sequence[Any],
    findings: Findings,
    *,
    dtype: Any = None,
    rank: int | None = None,
    finite: bool = True,
    holes: bool = False,
) -> Ragged:
    """`read_column`, one row at a time."""
    arrays: dict[int, Any] = {}
    for row, value in enumerate(values):
        try:
            arrays[row] = _to_array(value, dtype)
        except Exception as error:
            findings.blame(error, name, row)

    rank, arrays = _agree_on_rank(name, arrays, rank, findings)
    if not holes:
        for row in [row for row, array in arrays.items() if has_holes(array)]:
            findings.add("wrong-size", name, row, "its inner lists differ in length")
            del arrays[row]
    if dtype is None:
        dtype = _common_dtype(arrays, values)
    tensors = not isinstance(dtype, np.dtype) or any(map(is_tensor, arrays.values()))
    if tensors:
        arrays = _agree_on_device(name, arrays, findings)

    _check_size_of_copies(name, arrays.values(), dtype, finite)
    rows: list[Any] = [None] * len(values)
    for row, array in arrays.items():
        try:
            rows[row] = cast(array, dtype)
        except Exception as error:
            findings.blame(error, name, row)
        else:
            if finite and (seen := first_non_finite(rows[row])):
                findings.add("not-finite", name, row, seen)
    empty = cast(np.zeros((0,) * rank, bool), dtype)
    return Ragged.of(name, [empty if row is None else row for row in rows])


def _check_size_of_copies(
    name: str | None, arrays: Iterable[Any], dtype: Any, finite: bool
) -> None:
    """A cast copies a row, and so does the search for NaN in a view, which may be far larger."""
    cells = 0
    for array in arrays:
        is_whole = array.is_contiguous() if is_tensor(array) else array.flags.c_contiguous
        if array.dtype != dtype or (finite and not is_whole):
            cells += math.prod(array.shape)
    check_size((cells,), dtype.itemsize, name)


def _to_array(value: Any, dtype: Any) -> Any:
    if type(value) is list and value and type(value[0]) is float and dtype == np.float32:
        with suppress(struct.error, OverflowError, TypeError, ValueError, RuntimeError):
            # What overflowed is infinite now, and is told from a true infinity the plain way.
            if not first_non_finite(packed := pack(value, "f")):
                return packed
    return to_array(value)


def first_non_finite(array: Any) -> str | None:
    """Describe the first NaN or infinity, if there is one."""
    values = on_host(array).ravel()
    # One BLAS pass answers for healthy data; overflow only sends it on to the exact test.
    if values.dtype.kind not in "fc" or np.isfinite(np.vdot(values, values)):
        return None
    bad = np.flatnonzero(~np.isfinite(values))
    if not len(bad):
        return None
    others = f", and {len(bad) - 1:,} more" if len(bad) > 1 else ""
    return f"found {values[bad[0]]}" + (f" at position {bad[0]}{others}" if array.ndim else "")


def _agree_on_rank(
    name: str | None, arrays: dict[int, Any], rank: int | None, findings: Findings
) -> tuple[int, dict[int, Any]]:
    stated = rank is not None
    if rank is None:
        rank = commonest([array.ndim for array in arrays.values() if array.shape != (0,)] or [1])
    agreed = {}
    for row, array in arrays.items():
        array = raise_rank(array, rank)
        while stated and array.ndim > rank and array.shape[0] == 1 and not has_holes(array):
            array = array[0, ...]
        if array.ndim == rank:
            agreed[row] = array
            continue
        seen = f"shape {tuple(array.shape)}" if array.ndim else "a single number"
        wanted = count(rank, "axis") if rank else "a single number"
        batched = rank and array.ndim == rank + 1 and 1 < array.shape[0] < array.shape[1]
        detail = f"found {seen}; {'expected' if stated else 'most rows have'} {wanted}"
        findings.add("row-is-batch" if batched else "wrong-rank", name, row, detail)
    return rank, agreed


def _common_dtype(arrays: dict[int, Any], values: Sequence[Any]) -> Any:
    # An empty row has a say only if all are empty: torch.tensor([]) is a float by accident.
    typed = [array for array in arrays.values() if 0 not in array.shape]
    typed = typed or [array for row, array in arrays.items() if hasattr(values[row], "dtype")]
    dtypes = {array.dtype for array in typed}
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return np.result_type(*dtypes) if dtypes else INT64
    return reduce(sys.modules["torch"].promote_types, map(torch_dtype, dtypes))


def _agree_on_device(
    name: str | None, arrays: dict[int, Any], findings: Findings
) -> dict[int, Any]:
    tensors = {}
    for row, array in arrays.items():
        if has_holes(array):
            findings.add("wrong-size", name, row, "its inner lists differ in length")
        else:
            tensors[row] = to_tensor(array)
    device = commonest([tensor.device for tensor in tensors.values()] or [None])
    for row, tensor in tensors.items():
        if tensor.device != device:
            findings.add("mixed-devices", name, row, f"on {tensor.device}; most are on {device}")
    return {row: tensor for row, tensor in tensors.items() if tensor.device == device}


def fix_sizes(column: Ragged, sizes: Mapping[int, int | None], findings: Findings) -> Ragged:
    """Require a size on each axis that is not padded; None stands for that of most rows."""
    if not sizes:
        return column
    found = {axis: set(column.sizes(axis)) for axis in sizes}
    if all(len(found[axis]) == 1 and size in (None, *found[axis]) for axis, size in sizes.items()):
        return column
    filled = [row for row in column.rows if any(row.shape)] or column.rows
    wanted = {
        axis: commonest(row.shape[axis] for row in filled) if size is None else size
        for axis, size in sizes.items()
    }
    rows = []
    for index, row in enumerate(column.rows):
        shape = tuple(wanted.get(axis, size) for axis, size in enumerate(row.shape))
        if shape != tuple(row.shape):
            if 0 in shape and not any(row.shape):
                row = row.reshape(shape)
            else:
                pattern = ", ".join(str(wanted.get(axis, "any")) for axis in range(row.ndim))
                detail = f"found shape {tuple(row.shape)}; expected ({pattern})"
                findings.add("wrong-size", column.name, index, detail)
        rows.append(row)
    return Ragged.of(column.name, rows)


def check_aligned(
    column: Ragged, lead: Ragged, findings: Findings, axes: tuple[int, int] = (0, 0), fix: str = ""
) -> bool:
    """Report the rows in which `column` is not as long as `lead`, and say whether all are."""
    mine, theirs = column.sizes(axes[0]), lead.sizes(axes[1])
    if mine == theirs:
        return True
    for index in column.sound(findings, np.not_equal(mine, theirs)):
        detail = f'its length is {mine[index]:,}, and that of "{lead.name}" is {theirs[index]:,}'
        findings.add("misaligned", column.name, index, detail, fix)
    return False
