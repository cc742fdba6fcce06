"""Writes one file of a store in two passes, since only the last row settles the types."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from collators.data.atomic import atomic_file, closing_quietly, writing
from collators.data.fetching import place_of
from collators.data.store.columns import Column, ones_beside
from collators.data.store.layout import CHECKSUM_KEY, checksum, encode_header
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.padding.arrays import has_axes
from collators.protocols import as_mapping

_CHUNK_ROWS = 8192
_CHUNK_BYTES = 32 * 2**20


def write_file(
    path: Path,
    rows: Iterable[Any],
    about: Callable[[], dict[str, Any]],
    overwrite: bool,
    source: Any,
) -> None:
    """`about` is asked for the header once all rows are read. `source` may tell their places."""
    import pyarrow as pa

    fix = "choose another path, or pass overwrite=True for a store that is one file"
    with atomic_file(path, overwrite, fix) as file:
        with writing(path):
            spool = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        with closing_quietly(spool):
            root, sizes, ones = _spool(rows, spool, path, source)
            columns = root.describe().get("parts", {})
            for name, like in ones.items():
                columns[name]["ones_like"] = like
            types = {name: c.arrow_type() for name, c in root.parts.items() if name not in ones}
            header = encode_header({**about(), "rows": [n for n, _ in sizes], "columns": columns})
            schema = pa.schema(types, header)
            with writing(path), pa.ipc.new_file(file, schema) as writer:
                spool.seek(0)
                for _, size in sizes:
                    chunk = pa.ipc.open_stream(spool.read(size)).read_next_batch()
                    arrays = [chunk[name].cast(kind) for name, kind in types.items()]
                    batch = pa.record_batch(arrays, schema=schema)
                    writer.write_batch(batch, custom_metadata={CHECKSUM_KEY: checksum(batch)})


def _spool(
    rows: Iterable[Any], spool: IO[bytes], path: Path, source: Any
) -> tuple[Column, list[tuple[int, int]], dict[str, str]]:
    """The first pass: the columns, each chunk's rows and bytes, and the masks of all ones."""
    import pyarrow as pa

    root, sizes, start = Column(None), [], 0
    beside: dict[str, set[str]] = {}
    for chunk in _chunks(rows):
        found, in_store = Findings(), Findings()
        struct = root.encode(chunk, found)
        in_store.adopt(found, range(start, start + len(chunk)))
        in_store.raise_errors("the rows to store", partial(place_of, source))
        arrays = dict(zip(root.parts, struct.flatten(), strict=True))
        for name, array in arrays.items():
            if beside.setdefault(name, set(arrays) - {name}):
                beside[name] &= ones_beside(array, arrays)
        batch, stream = pa.record_batch(arrays), pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, batch.schema) as writer:
            writer.write_batch(batch)
        with writing(path):
            sizes.append((len(chunk), spool.write(stream.getvalue())))
            spool.flush()
        start += len(chunk)
    stored = {name for name, others in beside.items() if not others}
    ones = {name: min(others & stored) for name, others in beside.items() if others & stored}
    return root, sizes, ones


def _chunks(rows: Iterable[Any]) -> Iterator[list[Any]]:
    chunk, size = [], 0
    for index, row in enumerate(rows):
        if (mapping := as_mapping(row, keep_unset=True)) is None:
            detail = f"row {index} is {brief(row)}; expected a dict"
            raise refusal("bad-row", detail, fix="store one dict a row")
        # Copied at once, since a generator may fill the same dict or buffer again.
        copied, weight = snapshot(mapping)
        chunk.append(copied)
        size += weight
        if len(chunk) == _CHUNK_ROWS or size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def snapshot(value: Any, depth: int = 0) -> tuple[Any, int]:
    """A copy of the containers and arrays in a value, and about how many bytes it takes."""
    if isinstance(value, (list, tuple)):
        if value and type(value[0]) in (int, float):
            return value[:], 32 * len(value)  # A pointer and an object for each.
        if depth < 4 and not any(item is value for item in value):
            items = [snapshot(item, depth + 1) for item in value]
            return [item for item, _ in items], sum(size for _, size in items)
    if hasattr(value, "items") and depth < 4:
        parts = {key: snapshot(part, depth + 1) for key, part in value.items()}
        return {key: part[0] for key, part in parts.items()}, sum(p[1] for p in parts.values())
    if has_axes(value):
        copied = value.detach().clone() if hasattr(value, "detach") else value.copy()
        is_text = getattr(value.dtype, "kind", "") in ("U", "O")
        return copied.tolist() if is_text else copied, value.nbytes
    return value, len(value) if isinstance(value, (str, bytes)) else 8
