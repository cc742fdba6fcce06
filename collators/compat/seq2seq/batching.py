"""The legacy collator and samplers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.padding import trim
from collators.padding.arrays import Array, on_host, to_tensor
from collators.sampling.epochs import check_ranks
from collators.sampling.lengths import checked_lengths
from collators.sampling.sortish import SortishBatchSampler
from collators.tasks.seq2seq import Seq2SeqCollator
from collators.text.shifting import Shift


def trim_batch(input_ids: Any, pad_token_id: int, attention_mask: Any = None) -> Any:
    """Drop the columns that hold the pad id in every row."""
    real = input_ids != pad_token_id
    ids = trim(input_ids, real)[0]
    return ids if attention_mask is None else (ids, trim(attention_mask, real)[0])


def legacy_collator(tokenizer: Any, source: int, target: int, **options: Any) -> Seq2SeqCollator:
    """Ours, cutting to the two maxima. Rows that were cut or padded to them are expected."""
    return Seq2SeqCollator(
        tokenizer,
        max_length=source,
        max_length_labels=target,
        truncation=True,
        ignore=["padded-in-advance", "target-cut"],
        **options,
    )


def without_padding(row: Any) -> Any:
    """A tensor item of `LegacySeq2SeqDataset` at its own length."""
    if not (isinstance(row, Mapping) and {"input_ids", "attention_mask", "labels"} <= set(row)):
        return row
    ids, mask, labels = (on_host(row[key]) for key in ("input_ids", "attention_mask", "labels"))
    if ids.shape != mask.shape or labels.ndim != 1:
        return row
    up_to_the_padding = len(np.trim_zeros(labels != IGNORE, "b"))
    return {"input_ids": ids[mask != 0], "labels": labels[:up_to_the_padding]}


class Seq2SeqDataCollator:
    """Batches the items of either dataset class, with `decoder_input_ids`."""

    def __init__(
        self,
        tokenizer: Any,
        data_args: Any,
        decoder_start_token_id: int | None = None,
        tpu_num_cores: int | None = None,
    ) -> None:
        if tokenizer.pad_token_id is None:
            raise refusal("no-pad-token", f"{type(tokenizer).__name__} has none")
        self.tokenizer, self.data_args, self.tpu_num_cores = tokenizer, data_args, tpu_num_cores
        self.pad_token_id = tokenizer.pad_token_id
        self.decoder_start_token_id = decoder_start_token_id
        self._collate = legacy_collator(
            tokenizer,
            data_args.max_source_length,
            data_args.max_target_length,
            padding=True if tpu_num_cores is None else "max_length",
            **{name: getattr(data_args, name, None) for name in ("src_lang", "tgt_lang")},
        )
        # There is no model to ask here, so the tokenizer's family decides.
        family, start = type(tokenizer).__name__, decoder_start_token_id
        if family.startswith("MBart"):
            start = None
        elif start is None or family.startswith(("T5", "MT5", "ByT5")):
            start = self.pad_token_id
        self._shift = Shift(start, self.pad_token_id)

    def __call__(self, batch: Any) -> dict[str, Any]:
        made = self._collate([without_padding(row) for row in batch])
        inputs = {key: made[key] for key in ("input_ids", "attention_mask")}
        if "labels" not in made:
            return inputs
        shifted = to_tensor(self._shift(made["labels"].numpy()))
        return inputs | {"decoder_input_ids": shifted, "labels": made["labels"]}


class SortishSampler:
    """Row numbers, of which each `batch_size` in turn are of similar length.

    Each pass has a new order, unless `set_epoch` chooses it.
    """

    def __init__(self, data: Any, batch_size: int, shuffle: bool = True) -> None:
        self.data, self.bs, self.shuffle = data, batch_size, shuffle
        self._lengths = checked_lengths(data)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[int]:
        rows = self._rows()
        batches = SortishBatchSampler(self._lengths[rows], self.bs, shuffle=self.shuffle)
        batches.set_epoch(self.epoch)
        self.epoch += 1
        yield from rows[list(chain.from_iterable(batches))].tolist()

    def _rows(self) -> Any:
        return np.arange(len(self._lengths))


def sortish_sampler_indices(data: Any, bs: int, shuffle: bool = True) -> Array:
    """One pass of a `SortishSampler`. NumPy's global seed chooses which."""
    sampler = SortishSampler(data, bs, shuffle)
    if shuffle:
        sampler.set_epoch(int(np.random.randint(2**31)))
    return np.fromiter(sampler, np.int64)


class DistributedSortishSampler(SortishSampler):
    """One rank's share of the rows in sortish order. When shuffling, the shares change by epoch."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        add_extra_examples: bool = True,
        shuffle: bool = True,
    ) -> None:
        from torch import distributed

        if (num_replicas is None or rank is None) and not distributed.is_initialized():
            raise refusal("bad-option", "outside a process group, give num_replicas and rank")
        super().__init__(dataset.src_lens, batch_size, shuffle)
        self.dataset, self.batch_size = dataset, batch_size
        self.num_replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = distributed.get_rank() if rank is None else rank
        check_ranks(self.num_replicas, self.rank)
        rows = len(self._lengths)
        extra = -rows % self.num_replicas if add_extra_examples else 0
        self.total_size = rows + extra
        self.num_samples = len(range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples

    def _rows(self) -> Any:
        rows = super()._rows()
        if self.shuffle:
            np.random.default_rng(self.epoch).shuffle(rows)
        return np.resize(rows, self.total_size)[self.rank :: self.num_replicas]
