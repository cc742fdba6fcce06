"""Writes rows to a new file. There is no CSV: a spreadsheet would read some text as formulas."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from collators.data.atomic import atomic_file, writing
from collators.diagnostics.errors import refusal, require
from collators.diagnostics.wording import brief, describe_error


def check_target(path: Path) -> None:
    if os.path.lexists(path):
        raise refusal("file-exists", f"{path} is there already")
    if path.suffix.lower() not in (".jsonl", ".parquet"):
        raise refusal("bad-option", f"{path} ends in neither .jsonl nor .parquet")


def export(rows: Iterable[Any], path: Path) -> None:
    check_target(path)
    with atomic_file(path) as file, writing(path):
        if path.suffix.lower() == ".parquet":
            _write_parquet(rows, file)
            return
        for row in rows:
            line = json.dumps(dict(row), ensure_ascii=False, default=_plain)
            file.write(line.encode(errors="backslashreplace") + b"\n")


def _write_parquet(rows: Iterable[Any], file: Any) -> None:
    arrow, parquet = (
        require(name, "data", "Writing Parquet") for name in ("pyarrow", "pyarrow.parquet")
    )
    listed = [
        {k: v.tolist() if getattr(v, "ndim", 0) > 1 else v for k, v in row.items()} for row in rows
    ]
    keys = dict.fromkeys(key for row in listed for key in row)
    try:
        table = arrow.table({key: [row.get(key) for row in listed] for key in keys})
    except arrow.ArrowException as error:
        detail = f"Parquet cannot hold these rows ({describe_error(error)})"
        raise refusal("bad-option", detail, fix="write a .jsonl file") from None
    parquet.write_table(table, file)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise refusal("bad-option", f"JSON cannot hold {brief(value)}", fix="write a .parquet file")
