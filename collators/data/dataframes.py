"""DataFrames and Arrow tables as plain columns. Their libraries are never imported for it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from collators.data.arrow_columns import reader_for
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import listing
from collators.protocols import is_arrow_column, table_columns


def columns_of(batch: Any) -> Mapping[Any, Any] | None:
    """The columns of a dict or a table, each ready to iterate. None for any other batch."""
    if isinstance(batch, Mapping):
        return {name: _values_in(column) for name, column in batch.items()}
    if (names := table_columns(batch)) is None:
        return None
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        detail = f"the table has {listing(repeated)} more than once"
        raise refusal("ambiguous-column", detail, fix="rename or drop one of those columns")
    return {name: _values_in(batch[name]) for name in names}


def _values_in(column: Any) -> Any:
    """Iterated as they are, Arrow's columns give scalars of their own, and lose their dtype."""
    if hasattr(column, "to_arrow"):  # A Series of polars.
        column = column.to_arrow()
    if not is_arrow_column(column):
        return column
    values: list[Any] = []
    for chunk in getattr(column, "chunks", [column]):
        values += map(reader_for(chunk), range(len(chunk)))
    return values
