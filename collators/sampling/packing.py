"""Packing: whole rows in bins of one length, so that next to nothing is padding."""

from __future__ import annotations

import operator
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from collators.conventions import AUDIO_FEATURES
from collators.data.arrow_rows import fastest_view
from collators.data.fetching import fetch
from collators.diagnostics.errors import check_choice, check_count, problem, warn
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array, cast, on_host
from collators.padding.columns import check_aligned, read_column
from collators.padding.fast import INT64
from collators.padding.ragged import Ragged
from collators.protocols import as_mapping
from collators.provenance import PreparedRow, records_of
from collators.sampling.budget import fit_to_budget, refuse_or_skip
from collators.sampling.epochs import Batches
from collators.sampling.lengths import checked_lengths, lengths_of

_PER_TOKEN = (
    "input_ids",
    "labels",
    "label",
    "attention_mask",
    "token_type_ids",
    "completion_mask",
    "assistant_masks",
    "loss_mask",
)
_TOO_LONG = 'raise max_length, or pass overflow="split", "truncate" or "skip"'


def pack(lengths: Any, max_length: int, *, seed: int = 0) -> list[list[int]]:
    """Group rows into bins whose lengths add up to `max_length` at most, by best fit.

    It gives the row numbers of each bin. Use that as a `batch_sampler` for padding-free batches.

    >>> sorted(map(sorted, pack([6, 3, 4, 7], max_length=10)))
    [[0, 2], [1, 3]]
    """
    check_count("max_length", max_length or 0)
    lengths, findings = cast(checked_lengths(lengths), INT64), Findings()
    fit_to_budget(lengths, max_length, "max_length", findings)
    findings.raise_errors(count(len(lengths), "row"))
    bins = fill_bins(lengths, max_length, seed)
    rows = bins.rows.tolist()
    return [rows[start:stop] for start, stop in pairwise(bins.edges.tolist())]


class PackedRows:
    """A dataset that packs tokenised rows into bins, for `CausalLMCollator(padding_free=True)`.

    A bin holds its rows' `input_ids`, labels and loss masks end to end, and their `seq_lengths`.

    >>> PackedRows([{"input_ids": [5, 6]}, {"input_ids": [7]}], max_length=4)[0]
    {'input_ids': array([5, 6, 7]), 'seq_lengths': array([2, 1])}

    Args:
        dataset: Rows with `input_ids`.
        max_length: The most tokens in a bin.
        overflow: What to do with a longer row: `"raise"`, `"split"`, `"truncate"` or `"skip"`.
        keep: Further columns that have a value for each token.
        seed: Decides between rows of equal length, and the order of the bins.
    """

    def __init__(
        self,
        dataset: Any,
        max_length: int,
        *,
        overflow: Literal["raise", "split", "truncate", "skip"] = "raise",
        keep: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        check_count("max_length", max_length or 0)
        check_choice("overflow", overflow, ("raise", "split", "truncate", "skip"))
        self._dataset = fastest_view(dataset)
        self._keep = (keep,) if isinstance(keep, str) else tuple(keep)
        lengths = lengths_of(self._dataset, "input_ids")
        if len(lengths):
            _warn_of_audio(as_mapping(fetch(self._dataset, [0])[0]) or {}, self._keep)
        pieces = -(-lengths // max_length)
        if overflow in ("raise", "skip"):
            findings = Findings()
            for row in np.flatnonzero(pieces > 1).tolist():
                detail = f"it has {lengths[row]:,} tokens; a bin holds {max_length:,}"
                findings.add("over-budget", "input_ids", row, detail, _TOO_LONG)
            refuse_or_skip(findings, overflow, count(len(lengths), "row"))
            pieces[pieces > 1] = 0
        elif overflow == "truncate":
            pieces = np.minimum(pieces, 1)
        self._owners = np.repeat(np.arange(len(lengths)), pieces)
        self._starts = Ragged(None, pieces).positions() * max_length
        self._sizes = np.minimum(lengths[self._owners] - self._starts, max_length)
        self._bins = fill_bins(self._sizes, max_length, seed)

    def __len__(self) -> int:
        return len(self._bins.edges) - 1

    def __getitem__(self, index: int) -> Mapping[str, Array]:
        index = range(len(self))[operator.index(index)]
        pieces = self._bins.rows[self._bins.edges[index] : self._bins.edges[index + 1]]
        owners = self._owners[pieces].tolist()
        rows = [as_mapping(row) or {} for row in fetch(self._dataset, owners)]
        keys = [key for key in _PER_TOKEN if any(key in row for row in rows)] + list(self._keep)
        found, in_dataset = Findings(), Findings()
        columns = {key: read_column(key, [r.get(key) for r in rows], found, rank=1) for key in keys}
        for column in columns.values():
            check_aligned(column, columns["input_ids"], found)
        in_dataset.adopt(found, owners)
        in_dataset.raise_errors("the rows to pack")
        spans = list(map(slice, self._starts[pieces], self._starts[pieces] + self._sizes[pieces]))
        joined = {
            key: np.concatenate(list(map(operator.getitem, column.rows, spans)))
            for key, column in columns.items()
        }
        joined["seq_lengths"] = np.concatenate(list(map(_sequences, rows, spans)))
        records = [record for row in rows for record in records_of(row)]
        return PreparedRow(joined, *records) if records else joined


def _warn_of_audio(row: Mapping[str, Any], kept: Sequence[str]) -> None:
    fix = "give rows with audio to AudioChatCollator unpacked; for text alone, remove the column"
    for key in AUDIO_FEATURES:
        if key in row and key not in kept:
            warn([problem("column-unused", "a bin holds only tokens", field=key, fix=fix)])


def _sequences(row: Mapping[str, Any], span: slice) -> Array:
    """The lengths of the sequences in a part of a row, which may be packed already."""
    starts = np.zeros(0, np.int64)
    if row.get("seq_lengths") is not None:
        starts = np.cumsum(on_host(row["seq_lengths"]))
    elif row.get("position_ids") is not None:
        starts = np.flatnonzero(on_host(row["position_ids"]) == 0)
    return np.diff([span.start, *starts[(span.start < starts) & (starts < span.stop)], span.stop])


def fill_bins(lengths: Array, size: int, seed: int) -> Batches:
    """Best fit, longest first. Bins with equal room are alike, so they are filled together."""
    check_count("seed", seed, least=0)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(lengths))
    # NumPy sorts 16-bit keys by radix, which is five times faster.
    keys = (size - lengths[order]).astype(np.min_scalar_type(size))
    order = order[np.argsort(keys, kind="stable")]
    homes, bins = [np.zeros(0, np.int64)], _Bins(size)
    values, counts = np.unique(lengths, return_counts=True)
    for length, left in zip(values[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while left:
            homes.append(bins.place(length, left))
            left -= len(homes[-1])
    home = rng.permutation(bins.opened)[np.concatenate(homes)]
    edges = np.append(0, np.cumsum(np.bincount(home)))
    return Batches(order[np.argsort(home, kind="stable")], edges)


class _Bins:
    """The open bins, grouped by the room that they have left."""

    def __init__(self, size: int) -> None:
        self.opened = 0
        self._size = size
        self._rooms: list[int] = []
        self._groups: dict[int, list[Array]] = {}

    def place(self, length: int, rows: int) -> Array:
        """Put up to `rows` rows of one length in the tightest bins, and say which each is in."""
        at = bisect_left(self._rooms, length)
        room = self._rooms[at] if at < len(self._rooms) else self._size
        each = min(room // length, rows) if length else rows
        if at == len(self._rooms):
            chosen = np.arange(self.opened, self.opened + rows // each)
            self.opened += len(chosen)
        else:
            group = self._groups[room]
            chosen, rest = np.split(group.pop(), [rows // each])
            if len(rest):
                group.append(rest)
            elif not group:
                del self._groups[room], self._rooms[at]
        room -= each * length
        if room not in self._groups:
            insort(self._rooms, room)
        self._groups.setdefault(room, []).append(chosen)
        return np.repeat(chosen, each)
