"""A schema for rows that are tuples. Within a call, an item's place is its column's name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.engine.fields import Field


class TupleForm:
    """What each item of a row holds. An item without a `Field` is collated as it comes."""

    def __init__(self, items: Sequence[Field | None]) -> None:
        if not any(items) or not all(each is None or isinstance(each, Field) for each in items):
            detail = f"fields is {brief(items)}; it takes a Field, or None, for each item of a row"
            raise refusal("bad-option", detail)
        self.names = [str(place) for place in range(len(items))]
        self.fields = {name: each for name, each in zip(self.names, items, strict=True) if each}
        self.undescribed = tuple(name for name in self.names if name not in self.fields)
        for name, field in self.fields.items():
            if field.mask or field.lengths or field.column:
                detail = f"field {name} has mask=, lengths= or column=, but a tuple has no keys"
                fix = "take the mask and lengths from Collator(..., return_lengths=True)"
                raise refusal("bad-option", detail, fix=fix)

    def name_items(self, draft: Draft) -> list[dict[str, Any]]:
        """The rows as dicts. One of another form is reported, and is empty."""
        rows: list[dict[str, Any]] = []
        for index, row in enumerate(draft.rows):
            if isinstance(row, (tuple, list)) and len(row) == len(self.names):
                rows.append(dict(zip(self.names, row, strict=True)))
            elif isinstance(row, Mapping) and all(name in row for name in self.names):
                rows.append(dict(row))  # As `prepare` gives it.
            else:
                seen = count(len(row), "item") if isinstance(row, (tuple, list)) else brief(row)
                detail = f"found {seen}; the schema is for a tuple of {len(self.names)}"
                draft.findings.add("bad-row", None, index, detail)
                rows.append({})
        return rows

    def rebuild(self, batch: Mapping[str, Any], row: Any) -> tuple[Any, ...]:
        """The batch as a tuple, or as a named one if that is what `row` is."""
        items = tuple(batch[name] for name in self.names)
        return row._make(items) if hasattr(row, "_make") else items
