"""The base of the language-modelling tasks, whose rows need not be dicts."""

from __future__ import annotations

from typing import Any

from collators.engine.draft import Draft
from collators.engine.task import Parts, Task
from collators.padding.arrays import has_axes
from collators.padding.columns import majority


class TakesBareRows(Task[Parts]):
    """A row that is a string is read as its "text", and a sequence as its "input_ids"."""

    _takes_bare_rows = True

    def _read(self, draft: Draft) -> Parts:
        if self._takes_bare_rows:
            draft.rows = _as_named_rows(draft.rows)
        return super()._read(draft)


def _as_named_rows(rows: list[Any]) -> list[Any]:
    if set(map(type, rows)) == {dict}:
        return rows
    # Among rows of raw text, a list is the odd one, and must not make all the others so.
    are_raw = majority(isinstance(row, dict) and "input_ids" not in row for row in rows)

    def named(row: Any) -> Any:
        if isinstance(row, str):
            return {"text": row}
        is_list = isinstance(row, list) and not (row and isinstance(row[0], dict))
        return {"input_ids": row} if (is_list or has_axes(row)) and not are_raw else row

    return list(map(named, rows))
