"""Rows end to end in one sequence, kept apart by positions that restart."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.diagnostics.wording import count
from collators.engine.draft import Draft
from collators.padding.arrays import on_host
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.tasks.extras import pad_value
from collators.text.rules import IGNORE
from collators.text.tokens import Tokens


def read_boundaries(draft: Draft, tokens: Tokens, padding_free: bool) -> None:
    """Turn the `seq_lengths` of packed rows into `position_ids`."""
    if "seq_lengths" not in draft.keys:
        return
    findings, ids = draft.findings, tokens.ids
    lengths = read_ids("seq_lengths", draft.values("seq_lengths"), findings)
    if not padding_free:
        lengths.flag(findings, "packed-rows-leak", lengths.lengths > 1, "it holds several rows")
        return
    rows = [np.zeros(size, np.int64) for size in ids.sizes(0)]
    for index in lengths.sound(findings, ids.lengths):
        parts = lengths.rows[index]
        if len(parts) and 0 < parts.min() <= parts.max() <= parts.sum() == ids.lengths[index]:
            rows[index] = Ragged(None, parts).positions()
        else:
            detail = (
                f"it adds up to {parts.sum():,}; the row has {count(len(rows[index]), 'token')}"
            )
            findings.add("misaligned", "seq_lengths", index, detail)
    tokens.add("position_ids", Ragged.of("seq_lengths", rows), findings)


def flatten(
    tokens: Tokens, multiple_of: int | None, pad: int, *, flash: bool, seq_idx: bool
) -> dict[str, Any]:
    """The batch of one row. Padding up to a multiple is one more sequence, without targets."""
    ids = tokens.ids
    spare = -int(ids.offsets[-1]) % (multiple_of or 1)
    starts = ids.offsets[:-1]
    if given := tokens.columns.get("position_ids"):
        starts = np.union1d(starts, np.flatnonzero(given.flat == 0))
    edges = np.unique(np.append(starts, [ids.offsets[-1], ids.offsets[-1] + spare]))
    sequences = Ragged(None, np.diff(edges))
    batch = {}
    for key, column in tokens.columns.items():
        cells = column.flat if column.is_flat else np.concatenate(list(map(on_host, column.rows)))
        value = pad if key == "input_ids" else pad_value(key)
        batch[key] = np.concatenate(
            [cells, np.full((spare, *cells.shape[1:]), value, cells.dtype)]
        )[None]
    batch["position_ids"] = sequences.positions()[None]
    # The last token of one row must not learn to predict the first of the next.
    batch["labels"][0, starts] = IGNORE
    if seq_idx:
        batch["seq_idx"] = np.repeat(np.arange(len(sequences), dtype=np.int32), sequences.lengths)[
            None
        ]
    boundaries: dict[str, Any] = {}
    for side in "qk" if flash else "":
        boundaries[f"cu_seq_lens_{side}"] = edges.astype(np.int32)
        boundaries[f"max_length_{side}"] = int(sequences.lengths.max())
    return batch | boundaries
