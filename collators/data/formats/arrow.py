"""Parquet files, datasets that were saved to disk, and feature stores."""

from __future__ import annotations

from collators.data.arrow_rows import ArrowRows
from collators.data.formats.text import Request, bad_file
from collators.data.manifest import Manifest
from collators.data.store.store import FeatureStore
from collators.diagnostics.errors import require
from collators.diagnostics.wording import describe_error, listing


def read_parquet(request: Request) -> Manifest:
    parquet, path = require("pyarrow.parquet", "data", "Reading Parquet"), request.path
    files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    # The Hub names shards as in train-00000-of-00002.parquet.
    splits = {file.name.split("-")[0] for file in files if "-of-" in file.name}
    if len(splits) > 1 or request.split:
        wanted = request.split or "train"
        if wanted not in splits:
            raise bad_file(path, None, f"its splits are {listing(sorted(splits))}", "name one")
        files = [file for file in files if file.name.startswith(f"{wanted}-")]
    try:
        table = parquet.read_table(list(map(str, files)), partitioning=None)
    except Exception as error:
        raise bad_file(path, None, f"it is not whole Parquet ({describe_error(error)})") from None
    return Manifest(ArrowRows(table), folders=[path if path.is_dir() else path.parent])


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
