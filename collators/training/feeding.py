"""What stands between a dataset and Trainer's DataLoader."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.data.fetching import RowSequence, fetch
from collators.diagnostics.errors import refusal, warn
from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator
from collators.padding.arrays import Array
from collators.provenance import DatasetRows
from collators.sampling.budget import BudgetBatchSampler, padded_widths
from collators.sampling.lengths import checked_lengths, lengths_of
from collators.sampling.streams import BucketBatcher


@dataclass(frozen=True, eq=False)
class Budget:
    """A Trainer's batching options. `lengths` is as the user gave it."""

    size: float
    max_rows: int | None
    lengths: Any
    collator: Collator | None

    def sampler(self, dataset: Any, seed: int, ranks: int) -> BudgetBatchSampler:
        if self.lengths is None or isinstance(self.lengths, str):
            lengths = lengths_of(dataset, self.lengths, collator=self.collator)
        else:
            lengths = checked_lengths(self.lengths)
        if len(lengths) != len(dataset):
            detail = f"lengths has {len(lengths):,} entries, and the dataset {len(dataset):,} rows"
            raise refusal("bad-option", detail, fix="measure the dataset that is trained on")
        sampler = _SkippingSampler if self._on_error == "skip" else BudgetBatchSampler
        return sampler(
            np.where(lengths > 0, self._padded(lengths), 0), self.size, **self._options(seed, ranks)
        )

    def batcher(self, stream: Any, seed: int, ranks: int) -> BucketBatcher:
        if not (isinstance(self.lengths, str) or (self.collator and self.lengths is None)):
            raise refusal("bad-option", "for a stream, lengths takes the name of a column")
        length = self.lengths or self._measure
        return BucketBatcher(stream, length, self.size, **self._options(seed, ranks))

    def _measure(self, row: Any) -> float:
        return float(self._padded(self.collator.measure([row]))[0]) if self.collator else 0

    def _padded(self, lengths: Any) -> Any:
        """The lengths as the collator will pad them."""
        if self.collator is None:
            return lengths
        rate, axis = self.collator.sampling_rate, self.collator.length_axis
        if rate is None:
            return padded_widths(lengths, axis)
        return padded_widths(np.rint(lengths * rate), axis) / rate

    @property
    def _on_error(self) -> str:
        return self.collator.on_error if self.collator else "raise"

    def _options(self, seed: int, ranks: int) -> dict[str, Any]:
        return {
            "seed": seed,
            "max_rows": self.max_rows,
            "num_replicas": ranks,
            "on_error": self._on_error,
        }


class _SkippingSampler(BudgetBatchSampler):
    """Leaves out the rows that could not be measured. They would fill a batch by themselves."""

    def _usable(self, fits: Array, lengths: Array) -> Array:
        findings = Findings()
        for row in np.flatnonzero(lengths == 0).tolist():
            findings.add("rows-skipped", None, row, "it cannot be read")
        if findings:
            warn(findings.diagnostics(), "the training set")
        return np.asarray(super()._usable(fits, lengths) & (lengths > 0))


class KeyedDataset(RowSequence):
    """Keys each batch by its epoch and rows, so that a resumed run augments it the same."""

    def __init__(self, rows: Any, seed: int) -> None:
        import torch

        self._rows, self._seed = rows, seed
        # Shared, so that persistent workers see it change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)
        if hasattr(self._rows, "set_epoch"):
            self._rows.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitems__(self, indices: Sequence[int]) -> DatasetRows:
        key = (self._seed, int(self._epoch), zlib.crc32(np.array(indices, np.int64).tobytes()))
        return DatasetRows(fetch(self._rows, indices), key=key)


def collate_only_item(collate: Callable[[Any], Any], items: list[Any]) -> Any:
    return collate(items[0])
