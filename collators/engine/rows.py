"""A batch as a list of rows, a row as a mapping, and what a row is called in messages."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from collators.conventions import AUDIO_COLUMNS, ID_COLUMNS, PATH_COLUMNS
from collators.data.dataframes import columns_of
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, listing
from collators.padding.arrays import is_tensor
from collators.padding.pad import as_rows
from collators.protocols import as_mapping

NAMING_COLUMNS = (*AUDIO_COLUMNS, *PATH_COLUMNS, *ID_COLUMNS)
_LONGEST_NAME = 120


def rows_of(batch: Any) -> list[Any]:
    """The rows of a batch, which may be given as a dict of columns or as a table."""
    if isinstance(batch, list) or (columns := columns_of(batch)) is None:
        return as_rows(batch)
    sizes = {name: column_size(column) for name, column in columns.items()}
    if None in sizes.values() or len(set(sizes.values())) > 1:
        seen = ", ".join(f"{name}: {'no list' if n is None else n}" for name, n in sizes.items())
        raise refusal("not-a-batch", f"found a dict whose columns differ in length ({seen})")
    return as_rows(rows_from(columns))


def rows_from(columns: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    """Columns of one length as rows."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def column_size(column: Any) -> int | None:
    """None for a value that is no column."""
    if isinstance(column, (str, bytes, Mapping, type)) or getattr(column, "ndim", 1) == 0:
        return None
    return len(column) if hasattr(column, "__len__") else None


def mapping_of(row: Any, index: int, findings: Findings) -> Mapping[Any, Any]:
    """A row as a mapping. One that is none is reported, and is empty."""
    mapping = as_mapping(row)
    if mapping is None:
        is_batch = isinstance(row, list) and row and isinstance(row[0], Mapping)
        code = "row-is-batch" if is_batch else "bad-row"
        findings.add(code, None, index, f"found {brief(row)}; expected a dict")
        return {}
    return mapping if type(mapping) is dict else _LazyRow(mapping, index, findings)


class _LazyRow(Mapping[Any, Any]):
    """A mapping that may compute a value when it is asked for, and fail at that."""

    def __init__(self, row: Mapping[Any, Any], index: int, findings: Findings) -> None:
        self._row, self._index, self._findings = row, index, findings
        self._keys = dict.fromkeys(row)

    def __getitem__(self, key: Any) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        try:
            return self._row[key]
        except Exception as error:
            self._findings.blame(error, str(key), self._index)
            return None

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def gather(rows: Sequence[Mapping[Any, Any]], key: Any, name: str, findings: Findings) -> list[Any]:
    """A column. A row that lacks it, or fails to give it, is reported and gives None."""
    values: list[Any] = [None] * len(rows)
    for index, row in enumerate(rows):
        # Asked with `in`, since indexing a defaultdict would add the key to the user's row.
        if key not in row:
            findings.add("missing-key", name, index, f"the row has {listing(row)}")
            continue
        try:
            values[index] = row[key]
        except Exception as error:
            findings.blame(error, name, index)
    return values


def name_of(row: Any, id_column: str | None) -> str | None:
    """What identifies a row to a person: its id column, the path of its audio, or an id."""
    mapping = mapping_of(row, 0, Findings())
    for key in (id_column, *NAMING_COLUMNS):
        describe = _as_id if key == id_column or key in ID_COLUMNS else _as_path
        if key is not None and (name := describe(mapping.get(key))):
            return name
    return None


def _as_id(value: Any) -> str | None:
    is_array = is_tensor(value) or isinstance(value, (np.ndarray, np.generic))
    if is_array and value.ndim == 0:
        value = value.item()
    if isinstance(value, int):
        return brief(value)
    return _as_path(value)


def _as_path(value: Any) -> str | None:
    if isinstance(value, Mapping):
        value = value.get("path")
    if not isinstance(value, (str, os.PathLike)):
        return None
    text = str(value)
    if len(text) > _LONGEST_NAME:
        return "..." + text[3 - _LONGEST_NAME :]
    return text
