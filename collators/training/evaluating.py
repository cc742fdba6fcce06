"""Gathers one prediction for each row, in order, whatever ranks, streams and bad rows there are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal, require
from collators.training.feeding import Note, raise_on_every_rank

_accelerate = require("accelerate.utils", "train", "Trainer")


class EvaluationLoader:
    """A DataLoader of batches with their notes, which gives only the batches."""

    def __init__(self, loader: Any, ledger: Ledger | None = None) -> None:
        self.loader, self._ledger = loader, ledger

    def __getattr__(self, name: str) -> Any:
        if name == "loader":  # While it is being copied.
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        for batch, note in self.loader:
            if self._ledger is not None:
                # Even a stand-in goes through the model, since the other ranks wait for this one.
                self._ledger.begin_step(note)
                yield batch
            elif note.error is not None:
                raise note.error
            elif note.kept:
                yield batch


class Ledger:
    """Knows which row each output of one evaluation belongs to."""

    def __init__(self, accelerator: Any, batch_size: int) -> None:
        self._accelerator, self._batch_size = accelerator, batch_size
        #: How many rows the dataset has given so far, and the numbers of those with an output.
        self.rows = 0
        self._numbers: list[int] = []
        self._transcripts: dict[int, str] = {}
        self._step_start = 0
        self._expects_losses = False
        #: For each rank in this step: the rows of its batch, and the places of those that count.
        self._sizes: list[int] = []
        self._counted: list[list[int]] = []

    def begin_step(self, own: Note) -> None:
        notes = _accelerate.gather_object([own])
        raise_on_every_rank([own], notes)
        self._step_start, self._expects_losses = len(self._numbers), True
        self._sizes, self._counted = [len(note.kept) for note in notes], []
        for note in notes:
            # accelerate fills the last batches up with rows that have been seen before.
            fresh = {number: at for at, number in enumerate(note.kept) if number >= self.rows}
            self.rows = max(self.rows, max(note.numbers) + 1)
            self._counted.append([fresh[number] for number in sorted(fresh)])
            for number in sorted(fresh):
                if fresh[number] in note.transcripts:
                    self._transcripts[len(self._numbers)] = note.transcripts[fresh[number]]
                self._numbers.append(number)

    def gather(self, outputs: Any) -> Any:
        """In place of accelerate's `gather_for_metrics`."""
        # Trainer first gathers the batch's loss, repeated for each row of a full batch.
        is_loss = torch.is_tensor(outputs) and outputs.shape == (self._batch_size,)
        is_loss, self._expects_losses = is_loss and self._expects_losses, False
        return _accelerate.recursively_apply(self._gather_tensor, outputs, is_loss=is_loss)

    def with_transcripts(self, compute: Callable[..., Any], by_step: bool) -> Callable[..., Any]:
        """`compute_metrics`, with the transcripts that the labels do not spell out."""

        def compute_with_transcripts(evaluation: Any, **options: Any) -> Any:
            rows = range(self._step_start if by_step else 0, len(self._numbers))
            known = self._transcripts
            evaluation.transcripts = {at: known[row] for at, row in enumerate(rows) if row in known}
            return compute(evaluation, **options)

        return compute_with_transcripts

    def with_skipped_rows(self, outputs: Any) -> Any:
        """Predictions with a row of NaN, or of -100, wherever a row was skipped."""
        if outputs is None or len(self._numbers) == self.rows:
            return outputs
        if isinstance(outputs, tuple):
            return tuple(map(self.with_skipped_rows, outputs))
        if isinstance(outputs, dict):
            return {key: self.with_skipped_rows(each) for key, each in outputs.items()}
        if not isinstance(outputs, np.ndarray) or len(outputs) != len(self._numbers):
            detail = (
                "rows were skipped, and these predictions are not one array with a row for each"
            )
            fix = "leave out the rows that diagnose finds, or set eval_do_concat_batches=True"
            raise refusal("bad-option", detail, fix=fix)
        is_float = outputs.dtype.kind == "f"
        dtype = outputs.dtype if is_float else np.result_type(outputs, np.int8)
        whole = np.full((self.rows, *outputs.shape[1:]), np.nan if is_float else IGNORE, dtype)
        whole[self._numbers] = outputs
        return whole

    def _gather_tensor(self, own: torch.Tensor, is_loss: bool) -> Any:
        if own.ndim == 0:
            return self._accelerator.gather(own)
        parts = []
        for each, size, counted in zip(self._by_rank(own), self._sizes, self._counted, strict=True):
            if is_loss or not counted:
                each = each[: len(counted)]
            elif len(each) == size and counted != list(range(size)):
                each = each[counted]
            # Any other size is that of packed rows or of pairs, which have no row of their own.
            parts.append(each)
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _by_rank(self, own: torch.Tensor) -> list[torch.Tensor]:
        accelerator = self._accelerator
        if len(self._sizes) == 1:
            return [own]
        lengths = accelerator.gather(torch.tensor([len(own)], device=own.device)).tolist()
        everyone = accelerator.gather(accelerator.pad_across_processes(own).contiguous())
        parts = everyone.split(max(lengths))
        return [part[:length] for part, length in zip(parts, lengths, strict=True)]
