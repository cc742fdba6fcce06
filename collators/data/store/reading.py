"""One file of a store, mapped into memory. A record batch is checked when it is first read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from collators.data.arrow_columns import (
    Reader,
    is_list,
    is_numeric,
    lengths_in,
    offsets_of,
    reader_for,
)
from collators.data.store.layout import CHECKSUM_KEY, MAGIC, checksum, damaged, decode_header
from collators.data.store.mapped import LARGE, MappedFile
from collators.diagnostics.errors import CollationError, raise_if_shortage, refusal
from collators.diagnostics.wording import describe_error
from collators.padding.arrays import Array

T = TypeVar("T")
Copier = Callable[[Array, Any], Array]
_BEFORE_SCHEMA = 8  # The magic bytes, padded.


class StoreFile:
    def __init__(self, path: Path) -> None:
        import pyarrow as pa

        self.path, self._map = path, MappedFile(path)
        self._verified_after = 0  # As the map counts its writes.
        data = self._map.data
        if data[: len(MAGIC)].to_pybytes() != MAGIC:
            fix = "give the path that FeatureStore.write or `collators prepare` wrote"
            raise refusal("bad-file", f"{path} is no feature store", fix=fix)
        if len(data) < 2 * len(MAGIC) or data[-len(MAGIC) :].to_pybytes() != MAGIC:
            raise damaged(path, f"is cut short, at {len(data):,} bytes")
        with self._guard():
            self._file = pa.ipc.open_file(data)
            header = decode_header(self._file.schema.metadata, path)
            self.sizes = [int(size) for size in header["rows"]]
            self.columns: dict[str, Any] = dict(header["columns"])
            self.prepared_by = header["prepared_by"]
            self.identity = header["id"]
            self.input = header.get("input")
            if len(self.sizes) != self._file.num_record_batches:
                raise damaged(path, "has lost record batches")
            # The file begins with its schema, which holds the header and so the random id.
            self._map.know_by(_BEFORE_SCHEMA + self._file.schema.serialize().size)

    def check(self) -> bool:
        """Refuse a file that has changed. Says whether it is unwritten since the last check.

        After a `touch` or an exact copy, the checksums show that it holds what it held.
        """
        self._map.check()
        writes = self._map.writes
        if self._verified_after == writes:
            return True
        try:
            self._verify()
        except CollationError:
            raise self._map.rewritten() from None
        self._verified_after = writes
        return False

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except CollationError:
            raise
        except Exception as error:  # Arrow answers damage with nearly any type of exception.
            raise_if_shortage(error)
            raise damaged(self.path, f"is damaged ({describe_error(error)})") from None

    def _batch(self, number: int) -> Any:
        self._map.check()
        batch = self._file.get_batch(number)
        batch.validate(full=True)  # Offsets that point outside their values would be followed.
        if batch.num_rows != self.sizes[number]:
            raise damaged(self.path, f"has lost rows in record batch {number}")
        return batch

    def readers(self, number: int) -> list[tuple[str, Reader]]:
        with self._guard():
            batch = self._batch(number)
            return [
                (name, _restoring(batch[about.get("ones_like", name)], about, self._map.copy_of))
                for name, about in self.columns.items()
            ]

    def lengths(self, column: str) -> list[Array | None]:
        with self._guard():
            name = self.columns[column].get("ones_like", column) if self.sizes else column
            views = (lengths_in(self._batch(number)[name]) for number in range(len(self.sizes)))
            return [None if view is None else view.copy() for view in views]

    def verify(self) -> None:
        self.check()
        self._verify()

    def _verify(self) -> None:
        with self._guard():
            for number in range(len(self.sizes)):
                found = checksum(self._batch(number))
                stated = self._file.get_batch_with_custom_metadata(number).custom_metadata
                if stated[CHECKSUM_KEY] != found:
                    start = sum(self.sizes[:number])
                    rows = f"{start:,} to {start + self.sizes[number] - 1:,}"
                    raise damaged(self.path, f"fails its checksum in its rows {rows}")


def read_safely(files: Collection[StoreFile], read: Callable[[Any], T], wanted: Any) -> T:
    """`read(wanted)`, at a time when nobody wrote to the files."""
    while True:
        for file in files:
            file.check()
        try:
            result = read(wanted)
        except Exception:
            for file in files:
                file.check()  # A write would be the cause.
            raise
        is_sound = True
        for file in files:
            is_sound &= file.check()
        if is_sound:
            return result


def _restoring(array: Any, about: Mapping[str, Any], copy_of: Copier) -> Reader:
    """A reader that undoes the narrowing. Nothing that it gives is a view of the file."""
    if "parts" in about:
        parts = {
            name: _restoring(array.field(name), part, copy_of)
            for name, part in about["parts"].items()
        }
        valid = array.is_valid().to_numpy(zero_copy_only=False)
        return lambda row: {name: read(row) for name, read in parts.items()} if valid[row] else None
    read = reader_for(array)
    if "dtype" not in about:
        return read
    dtype = np.dtype(about["dtype"])
    if "ones_like" in about:
        edges = offsets_of(array).data
        ones = _ones(int(np.diff(edges).max()).bit_length(), dtype)
        return lambda row: ones[: edges[row + 1] - edges[row]]
    is_flat = is_list(array.type) and is_numeric(array.type.value_type)
    if is_flat and not (array.null_count or array.values.null_count):
        offsets, values = offsets_of(array).data, array.values.to_numpy(zero_copy_only=False)
        if values.nbytes < LARGE * len(array):  # Short rows are quickest through the map.
            return lambda row: values[offsets[row] : offsets[row + 1]].astype(dtype)
        return lambda row: copy_of(values[offsets[row] : offsets[row + 1]], dtype)
    return lambda row: _restored(read(row), dtype, about.get("shape"), copy_of)


@cache
def _ones(bits: int, dtype: Any) -> Array:
    """Read-only, since every row's mask is a view of it."""
    ones = np.ones(2**bits, dtype)
    ones.flags.writeable = False
    return ones


def _restored(value: Any, dtype: Any, shape: list[int | None] | None, copy_of: Copier) -> Any:
    if isinstance(value, list):
        return [_restored(part, dtype, None, copy_of) for part in value]
    if not isinstance(value, np.ndarray):
        return None if value is None else dtype.type(value)
    if shape and not value.size:  # Lists cannot tell the sizes within an empty array.
        sizes = [
            own if size is None else size for own, size in zip(value.shape, shape, strict=True)
        ]
        value = value.reshape(sizes) if 0 in sizes else value
    return copy_of(value, dtype)
