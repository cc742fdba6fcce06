"""The legacy datasets over `.source` and `.target` files."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from collators.compat.seq2seq.batching import (
    DistributedSortishSampler,
    SortishSampler,
    legacy_collator,
    without_padding,
)
from collators.compat.seq2seq.pickles import load_plain
from collators.data.formats.files import bad_file
from collators.data.formats.pairs import Pairs
from collators.data.formats.request import requested
from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief, listing
from collators.sampling import BudgetBatchSampler, lengths_of
from collators.tasks.seq2seq import Seq2SeqCollator


class AbstractSeq2SeqDataset(torch.utils.data.Dataset[Any]):
    """The lines of `{type_path}.source` and `.target` in `data_dir`."""

    def __init__(
        self,
        tokenizer: Any,
        data_dir: str | os.PathLike[str],
        max_source_length: int,
        max_target_length: int,
        type_path: str = "train",
        n_obs: int | None = None,
        prefix: str | None = "",
        **dataset_kwargs: Any,
    ) -> None:
        check_count("n_obs", n_obs, least=-1)
        # add_prefix_space did nothing in a call to a fast tokenizer.
        if unknown := set(dataset_kwargs) - {"src_lang", "tgt_lang", "add_prefix_space"}:
            raise refusal("bad-option", f"the tokenizer cannot be given {listing(sorted(unknown))}")
        self.tokenizer, self.pad_token_id = tokenizer, tokenizer.pad_token_id
        self.max_source_length, self.max_target_length = max_source_length, max_target_length
        self.prefix, self.dataset_kwargs = prefix or "", dataset_kwargs
        with requested(Path(data_dir, type_path)) as request:
            self._pairs = Pairs(request.path, request)
        self.src_file, self.tgt_file = self._pairs.source.path, self._pairs.target.path
        self.len_file = Path(data_dir, f"{type_path}.len")
        self._size = len(self._pairs) if n_obs in (None, -1) else min(n_obs or 0, len(self._pairs))
        self._pairs.refuse_blank_lines(self._size)
        self.used_char_len = not self.len_file.exists()
        self.src_lens = self._characters("source") if self.used_char_len else self._stored_lengths()

    def __len__(self) -> int:
        return self._size

    @cached_property
    def tgt_lens(self) -> list[int]:
        return self._characters("target")

    def make_sortish_sampler(
        self, batch_size: int, distributed: bool = False, shuffle: bool = True, **kwargs: Any
    ) -> SortishSampler:
        if distributed:
            return DistributedSortishSampler(self, batch_size, shuffle=shuffle, **kwargs)
        return SortishSampler(self.src_lens, batch_size, shuffle)

    def make_dynamic_sampler(
        self, max_tokens_per_batch: int = 1024, **kwargs: Any
    ) -> list[list[int]]:
        """One epoch's batches within a budget of source tokens, the costliest first."""
        if self.used_char_len:
            texts = [self._texts(index) for index in range(len(self))]
            lengths = lengths_of(texts, collator=self._collator())
        else:
            lengths = np.minimum(self.src_lens, self.max_source_length)
        return list(BudgetBatchSampler(lengths, max_tokens_per_batch, **kwargs))

    def collate_fn(self, batch: Any) -> dict[str, Any]:
        raise NotImplementedError("use Seq2SeqDataset or LegacySeq2SeqDataset")

    def _texts(self, index: int) -> dict[str, str]:
        pair = self._pairs[range(len(self))[index]]
        return {"tgt_texts": pair["target"], "src_texts": self.prefix + pair["source"]}

    def _collator(self, **options: Any) -> Seq2SeqCollator:
        languages = {name: self.dataset_kwargs.get(name) for name in ("src_lang", "tgt_lang")}
        source, target = self.max_source_length, self.max_target_length
        return legacy_collator(self.tokenizer, source, target, **languages, **options)

    @cached_property
    def _to_longest(self) -> Seq2SeqCollator:
        return self._collator()

    def _characters(self, side: str) -> list[int]:
        lines = zip(range(len(self)), getattr(self._pairs, side), strict=False)
        return [len(line) + 1 for _, line in lines]

    def _stored_lengths(self) -> list[int]:
        lengths, lines = load_plain(self.len_file), len(self._pairs)
        is_list = isinstance(lengths, (list, tuple)) and len(lengths) == lines
        if not (is_list and all(type(length) is int and 0 < length < 2**31 for length in lengths)):
            detail = f"it holds {brief(lengths)}; expected a length for each of {lines:,} lines"
            raise bad_file(self.len_file, None, detail, "delete it, or write it again")
        return list(lengths[: len(self)])


class Seq2SeqDataset(AbstractSeq2SeqDataset):
    """Items are text, which `collate_fn` tokenises."""

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {**self._texts(index), "id": range(len(self))[index]}

    def collate_fn(self, batch: Any) -> dict[str, Any]:
        return {**self._to_longest(batch), "ids": torch.tensor([row["id"] for row in batch])}


class LegacySeq2SeqDataset(AbstractSeq2SeqDataset):
    """Items are tensors at the maximum lengths, which `collate_fn` trims."""

    @cached_property
    def _to_maxima(self) -> Seq2SeqCollator:
        return self._collator(padding="max_length")

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {key: rows[0] for key, rows in self._to_maxima([self._texts(index)]).items()}

    def encode_line(
        self,
        tokenizer: Any,
        line: str,
        max_length: int,
        pad_to_max_length: bool = True,
        return_tensors: str = "pt",
    ) -> dict[str, Any]:
        padding = "max_length" if pad_to_max_length else True
        options = {"padding": padding, "return_tensors": return_tensors}
        return dict(
            legacy_collator(tokenizer, max_length, max_length, **options)([{"source": line}])
        )

    def collate_fn(self, batch: Any) -> dict[str, Any]:
        return dict(self._to_longest([without_padding(row) for row in batch]))
