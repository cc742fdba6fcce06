"""Each row's length, found as cheaply as the data allows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from collators.data.arrow_rows import fastest_view
from collators.data.fetching import chunks_of, fetch, has_rows_by_number, place_of
from collators.data.mixing import Mix, blaming, draws_of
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
    is_in_seconds,
    lengths_from,
    looks_like_time,
    own_column,
    size_of,
    usual_column,
)

_ROWS_SAMPLED = 8


def lengths_of(data: Any, column: str | int | None = None, *, collator: Any = None) -> Array:
    """Measure each row for a sampler: raw audio in seconds, and anything else in positions.

    >>> lengths_of([{"input_ids": [5, 6, 7]}, {"input_ids": [8]}]).tolist()
    [3, 1]

    Args:
        data: A dataset of dicts, tuples, sequences or audio paths, or a report from `diagnose`.
            Each corpus of a `mix` is measured by itself.
        column: What to measure. Numbers are taken as the lengths, sequences are counted, and
            audio is measured by its headers. For rows that are tuples, give the item's index;
            the default is the first sequence or audio file. Of an array such as
            (channels, samples), the axis on which the rows differ is measured.
        collator: Measure the rows as this collator sees them, tokenised and cut. All audio is
            then in seconds. A row that it would refuse may count as 0.
    """
    if hasattr(data, "valid_rows"):
        return np.asarray(data.lengths / data.sampling_rate if data.sampling_rate else data.lengths)
    if not has_rows_by_number(data):
        detail = f"{brief(data)} has no rows by number"
        raise refusal("bad-option", detail, fix="batch a stream with BucketBatcher")
    findings = Findings()
    measured = _measure(data, column, collator, findings)
    findings.raise_errors(count(len(data), "row"), partial(place_of, data))
    return measured.lengths


class _Measured(NamedTuple):
    """`in_seconds` is None where the unit was the user's choice, or cannot be told."""

    lengths: Array
    column: str | int | None = None
    in_seconds: bool | None = None


def _measure(data: Any, column: str | int | None, collator: Any, findings: Findings) -> _Measured:
    if is_a(data, "PackedClips"):  # No epoch's window is longer, and none has to be decoded.
        return _Measured(np.full(len(data), float(data.seconds)), "audio", in_seconds=True)
    data = fastest_view(data)
    if not len(data):
        return _Measured(np.zeros(0, np.int64))
    if isinstance(data, Mix):
        return _measure_mix(data, column, collator, findings)
    if collator is not None and column is None:
        return _Measured(np.concatenate([collator.measure(rows) for rows in in_chunks(data)]))
    in_seconds, is_named = None, column is not None
    if column is None:
        sample = fetch(data, range(min(len(data), _ROWS_SAMPLED)))
        column = usual_column(sample)
        in_seconds = is_in_seconds(sample[0], column)
    if (stored := _stored_lengths(data, column)) is not None:
        return _Measured(_as_lengths(stored, str(column), findings), column, in_seconds)
    sizes = sizes_of(chain.from_iterable(in_chunks(data)), column, findings, is_named)
    return _Measured(lengths_from(sizes), column, in_seconds)


def _measure_mix(
    mixed: Mix, column: str | int | None, collator: Any, findings: Findings
) -> _Measured:
    """Each corpus is measured in its own cheapest way, and each row of it once."""
    from collators.data.selecting import select

    lengths = np.zeros(len(mixed), np.int64)
    by_unit: dict[bool, tuple[int, _Measured]] = {}
    for number, corpus, positions, rows in draws_of(mixed):
        used, firsts, draws = np.unique(rows, return_index=True, return_inverse=True)
        # The rows that `clean` has left out may be ones that cannot be measured.
        part = corpus if len(used) == len(corpus) else select(corpus, used.tolist())
        found = Findings()
        with blaming(f"corpus {number}"):
            measured = _measure(part, column, collator, found)
        findings.adopt(found, positions[firsts].tolist() if found else ())
        lengths = lengths.astype(np.result_type(lengths, measured.lengths), copy=False)
        lengths[positions] = measured.lengths[draws]
        if measured.in_seconds is not None:
            by_unit.setdefault(measured.in_seconds, (number, measured))
    if len(by_unit) > 1:
        (timed, by_time), (counted, by_count) = by_unit[True], by_unit[False]
        detail = (
            f"corpus {timed} is measured in seconds, by {by_time.column!r}, "
            f"and corpus {counted} in positions, by {by_count.column!r}"
        )
        fix = "pass collator=, which measures all in one unit, or name a column that all have"
        raise refusal("bad-option", detail, fix=fix)
    if not by_unit:
        return _Measured(lengths)
    ((_, measured),) = by_unit.values()
    return measured._replace(lengths=lengths)


def sizes_of(
    rows: Iterable[Any], column: Column, findings: Findings, is_named: bool = True
) -> list[Size]:
    """Each row's size. One that cannot be measured is reported, and counts as 0.

    Unless the user named the column, a row without it may tell its seconds in another.
    """
    name = str(column) if isinstance(column, (str, int)) else None
    sizes: list[Size] = []
    for index, row in enumerate(rows):
        try:
            sizes.append(size_of(row, column if is_named else own_column(row, column)))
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
    if np.iterable(lengths) and not hasattr(lengths, "ndim"):
        lengths = list(lengths)
    findings = Findings()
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
    values = _as_lengths(on_host(values), name, findings)
    findings.raise_errors(count(len(values), "row"))
    return values


def _as_lengths(values: Array, name: str | None, findings: Findings) -> Array:
    values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    for row in np.flatnonzero(~(values >= 0) | np.isinf(values)).tolist():
        findings.add("bad-length", name, row, f"found {values[row]}")
    return values
