"""Each row's length, found as cheaply as the data allows."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from collators.audio.loading import Loader
from collators.audio.rows import SUFFIXES, source_in
from collators.conventions import AUDIO_COLUMNS, PATH_COLUMNS
from collators.data.arrow_rows import fastest_view
from collators.data.fetching import chunks_of, fetch, has_rows_by_number
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, count, listing
from collators.padding.arrays import Array, has_holes, is_wrapped, on_host, to_array
from collators.padding.columns import read_column
from collators.protocols import as_mapping

_AUDIO = (*AUDIO_COLUMNS, *PATH_COLUMNS)
_USUAL = ("input_ids", "input_values", "duration", *_AUDIO)


def lengths_of(data: Any, column: str | None = None, *, collator: Any = None) -> Array:
    """Each row's length: seconds for raw audio, and otherwise positions.

    >>> lengths_of([{"input_ids": [5, 6, 7]}, {"input_ids": [8]}]).tolist()
    [3, 1]

    Args:
        data: A dataset, or a report from `diagnose`.
        column: A column of numbers, which are the lengths; of sequences, which are measured by
            their Arrow offsets where they have some; or of audio, whose headers are read.
        collator: Measure the rows as this collator sees them, tokenised and cut. All audio is
            then in seconds. A row that it would refuse may count as 0.
    """
    if hasattr(data, "valid_rows"):
        return np.asarray(data.lengths / data.sampling_rate if data.sampling_rate else data.lengths)
    if not has_rows_by_number(data):
        detail = f"{brief(data)} has no rows by number"
        raise refusal("bad-option", detail, fix="batch a stream with BucketBatcher")
    data = fastest_view(data)
    if not len(data):
        return np.zeros(0, np.int64)
    if collator is not None and column is None:
        return _in_chunks(data, lambda rows, start: collator.measure(rows))
    column = column or _usual_column(data[0])
    is_indexed = callable(getattr(data, "lengths", None)) and column not in _AUDIO
    # A length of 1 throughout may be that of a wrapper around each row.
    if is_indexed and (stored := data.lengths(column)) is not None and (stored != 1).any():
        return checked_lengths(stored, column)
    findings = Findings()

    def measure(rows: list[Any], start: int) -> list[float]:
        lengths: list[float] = [0] * len(rows)
        for index, row in enumerate(rows):
            try:
                lengths[index] = length_of(row, column)
            except Exception as error:
                findings.blame(error, column, start + index)
        return lengths

    lengths = _in_chunks(data, measure)
    findings.raise_errors(count(len(data), "row"))
    return lengths


def _in_chunks(data: Any, measure: Callable[[list[Any], int], Any]) -> Array:
    parts = []
    with progress_bar("measuring", len(data)) as bar:
        for chunk in chunks_of(range(len(data)), 128):
            parts.append(np.asarray(measure(fetch(data, chunk), chunk[0])))
            bar.update(len(chunk))
    return np.concatenate(parts)


def _usual_column(row: Any) -> str | None:
    """None for rows that are bare sequences."""
    if (mapping := as_mapping(row)) is None:
        return None
    if found := next((name for name in _USUAL if name in mapping), None):
        return found
    detail = f"looked for {listing(_USUAL)}; the rows have {listing(mapping)}"
    raise refusal("missing-column", detail, fix="name a column, or pass collator= for raw text")


def length_of(row: Any, column: Callable[[Any], float] | str | None) -> float:
    """One row's length, from a function or as `lengths_of` reads a column."""
    value = row
    if callable(column):
        value = column(row)
    elif column is not None:
        row = as_mapping(row) or {}
        if column not in row:
            raise refusal("missing-key", f"the row has {listing(row)}")
        value = row[column]
        is_path = isinstance(value, str) and value.lower().endswith(SUFFIXES)
        if column in _AUDIO or is_path or isinstance(value, (Mapping, bytes, os.PathLike)):
            return Loader().seconds(source_in(row, value))
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, str):
        if column not in ("duration", "length"):
            return len(value)
    elif hasattr(value, "__len__"):
        return len(value[0] if is_wrapped(value) else value)
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        code = "missing-value" if value is None else "not-a-number"
        raise refusal(code, f"found {brief(value)}; expected a length or a sequence")
    return int(value) if isinstance(value, int) else float(value)


def checked_lengths(lengths: Any, name: str | None = "lengths", rows: int | None = None) -> Array:
    """The user's lengths as an array of numbers that are finite and not negative."""
    if hasattr(lengths, "valid_rows"):
        return lengths_of(lengths)
    is_listed = hasattr(lengths, "ndim") or not np.iterable(lengths)
    lengths, findings = lengths if is_listed else list(lengths), Findings()
    try:
        values = to_array(lengths)
    except CollationError:
        if isinstance(lengths, list):  # Row by row, to name the rows at fault.
            read_column(name, lengths, findings, rank=0, finite=False)
            findings.raise_errors(count(len(lengths), "row"))
        raise
    if values.ndim != 1 or has_holes(values) or rows not in (None, len(values)):
        detail = f"{name} is {brief(lengths)}; it takes one number for each row"
        raise refusal("bad-option", detail, fix="measure the rows with lengths_of")
    values = on_host(values)
    values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    for row in np.flatnonzero(~(values >= 0) | np.isinf(values)).tolist():
        findings.add("bad-length", name, row, f"found {values[row]}")
    findings.raise_errors(count(len(values), "row"))
    return values
