"""What a store's files are called, and what they say about themselves. See docs/store-format.md."""

from __future__ import annotations

import json
import re
import zlib
from pathlib import Path
from typing import Any

from collators.data.arrow_columns import is_list, offsets_of
from collators.diagnostics.errors import CollationError, refusal

VERSION = 1
MAGIC = b"ARROW1"
HEADER_KEY, CHECKSUM_KEY = b"collators", b"collators.crc32"
_SHARD = re.compile(r"shard-(\d{5})-of-(\d{5})\.arrow")
_AGAIN = "copy or write the store again"


def shard_name(index: int, total: int) -> str:
    return f"shard-{index:05d}-of-{total:05d}.arrow"


def shard_totals(folder: Path) -> set[int]:
    """How many shards the files in a folder say that there are."""
    return {int(found[2]) for path in folder.iterdir() if (found := _SHARD.fullmatch(path.name))}


def files_of(path: Path) -> list[Path]:
    """A store is one file, or a folder with every one of its shards."""
    if not path.is_dir():
        return [path]
    totals = shard_totals(path)
    if len(totals) != 1 or 0 in totals:
        raise damaged(path, "holds shards of different stores" if totals else "holds no store")
    (total,) = totals
    files = [path / shard_name(index, total) for index in range(total)]
    if missing := [file.name for file in files if not file.exists()]:
        detail = f"{path} lacks {len(missing)} of its {total} shards, first {missing[0]}"
        raise refusal("bad-file", detail, fix="wait for the other writers, or run them again")
    return files


def damaged(path: Path, how: str) -> CollationError:
    return refusal("bad-file", f"{path} {how}", fix=_AGAIN)


def encode_header(header: dict[str, Any]) -> dict[bytes, bytes]:
    text = json.dumps({"version": VERSION, **header}).encode()
    return {HEADER_KEY: text, CHECKSUM_KEY: b"%d" % zlib.crc32(text)}


def decode_header(metadata: dict[bytes, bytes] | None, path: Path) -> dict[str, Any]:
    if not metadata or HEADER_KEY not in metadata:
        detail = f"{path} is an Arrow file, but no feature store"
        raise refusal("bad-file", detail, fix="open it with pyarrow, and pass that to ArrowRows")
    header = dict(json.loads(metadata[HEADER_KEY]))
    if header["version"] > VERSION:
        detail = f"{path} has format {header['version']}; this release reads up to {VERSION}"
        raise refusal("store-too-new", detail)
    if metadata.get(CHECKSUM_KEY) != b"%d" % zlib.crc32(metadata[HEADER_KEY]):
        raise damaged(path, "has a damaged header")
    return header


def checksum(batch: Any) -> bytes:
    """A CRC-32 of a record batch's values, which does not depend on how Arrow lays them out."""
    crc = 0
    for column in batch.columns:
        crc = _checksum(column, crc)
    return b"%d" % crc


def _checksum(array: Any, crc: int) -> int:
    import pyarrow as pa

    crc = zlib.crc32(array.is_valid().to_numpy(zero_copy_only=False).tobytes(), crc)
    array = array.drop_null() if array.null_count else array
    if pa.types.is_struct(array.type):
        for part in array.flatten():
            crc = _checksum(part, crc)
        return crc
    if is_list(array.type):
        offsets = offsets_of(array).astype("<i8")
        return _checksum(array.flatten(), zlib.crc32((offsets - offsets[0]).tobytes(), crc))
    if pa.types.is_primitive(array.type) and len(array):
        return zlib.crc32(array.to_numpy(zero_copy_only=False).tobytes(), crc)
    for value in array.to_pylist():
        crc = zlib.crc32((value if isinstance(value, bytes) else str(value).encode()) + b"\0", crc)
    return crc
