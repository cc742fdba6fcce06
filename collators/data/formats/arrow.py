"""Parquet files, datasets that were saved to disk, and feature stores."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from collators.data.arrow_rows import ArrowRows
from collators.data.formats.files import bad_file
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import Chain, Computed
from collators.data.store.store import FeatureStore
from collators.diagnostics.errors import raise_if_shortage, require
from collators.diagnostics.wording import describe_error, listing


def read_parquet(request: Request) -> Manifest:
    """A column that only some shards have is None in the others."""
    arrow = require("pyarrow", "data", "Reading Parquet")
    files = request.shards
    request.account.files.update(files)
    tables = list(map(_table_in, files))
    try:
        table = arrow.concat_tables(tables, promote_options="permissive")
    except arrow.ArrowException as error:
        detail = f"its shards differ in their columns ({describe_error(error)})"
        raise bad_file(request.path.parent, None, detail, "read them one at a time") from None
    places = Chain(
        [
            Computed(partial("{}, row {}".format, file.name), len(each))
            for file, each in zip(files, tables, strict=True)
        ]
    )
    return Manifest(ArrowRows(_with_json(table)), places=places, folders=[request.path.parent])


def _table_in(path: Path) -> Any:
    parquet = require("pyarrow.parquet", "data", "Reading Parquet")
    try:
        return parquet.read_table([str(path)], partitioning=None)
    except Exception as error:
        raise_if_shortage(error)
        raise bad_file(path, None, f"it is not whole Parquet ({describe_error(error)})") from None


def has_json(schema: Any) -> bool:
    """datasets stores a `Json` feature as text, and its own metadata says where."""
    return b'"_type": "Json"' in (schema.metadata or {}).get(b"huggingface", b"")


def _with_json(table: Any) -> Any:
    if not has_json(table.schema):
        return table
    datasets = require("datasets", "data", "Reading Parquet that has a Json column")
    return datasets.Dataset(table, fingerprint="collators")  # Or it would hash every row.


def read_saved_dataset(request: Request) -> Manifest:
    datasets, path = require("datasets", "data", "Reading a saved dataset"), request.path
    try:
        found = datasets.load_from_disk(str(path))
    except Exception as error:
        raise bad_file(path, None, f"datasets cannot load it ({describe_error(error)})") from None
    splits = found if isinstance(found, dict) else {"train": found}
    wanted = request.split or (next(iter(splits)) if len(splits) == 1 else "train")
    if wanted not in splits:
        raise bad_file(path, None, f"its splits are {listing(splits)}", "name one with split=")
    return Manifest(ArrowRows(splits[wanted].with_format(None)), folders=[path, path.parent])


def read_store(request: Request) -> Manifest:
    return Manifest(FeatureStore(request.path))
