"""WebDataset's tar shards, as a stream. Nothing is extracted, and no pickle is loaded."""

from __future__ import annotations

import gzip
import io
import json
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from collators.conventions import CLIP_COLUMNS, number_in
from collators.data.formats.files import (
    GZIP,
    GZIP_ERRORS,
    bad_file,
    check_unchanged,
    opened,
    state_of,
)
from collators.data.formats.recordings import is_hidden
from collators.data.formats.request import Request
from collators.data.ordering import check_epoch
from collators.data.paths import is_audio_name
from collators.data.workers import Shared, own_part
from collators.diagnostics.errors import CollationError
from collators.diagnostics.wording import brief, count
from collators.padding.limits import check_size

Row = dict[str, Any]

# The files of one sample have the same name up to its first dot.
_MEMBER = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)")
_TEXTS = ("txt", "text", "transcript")
_AGAIN = "copy or write the shard again"


class TarShards(IterableDataset[Row]):
    """A stream of rows. Each DataLoader worker reads its own shards, one at a time."""

    def __init__(self, request: Request) -> None:
        self._shards, self._encoding = request.shards, request.encoding
        request.account.files.update(self._shards)
        for shard in self._shards:
            with opened(shard):  # One that is missing is refused now, and not within an epoch.
                pass
        self._latest = -1, ""
        self._epoch = Shared(np.int64)  # So that it reaches persistent workers.

    def __repr__(self) -> str:
        return f"<a stream of {count(len(self._shards), 'shard')}>"

    def set_epoch(self, epoch: int) -> None:
        """Epoch 0 reads the shards in order, and each later one in an order of its own."""
        check_epoch(epoch)
        self._epoch.value[...] = epoch

    def __iter__(self) -> Iterator[Row]:
        order = np.arange(len(self._shards))
        if epoch := int(self._epoch.value):
            np.random.default_rng(epoch).shuffle(order)
        part = own_part()
        mine = order[part.number :: part.total]
        rows = (row for number in mine for row in self._rows_in(self._shards[number]))
        for number, row in enumerate(rows):
            self._latest = number, f"{Path(row['__url__']).name}, sample {row['__key__']}"
            yield row

    def locate(self, number: int) -> str | None:
        """The shard and the key of the row that was just given."""
        latest, place = self._latest
        return place if number == latest else None

    def _rows_in(self, shard: Path) -> Iterator[Row]:
        seen: set[str] = set()
        for key, members in groupby(_members(shard), key=lambda member: member[0]):
            fields = [(field, data) for _, field, data in members]
            if key in seen or len(dict(fields)) < len(fields):
                detail = f"the files of {brief(key)} are not together, or are there twice"
                raise bad_file(shard, None, detail, "write it again, as with tar --sort=name")
            seen.add(key)
            yield _row(shard, key, dict(fields), self._encoding or "utf-8-sig")
        if not seen:
            raise bad_file(shard, None, "it holds no samples")


def _members(shard: Path) -> Iterator[tuple[str, str, bytes]]:
    """Each file's key, field and contents."""
    with opened(shard) as file:
        before, is_zipped = state_of(file), file.read(len(GZIP)) == GZIP
        file.seek(0)
        stream: Any = gzip.GzipFile(fileobj=file) if is_zipped else file
        try:
            with tarfile.open(fileobj=stream, mode="r:") as archive:
                for member in archive:
                    if found := _sample_file(member):
                        data = _contents(archive, member, shard)
                        check_unchanged(shard, file, before)
                        yield found[1], found[2].lower(), data
                _check_end(stream, shard)
        except (tarfile.TarError, *GZIP_ERRORS) as error:
            check_unchanged(shard, file, before)
            raise _damaged(shard, str(error)) from None


def _sample_file(member: tarfile.TarInfo) -> re.Match[str] | None:
    name = member.name.removeprefix("./")
    if member.isdir() or any(map(is_hidden, name.split("/"))):
        return None
    return _MEMBER.fullmatch(name)


def _contents(archive: tarfile.TarFile, member: tarfile.TarInfo, shard: Path) -> bytes:
    check_size((member.size,), 1, member.name)
    with suppress(KeyError, RecursionError):
        if (file := archive.extractfile(member)) is not None:
            return file.read()
    fix = "write it again, as with tar --dereference"
    raise bad_file(shard, None, f"{brief(member.name)} is a link or a device, and no file", fix)


def _check_end(stream: Any, shard: Path) -> None:
    """tarfile takes a cut, or a damaged header, for the end. A whole archive ends in zeros."""
    zeros = 0
    while block := stream.read(2**20):
        if block.strip(b"\0"):
            raise _damaged(shard, "there is more after a damaged header, or after its end")
        zeros += len(block)
    if zeros < tarfile.BLOCKSIZE:
        raise _damaged(shard, "its end is missing")


def _damaged(shard: Path, seen: str) -> CollationError:
    return bad_file(shard, None, f"it is no whole tar file ({seen})", _AGAIN)


def _row(shard: Path, key: str, fields: dict[str, bytes], encoding: str) -> Row:
    """A file that is not understood stays as bytes, under its suffix."""
    row: Row = {"id": key, "__key__": key, "__url__": str(shard)}
    clips = [field for field in fields if is_audio_name(f".{field}")]
    for field, data in fields.items():
        if field in clips:
            name = "audio" if len(clips) == 1 else field
            row[name] = {"bytes": data, "path": f"{shard.name}/{key}.{field}"}
        else:
            name, value = _decoded(field, data, encoding)
            row[name] = value
    if isinstance(row.get("json"), dict):
        for name, value in row.pop("json").items():
            # A path in there says where the clip once was.
            is_taken = name in row or (name in CLIP_COLUMNS and bool(clips))
            row[f"json.{name}" if is_taken else name] = value
    return row


def _decoded(field: str, data: bytes, encoding: str) -> tuple[str, Any]:
    kind = field.rpartition(".")[2]
    with suppress(ValueError, LookupError, RecursionError, EOFError, MemoryError):
        if kind in _TEXTS:
            return "text" if field == kind else field, data.decode(encoding).strip()
        if kind == "json":
            return field, json.loads(data)
        if field == "cls":
            label = data.decode(encoding).strip()
            return "label", label if number_in(label) is None else number_in(label)
        if kind == "npy":
            return field, np.load(io.BytesIO(data), allow_pickle=False)
    return "text" if field in _TEXTS else field, data
