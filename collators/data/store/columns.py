"""One column of a store while it is written: its values as Arrow, and the type that holds all."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from collators.data.arrow_columns import offsets_of
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, describe_error, listing
from collators.padding.arrays import Array, has_holes, on_host
from collators.padding.columns import commonest, read_column
from collators.padding.limits import MAX_DEPTH
from collators.padding.ragged import Ragged

_INTEGERS = [np.dtype(name) for name in ("u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8")]
_FLOAT32 = np.dtype(np.float32)


class Column:
    """Sees every chunk of one column, and so learns how narrowly it can be stored."""

    def __init__(self, name: str | None, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise refusal("too-deep", f"it has more than {MAX_DEPTH} levels", field=name)
        self.name, self._depth = name, depth
        self.parts: dict[str, Column] = {}
        self._kind: str | None = None
        self._type: Any = None  # What Arrow infers, for a column of anything but numbers.
        self._rank: int | None = None
        self._dtype: Any = None
        self._from_python = True
        self._range = (0, 0)
        self._fits_float32 = True
        self._shape: list[int | None] | None = None

    def encode(self, values: Sequence[Any], findings: Findings) -> Any:
        """One chunk as an Arrow array. None stays a null."""
        import pyarrow as pa

        kinds = list(map(_kind, values))
        if self._kind is None and any(kinds):
            self._kind = commonest(filter(None, kinds))
        for row, (kind, value) in enumerate(zip(kinds, values, strict=True)):
            if kind != self._kind and value is not None and (kind or self._kind == "a dict"):
                detail = f"found {brief(value)}; other rows hold {self._kind}"
                findings.add("bad-row", self.name, row, detail, "give every row the same form")
        if findings.has_errors or all(value is None for value in values):
            return pa.nulls(len(values))
        if self._kind == "a dict":
            return self._encode_dicts(values, findings)
        if self._kind == "numbers" or any(hasattr(value, "shape") for value in values[:1]):
            return self._encode_numbers(values, findings)
        return self._encode_others(values, findings)

    def _encode_dicts(self, values: Sequence[Any], findings: Findings) -> Any:
        import pyarrow as pa

        if not self.parts:
            keys = commonest(frozenset(value) for value in values if value is not None)
            first = next(value for value in values if value is not None and set(value) == keys)
            if not keys or not all(isinstance(key, str) for key in keys):
                raise refusal("bad-row", f"its keys are {listing(keys)}; they must be strings")
            prefix = f"{self.name}." if self.name else ""
            self.parts = {key: Column(prefix + key, self._depth + 1) for key in first}
        for row, value in enumerate(values):
            if value is not None and value.keys() != self.parts.keys():
                detail = f"the row has {listing(value)}; others have {listing(self.parts)}"
                odd = min(map(str, value.keys() ^ self.parts.keys()))
                findings.add("missing-key", odd, row, detail, "give every row the same keys")
        arrays = [
            part.encode([None if value is None else value.get(key) for value in values], findings)
            for key, part in self.parts.items()
        ]
        return pa.StructArray.from_arrays(arrays, list(self.parts), mask=_nulls(values))

    def _encode_others(self, values: Sequence[Any], findings: Findings) -> Any:
        import pyarrow as pa

        plain = [os.fspath(v) if isinstance(v, os.PathLike) else v for v in values]
        try:
            array = pa.array(plain)
            seen = [pa.schema({"": kind}) for kind in (self._type or array.type, array.type)]
            self._type = pa.unify_schemas(seen, promote_options="permissive").types[0]
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            findings.add(
                "bad-row", self.name, None, f"Arrow cannot hold it ({describe_error(error)})"
            )
            return pa.nulls(len(values))
        return array

    def _encode_numbers(self, values: Sequence[Any], findings: Findings) -> Any:
        import pyarrow as pa

        present = [row for row, value in enumerate(values) if value is not None]
        given, found = [values[row] for row in present], Findings()
        column = read_column(self.name, given, found, finite=False, holes=True)
        findings.adopt(found, present)
        if found.has_errors:
            return pa.nulls(len(values))
        self._from_python &= not any(hasattr(value, "dtype") for value in given)
        levels, flat = _levels(column, given)
        if not len(flat) and self._from_python and column.rank == 1:
            array = pa.nulls(0)  # Empty lists tell neither the dtype nor the rank.
        elif problem := self._learn(column, flat):
            for row in present:
                findings.add(problem[0], self.name, row, problem[1])
            return pa.nulls(len(values))
        else:
            array = pa.array(flat.astype(self._narrowest(), copy=False))
        for lengths in reversed(levels):
            array = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), array)
        if len(present) == len(values):
            return array
        places = {row: at for at, row in enumerate(present)}
        return array.take(pa.array(map(places.get, range(len(values))), pa.int64()))

    def _learn(self, column: Ragged, flat: Array) -> tuple[str, str] | None:
        """Take in a chunk's dtype, rank and range, or say why it does not go with the others."""
        if flat.dtype.kind == "c" or flat.dtype.itemsize > 8:
            return "not-a-number", f"Arrow has no type for {flat.dtype}"
        if self._rank not in (None, column.rank):
            return "wrong-rank", f"its rank is {column.rank}; that of earlier rows is {self._rank}"
        self._rank = column.rank
        self._dtype = flat.dtype if self._dtype is None else np.result_type(self._dtype, flat.dtype)
        if flat.dtype.kind in "iu" and len(flat):
            low, high = self._range
            self._range = (min(low, int(flat.min())), max(high, int(flat.max())))
        largest = max(-self._range[0], self._range[1])
        if self._dtype.kind == "f" and largest > 2**53:
            return "lossy-cast", f"the column holds both floats and the integer {largest}"
        if self._fits_float32 and flat.dtype == np.float64:
            with np.errstate(all="ignore"):
                self._fits_float32 = np.array_equal(flat.astype(_FLOAT32), flat, equal_nan=True)
        self._fits_float32 &= largest <= 2**24
        for row in column.rows if column.rank > 1 else ():
            pairs = zip(self._shape or row.shape, row.shape, strict=True)
            self._shape = [size if size == other else None for size, other in pairs]
        return None

    def _narrowest(self) -> Any:
        if self._dtype.kind in "iu":
            low, high = self._range
            return next(t for t in _INTEGERS if np.iinfo(t).min <= low and high <= np.iinfo(t).max)
        return _FLOAT32 if self._dtype == np.float64 and self._fits_float32 else self._dtype

    def arrow_type(self) -> Any:
        """The type that every chunk so far can be cast to."""
        import pyarrow as pa

        if self.parts:
            return pa.struct({key: part.arrow_type() for key, part in self.parts.items()})
        if self._dtype is None:
            return self._type or pa.null()
        kind = pa.from_numpy_dtype(self._narrowest())
        for _ in range(self._rank or 0):
            kind = pa.list_(kind)
        return kind

    def describe(self) -> dict[str, Any]:
        """What a reader needs to give the values back as they came."""
        if self.parts:
            return {"parts": {key: part.describe() for key, part in self.parts.items()}}
        if self._dtype is None or (self._from_python and not self._rank):
            return {}
        return {"dtype": self._dtype.name} | ({"shape": self._shape} if self._shape else {})


def _kind(value: Any) -> str | None:
    """None for a value that could be of any kind."""
    if isinstance(value, Mapping):
        return "a dict"
    for _ in range(MAX_DEPTH):
        if not isinstance(value, (list, tuple)):
            break
        value = next((item for item in value if item is not None), None)
    if value is None:
        return None
    if isinstance(value, (str, os.PathLike)) or getattr(value, "dtype", None) == np.dtype("U"):
        return "text"
    if isinstance(value, bytes):
        return "bytes"
    return "dicts" if isinstance(value, Mapping) else "numbers"


def _nulls(values: Sequence[Any]) -> Any:
    import pyarrow as pa

    missing = [value is None for value in values]
    return pa.array(missing) if any(missing) else None


def _levels(column: Ragged, given: Sequence[Any]) -> tuple[list[Array], Array]:
    """The lengths of the lists at each level of nesting, and the numbers end to end."""
    if column.is_flat:
        return [column.lengths], column.flat
    if any(map(has_holes, column.rows)):
        parts = [part for value in given for part in value]
        inner = read_column(column.name, parts, Findings(), finite=False, holes=True)
        levels, flat = _levels(inner, parts)
        return [np.array(list(map(len, given))), *levels], flat
    shapes = np.array([tuple(row.shape) for row in column.rows], np.int64)
    levels = [np.repeat(shapes[:, at], shapes[:, :at].prod(axis=1)) for at in range(column.rank)]
    return levels, np.concatenate(list(map(on_host, column.rows)), axis=None)


def ones_beside(array: Any, others: Mapping[str, Any]) -> set[str]:
    """If a column is nothing but ones, the columns whose rows are just as long."""
    import pyarrow as pa

    def is_flat_list(each: Any) -> bool:
        return bool(pa.types.is_list(each.type) and not each.null_count)

    if not (is_flat_list(array) and pa.types.is_primitive(array.type.value_type)):
        return set()
    if not (array.flatten().to_numpy(zero_copy_only=False) == 1).all():
        return set()
    return {
        name
        for name, other in others.items()
        if is_flat_list(other) and np.array_equal(offsets_of(array), offsets_of(other))
    }
