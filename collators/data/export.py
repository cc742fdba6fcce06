"""Writes rows to a file. There is no CSV: a spreadsheet would read some text as formulas."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from collators.data.atomic import atomic_file, writing
from collators.data.formats.arrow import has_json
from collators.data.manifest import Manifest
from collators.diagnostics.errors import refusal, require
from collators.diagnostics.wording import brief, describe_error


def check_target(path: Path, overwrite: bool) -> None:
    if path.is_dir() or (os.path.lexists(path) and not overwrite):
        fix = "choose another path" if path.is_dir() else "pass --overwrite, or choose another path"
        raise refusal("file-exists", f"{path} is there already", fix=fix)
    if path.suffix.lower() not in (".jsonl", ".parquet"):
        raise refusal("bad-option", f"{path} ends in neither .jsonl nor .parquet")


def export(manifest: Manifest, path: Path, overwrite: bool) -> None:
    """Paths that were relative stay so, and lead from the new file to the same audio."""
    check_target(path, overwrite)
    rows = manifest._as_saved_in(path.absolute().parent)
    with atomic_file(path, overwrite) as file, writing(path):
        if path.suffix.lower() == ".parquet":
            _write_parquet(rows, manifest._arrow_schema, file)
        else:
            _write_json_lines(rows, file)


def _write_json_lines(rows: Iterable[Any], file: BinaryIO) -> None:
    for row in rows:
        line = json.dumps(row, ensure_ascii=False, default=_plain)
        file.write(line.encode(errors="backslashreplace") + b"\n")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise refusal("bad-option", f"JSON cannot hold {brief(value)}", fix="write a .parquet file")


def _write_parquet(rows: Iterable[Any], schema: Any, file: BinaryIO) -> None:
    """The `schema` of rows that were read from Arrow keeps their types and features."""
    arrow = require("pyarrow", "data", "Writing Parquet")
    parquet = require("pyarrow.parquet", "data", "Writing Parquet")
    named = [row if isinstance(row, Mapping) else {"text": row} for row in rows]
    keys = schema.names if schema else dict.fromkeys(key for row in named for key in row)
    columns = {key: [_for_arrow(row.get(key)) for row in named] for key in keys}
    try:
        if schema and has_json(schema):
            datasets = require("datasets", "data", "Writing a Json column")
            features = datasets.Features.from_arrow_schema(schema)
            table = datasets.Dataset.from_dict(columns, features).data.table
        else:
            table = arrow.table(columns, schema=schema)
        parquet.write_table(table, file)
    except (arrow.ArrowException, OverflowError, UnicodeError) as error:
        detail = f"Parquet cannot hold these rows ({describe_error(error)})"
        raise refusal("bad-option", detail, fix="write a .jsonl file") from None


def _for_arrow(value: Any) -> Any:
    """Arrow takes arrays of one axis. Lists of those keep the dtype."""
    return list(map(_for_arrow, value)) if getattr(value, "ndim", 0) > 1 else value
