"""Rows end to end in one sequence, kept apart by positions that restart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief, count
from collators.engine.draft import Draft
from collators.padding.arrays import Array, on_host
from collators.padding.columns import read_ids
from collators.padding.limits import check_size
from collators.padding.ragged import Ragged
from collators.probes.causal import harm_of_joining
from collators.probes.subject import Subject
from collators.processors.text_input import TextInput
from collators.processors.tokens import Tokens
from collators.protocols import setting


@dataclass(frozen=True)
class Seams:
    """How a batch of joined rows tells the model where each starts. See `CausalLMCollator`."""

    return_flash_attn_kwargs: bool = False
    return_seq_idx: bool = False
    return_position_ids: bool = True
    position_ids_start: int = 0
    separator_id: int = IGNORE
    model_caches: bool = False

    def check(self, vocabulary_size: int) -> None:
        check_count("position_ids_start", self.position_ids_start, least=0)
        if self.separator_id != IGNORE and self.separator_id not in range(vocabulary_size):
            detail = f"separator_id is {brief(self.separator_id)}; it takes -100 or a token's id"
            raise refusal("bad-option", detail)
        if not (self.return_position_ids or self.return_seq_idx or self.return_flash_attn_kwargs):
            detail = "with return_position_ids=False, nothing in the batch keeps its rows apart"
            raise refusal("packed-rows-leak", detail, fix="leave return_position_ids on")

    def __call__(self, rows: Array) -> dict[str, Any]:
        """The batch of some rows of ids, for a probe."""
        tokens = Tokens("input_ids", Ragged.of("input_ids", list(rows)))
        tokens.columns["labels"] = tokens.ids
        return flatten(tokens, self)


def verify(seams: Seams, subject: Subject, text: TextInput) -> str | None:
    """Refuse a model that lets joined rows meet. If it cannot be asked, say why not."""
    if not subject.is_known:
        return None
    # Positions that the user has moved are meant to differ from the model's own.
    checks_positions = seams.position_ids_start == text.positions.first
    needs_kernels = "position_ids" in text.model_inputs and _may_use_kernels(seams, subject)
    harm, doubt = subject.judge(
        harm_of_joining, text.vocabulary, seams, checks_positions, needs_kernels=needs_kernels
    )
    if harm:
        fix = "leave padding_free off for this model"
        raise refusal("packed-rows-leak", f"in {subject.name}, {harm}", fix=fix)
    return doubt and f"padding_free is True, and {subject.name} could not be asked: {doubt}"


def _may_use_kernels(seams: Seams, subject: Subject) -> bool:
    import torch

    is_flash = "flash" in str(setting(subject.config, "_attn_implementation"))
    has_gpu_for_index = seams.return_seq_idx and torch.cuda.is_available()
    return is_flash or seams.return_flash_attn_kwargs or has_gpu_for_index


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
        size = ids.lengths[index]
        # Each is bounded first, since huge ones could add up to the size by overflowing.
        if ((parts > 0) & (parts <= size)).all() and parts.sum() == size:
            rows[index] = Ragged(None, parts).positions()
        else:
            detail = f"it adds up to {parts.sum():,}; the row has {count(size, 'token')}"
            findings.add("misaligned", "seq_lengths", index, detail)
    tokens.add("position_ids", Ragged.of("seq_lengths", rows), findings)


def flatten(tokens: Tokens, seams: Seams) -> dict[str, Any]:
    """The batch of one row. Padding up to a multiple is one more sequence, without targets."""
    ids, padding = tokens.ids, tokens.padding
    total = int(ids.offsets[-1])
    spare = -total % (padding.axis.multiple_of or 1)
    check_size((1, total + spare), ids.dtype.itemsize, ids.name)
    starts = ids.offsets[:-1]
    if given := tokens.columns.get("position_ids"):
        starts = np.union1d(starts, np.flatnonzero(given.flat == 0))
    edges = np.unique(np.append(starts, [total, total + spare]))
    sequences = Ragged(None, np.diff(edges))
    row = {}
    for key, column in tokens.columns.items():
        cells = column.flat if column.is_flat else np.concatenate(list(map(on_host, column.rows)))
        filler = np.full((spare, *cells.shape[1:]), padding.value_for(key), cells.dtype)
        row[key] = np.concatenate([cells, filler])
    row["position_ids"] = sequences.positions() + seams.position_ids_start
    if not seams.return_position_ids:
        del row["position_ids"]
    # The last token of one row must not learn to predict the first of the next.
    if padding.model_shifts:
        row["labels"][starts] = seams.separator_id
    if seams.return_seq_idx:
        row["seq_idx"] = np.repeat(np.arange(len(sequences), dtype=np.int32), sequences.lengths)
    batch: dict[str, Any] = {key: cells[None] for key, cells in row.items()}
    if seams.return_flash_attn_kwargs:
        for side in ("q", "k"):
            batch[f"cu_seq_lens_{side}"] = edges.astype(np.int32)
            batch[f"max_length_{side}"] = sequences.longest
    # With a cache, transformers ignores the positions and lets every row see the others.
    if seams.model_caches:
        batch["use_cache"] = False
    return batch
