"""A batch in the making: the user's rows, the columns read from them, and what was found."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from collators.audio.rows import AUDIO_COLUMNS, PATH_COLUMNS
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, listing
from collators.padding.arrays import Array, is_tensor
from collators.padding.pad import as_rows
from collators.padding.ragged import Ragged
from collators.protocols import as_mapping

ID_COLUMNS = ("id", "utt_id", "utterance_id", "uid", "guid", "idx", "example_id")
MODEL_INPUTS = ("input_ids", "input_values", "input_features")
_NAMING_PATHS = (*AUDIO_COLUMNS, *PATH_COLUMNS)

# The forms of a column that is None in every row, and of one that no rule has described.
BLANK, UNSTATED = "None", "values"
SHAPE = " (shape)"  # Ends the name of a column's second form, which holds its fixed sizes.

# Called with the function that turns an array into the kind of tensor that was asked for.
Build = Callable[[Callable[[Any], Any]], Any]


def rows_of(batch: Any) -> list[Any]:
    """The rows of a batch, which may be given as a dict of columns."""
    if not isinstance(batch, Mapping):
        return as_rows(batch)
    sizes = {name: _column_size(column) for name, column in batch.items()}
    if None in sizes.values() or len(set(sizes.values())) > 1:
        seen = ", ".join(f"{name}: {'no list' if n is None else n}" for name, n in sizes.items())
        raise refusal("not-a-batch", f"found a dict whose columns differ in length ({seen})")
    return as_rows(dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


def _column_size(column: Any) -> int | None:
    if isinstance(column, (str, bytes, Mapping)) or getattr(column, "ndim", 1) == 0:
        return None
    return len(column) if hasattr(column, "__len__") and not isinstance(column, type) else None


class Draft:
    """What a collator has made of some rows, short of padding them.

    Attributes:
        columns: Checked, unpadded values, by their key in the batch.
        extras: Builders for further keys, which are collated without a schema.
        state: Whatever else a task hands from its checks to its padding.
        lengths, target_lengths: Each row's length, for reports and samplers.
        unknown: How often each character outside the vocabulary was seen.
        forms: What each column looks like, so that batches can be compared with each other.
    """

    def __init__(self, rows: list[Any], id_column: str | None = None) -> None:
        self.rows = rows
        self.findings = Findings()
        self.keys: dict[Any, None] = {}
        self.columns: dict[str, Ragged] = {}
        self.extras: dict[Any, Build] = {}
        self.state: dict[str, Any] = {}
        self.lengths: Array | None = None
        self.target_lengths: Array | None = None
        self.unknown: Counter[str] = Counter()
        self.forms: dict[str, str] = {}
        self._id_column = id_column
        self._are_dicts = False
        self._used: set[Any] = set()

    def __len__(self) -> int:
        return len(self.rows)

    def require_mappings(self) -> None:
        """View every row as a mapping, and learn the keys of all of them."""
        self._are_dicts = set(map(type, self.rows)) == {dict}
        if not self._are_dicts:
            mappings = list(map(as_mapping, self.rows))
            for index, row in enumerate(self.rows):
                if mappings[index] is None:
                    batched = isinstance(row, list) and row and isinstance(row[0], Mapping)
                    code = "row-is-batch" if batched else "bad-row"
                    self.findings.add(code, None, index, f"found {brief(row)}; expected a dict")
            self.rows = [mapping or {} for mapping in mappings]
        self.keys = dict.fromkeys(chain.from_iterable(self.rows))

    def values(self, name: Any) -> list[Any]:
        """A column. Rows that lack it are reported, and give None."""
        self._used.add(name)
        self.forms.setdefault(str(name), UNSTATED)
        if self._are_dicts:
            try:
                return list(map(itemgetter(name), self.rows))
            except KeyError:
                pass
        return gather(self.rows, name, str(name), self.findings)

    def find(self, option: str, named: str | None, usual: Iterable[str]) -> str | None:
        """The column that the user named, or the only one that has a usual name."""
        if named is not None:
            if named not in self.keys:
                raise self.missing(named, [named])
            return named
        found = [name for name in usual if name in self.keys]
        if len(found) > 1:
            detail = f"the rows have {listing(found)}"
            raise refusal(
                "ambiguous-column", detail, fix=f'choose one, as in {option}="{found[0]}"'
            )
        return found[0] if found else None

    def first(self, *names: str | None) -> str | None:
        """The first of these columns that the rows have."""
        return next((name for name in names if name is not None and name in self.keys), None)

    def labels(self, named: str | None) -> str | None:
        """The named column of labels, or else `labels`, which is what `prepare` makes of it."""
        is_prepared = self.first(*MODEL_INPUTS) is not None
        return self.first(named, "labels" if named is None or is_prepared else None)

    def missing(self, field: str, usual: Iterable[str]) -> Exception:
        detail = f"looked for {listing(usual)}; the rows have {listing(self.keys)}"
        return refusal("missing-column", detail, field=field)

    def is_blank(self, name: Any) -> bool:
        """Whether a column is None in every row, as the labels of a test split are."""
        blank = self.rows[0].get(name) is None and all(row.get(name) is None for row in self.rows)
        if blank:
            self._used.add(name)
            self.forms[str(name)] = BLANK
        return blank

    def expect_labels(self, usual: Iterable[str], harmless: Iterable[str | None] = ()) -> None:
        """Warn that no labels were found, if a column that went unused could have held them."""
        if unused := self.unused(harmless):
            detail = f"looked for {listing(usual)}; the rows also have {listing(unused)}"
            self.findings.add("labels-not-found", None, None, detail)

    def unused(self, harmless: Iterable[str | None] = ()) -> list[Any]:
        known = {*ID_COLUMNS, *_NAMING_PATHS, *harmless, *self._used, self._id_column}
        return [key for key in self.keys if key not in known]

    def in_parts(
        self, parts: list[dict[str, Any]], owners: list[int], process: Callable[[Draft], None]
    ) -> None:
        """Process rows that each give several, such as choices, and answer for them.

        `owners` is the row that each part came from.
        """
        self.lengths = np.zeros(len(self), np.int64)
        if not parts:
            return
        inner = Draft(parts)
        inner.require_mappings()
        process(inner)
        self.findings.adopt(inner.findings, owners)
        self.columns, self.extras, self.state = inner.columns, inner.extras, inner.state
        self.state["parts"] = parts
        self._used |= inner._used
        if inner.lengths is not None:
            np.maximum.at(self.lengths, owners, inner.lengths)

    def name_of(self, index: int) -> str | None:
        """What identifies a row to a person: its id, or else the path of its audio."""
        row = as_mapping(self.rows[index]) or {}
        if self._id_column is not None and (name := _label(row.get(self._id_column))):
            return name
        paths = (_path(row.get(key)) for key in _NAMING_PATHS)
        ids = (_label(row.get(key)) for key in ID_COLUMNS)
        return next(filter(None, (*paths, *ids)), None)

    def diagnostics(self, positions: Sequence[int] | None = None) -> list[Diagnostic]:
        return self.findings.diagnostics(positions, self.name_of)


def gather(rows: Sequence[Mapping[Any, Any]], key: Any, name: str, findings: Findings) -> list[Any]:
    # Asked with `in`, since indexing a defaultdict would add the key to the user's row.
    values = [row[key] for row in rows if key in row]
    if len(values) == len(rows):
        return values
    for index, row in enumerate(rows):
        if key not in row:
            findings.add("missing-key", name, index, f"the row has {listing(row)}")
    return [row.get(key) for row in rows]


def _label(value: Any) -> str | None:
    if (is_tensor(value) or isinstance(value, (np.ndarray, np.generic))) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int):
        return brief(value)
    return _path(value)


def _path(value: Any) -> str | None:
    if isinstance(value, Mapping):
        value = value.get("path")
    if not isinstance(value, (str, os.PathLike)):
        return None
    text = str(value)
    return text if len(text) <= 120 else f"...{text[-117:]}"
