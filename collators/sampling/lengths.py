"""Each row's length, found as cheaply as the data allows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from collators.data.arrow_rows import fastest_view
from collators.data.fetching import chunks_of, fetch, has_rows_by_number
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import Array, has_holes, on_host, to_array
from collators.padding.columns import read_column
from collators.protocols import is_a
from collators.sampling.measuring import (
    AUDIO,
    Column,
    Size,
    lengths_from,
    looks_like_time,
    size_of,
    usual_column,
)

_ROWS_SAMPLED = 8


def lengths_of(data: Any, column: str | int | None = None, *, collator: Any = None) -> Array:
    """Each row's length: seconds for raw audio, and otherwise positions.

    >>> lengths_of([{"input_ids": [5, 6, 7]}, {"input_ids": [8]}]).tolist()
    [3, 1]

    Args:
        data: A dataset of dicts, tuples, sequences or audio paths, or a report from `diagnose`.
        column: A column of numbers, which are the lengths; of sequences, which are measured by
            their Arrow offsets where they have some; or of audio, whose headers are read. In a
            tuple it is an item's place; by default, that of the first sequence or audio file.
            In rows such as (channels, samples), the axis on which they differ is measured.
        collator: Measure the rows as this collator sees them, tokenised and cut. All audio is
            then in seconds. A row that it would refuse may count as 0.
    """
    if hasattr(data, "valid_rows"):
        return np.asarray(data.lengths / data.sampling_rate if data.sampling_rate else data.lengths)
    if is_a(data, "PackedClips"):  # No epoch's window is longer, and none has to be decoded.
        return np.full(len(data), float(data.seconds))
    if not has_rows_by_number(data):
        detail = f"{brief(data)} has no rows by number"
        raise refusal("bad-option", detail, fix="batch a stream with BucketBatcher")
    data = fastest_view(data)
    if not len(data):
        return np.zeros(0, np.int64)
    if collator is not None and column is None:
        return np.concatenate([collator.measure(rows) for rows in in_chunks(data)])
    if column is None:
        column = usual_column(fetch(data, range(min(len(data), _ROWS_SAMPLED))))
    if (stored := _stored_lengths(data, column)) is not None:
        return checked_lengths(stored, str(column))
    findings = Findings()
    sizes = sizes_of((row for rows in in_chunks(data) for row in rows), column, findings)
    findings.raise_errors(count(len(data), "row"))
    return lengths_from(sizes)


def sizes_of(rows: Iterable[Any], column: Column, findings: Findings) -> list[Size]:
    """Each row's size. One that cannot be measured is reported, and counts as 0."""
    name = str(column) if isinstance(column, (str, int)) else None
    sizes: list[Size] = []
    for index, row in enumerate(rows):
        try:
            sizes.append(size_of(row, column))
        except Exception as error:
            findings.blame(error, name, index)
            sizes.append((0,))
    return sizes


def _stored_lengths(data: Any, column: Column) -> Array | None:
    """The lengths that Arrow has without reading a row, if they are those along time."""
    if not callable(getattr(data, "lengths", None)) or column in AUDIO:
        return None
    stored: Array | None = data.lengths(column)
    if stored is None or len(sizes_of([data[0]], column, Findings())[0]) == 1:
        return stored
    return stored if looks_like_time(stored) else None  # Arrow knows the first axis only.


def in_chunks(data: Any) -> Iterator[list[Any]]:
    """A dataset's rows, some at a time, under a progress bar."""
    with progress_bar("measuring", len(data)) as bar:
        for chunk in chunks_of(range(len(data)), 128):
            yield fetch(data, chunk)
            bar.update(len(chunk))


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
