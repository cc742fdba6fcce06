"""Trainer classes for ragged data. All use of Trainer's private methods is in this file."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
import transformers
from torch.utils.data import DataLoader, SequentialSampler

from collators.data.arrow_rows import fastest_view
from collators.data.fetching import chunks_of, fetch, has_rows_by_number
from collators.diagnostics.errors import refusal, require
from collators.engine.collator import Collator
from collators.sampling.budget import check_budget
from collators.training.feeding import Budget, KeyedDataset, collate_only_item
from collators.training.weights import is_summed, real_cells, targets_in

require("accelerate", "train", "Trainer")

# To a type checker the mixin is a Trainer, whose methods it calls.
if TYPE_CHECKING:
    from transformers import Trainer as _Base
else:
    _Base = object


class BatchingMixin(_Base):  # type: ignore[misc]
    """Goes before Trainer, or any subclass of it, in a list of bases.

    With one of our collators it keeps the raw columns, reads datasets through `ArrowRows`, and
    keeps augmentation out of evaluation. With any collator it predicts in dataset order, logs
    `padding_share`, and weights each batch of a step by its targets.

    Args:
        max_batch_seconds, max_batch_tokens: The budget of one training batch on one device,
            padding included. It replaces `per_device_train_batch_size`.
        max_batch_rows: The most rows in such a batch.
        lengths: Each training row's length in the budget's unit, a column that holds it, or a
            report from `diagnose`. By default the rows are measured.
    """

    data_collator: Any

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        *others: Any,
        max_batch_seconds: float | None = None,
        max_batch_tokens: int | None = None,
        max_batch_rows: int | None = None,
        lengths: Any = None,
        **options: Any,
    ) -> None:
        inner = getattr(data_collator, "__wrapped__", data_collator)
        self._our_collator = inner if isinstance(inner, Collator) else None
        size = _checked_budget(max_batch_seconds, max_batch_tokens, self._our_collator)
        if size is None and (max_batch_rows is not None or lengths is not None):
            raise refusal("bad-option", "max_batch_rows and lengths need a budget to go with them")
        self._budget = size and Budget(size, max_batch_rows, lengths, self._our_collator)
        self._step: tuple[int, float] | None = None  # Its batches, and its targets on all ranks.
        self._cells = torch.zeros(2, dtype=torch.float64)  # Real ones, and all.
        super().__init__(model, self._adjusted(args), data_collator, *others, **options)
        self._epochs = _EpochSetter()
        self.add_callback(self._epochs)

    def _adjusted(self, args: Any) -> Any:
        if args is None:
            kind = transformers.TrainingArguments
            if isinstance(self, transformers.Seq2SeqTrainer):
                kind = transformers.Seq2SeqTrainingArguments
            args = kind("tmp_trainer")
        args = copy.copy(args)
        args.remove_unused_columns &= self._our_collator is None
        # Dispatching joins a stream's batches on one rank, which fails if their widths differ.
        args.accelerator_config = copy.copy(args.accelerator_config)
        args.accelerator_config.dispatch_batches = False
        if self._budget and (args.accelerator_config.split_batches or args.auto_find_batch_size):
            raise refusal("bad-option", "split_batches and auto_find_batch_size exclude a budget")
        return args

    def _get_dataloader(
        self,
        dataset: Any,
        description: str,
        batch_size: int,
        sampler_fn: Any = None,
        is_training: bool = False,
        dataloader_key: str | None = None,
    ) -> Any:
        rows, collator = dataset, self.data_collator
        if self._our_collator is not None and has_rows_by_number(dataset):
            rows = fastest_view(dataset)
            if is_training:
                rows = self._epochs.follow("rows", KeyedDataset(rows, self.args.seed))
            elif self._our_collator.expands_rows:
                # accelerate cuts the last batch's outputs to the rows that the dataset has left.
                prepare = self._our_collator.prepare
                rows = [
                    part
                    for chunk in chunks_of(range(len(rows)), 64)
                    for part in prepare(fetch(rows, chunk))
                ]
        if is_training and self._budget:
            return self._budget_loader(self._budget, dataset, rows)
        if self._our_collator is not None and not is_training:
            self.data_collator = self._our_collator.for_evaluation()
        # Trainer would also group evaluation rows by length, and predict in that order.
        sampler = (lambda rows: sampler_fn(dataset)) if is_training else SequentialSampler
        try:
            return super()._get_dataloader(
                rows, description, batch_size, sampler, is_training, dataloader_key
            )
        finally:
            self.data_collator = collator

    def _budget_loader(self, budget: Budget, dataset: Any, rows: Any) -> Any:
        args = self.args
        collate = self._get_collator_with_removed_columns(self.data_collator, "Training")
        seed = args.seed if args.data_seed is None else args.data_seed
        batching: dict[str, Any]
        if has_rows_by_number(dataset):
            sampler = budget.sampler(dataset, seed, args.world_size)
            batching = {"batch_sampler": self._epochs.follow("batches", sampler)}
        else:
            # accelerate deals a stream by the item, so each item is a whole batch.
            rows = self._epochs.follow("batches", budget.batcher(dataset, seed, args.world_size))
            batching, collate = {"batch_size": 1}, partial(collate_only_item, collate)
        workers = args.dataloader_num_workers
        loader = DataLoader(
            rows,
            collate_fn=collate,
            num_workers=workers,
            pin_memory=args.dataloader_pin_memory,
            persistent_workers=args.dataloader_persistent_workers,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=getattr(args, "dataloader_multiprocessing_context", None),
            worker_init_fn=partial(
                transformers.trainer_utils.seed_worker, num_workers=workers, rank=args.process_index
            ),
            **batching,
        )
        return self.accelerator.prepare(loader)

    def get_batch_samples(self, batches: Iterator[Any], wanted: int, device: Any) -> Any:
        drawn, items = super().get_batch_samples(batches, wanted, device)
        for batch in drawn:
            self._cells += torch.tensor(real_cells(batch))
        if self.compute_loss_func is not None or not drawn:
            return drawn, items
        # Many models accept num_items_in_batch and ignore it, so none is given one.
        model = self.accelerator.unwrap_model(self.model)
        targets = torch.tensor(sum(targets_in(batch, model) for batch in drawn), device=device)
        self._step = len(drawn), float(self.accelerator.reduce(targets, "sum"))
        return drawn, None

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        weight, inner = 1.0, self.accelerator.unwrap_model(self.model)
        if model.training and self._step is not None:
            batches, targets = self._step
            share = 1 if is_summed(inner) else targets_in(inputs, inner) / max(targets, 1)
            # Trainer divides by the batches of a step, and DDP by the ranks.
            weight = share * batches * self.args.world_size
        items = None if self.compute_loss_func is None else num_items_in_batch
        result = super().compute_loss(model, inputs, return_outputs, items)
        loss = result[0] if return_outputs else result
        # A mean over no targets is NaN.
        loss = loss * weight if weight else loss.nan_to_num() * 0
        return (loss, *result[1:]) if return_outputs else loss

    def log(self, logs: dict[str, float], *others: Any, **options: Any) -> None:
        real, cells = self._cells.tolist()
        if "loss" in logs and cells:
            logs["padding_share"] = round(1 - real / cells, 4)
            self._cells.zero_()
        super().log(logs, *others, **options)


class Trainer(BatchingMixin, transformers.Trainer):  # type: ignore[misc]
    """transformers' `Trainer` with `BatchingMixin`."""


class Seq2SeqTrainer(BatchingMixin, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """transformers' `Seq2SeqTrainer` with `BatchingMixin`."""


class _EpochSetter(transformers.TrainerCallback):  # type: ignore[misc]
    """Trainer's own call does not get through the wrappers of a resumed loader on several ranks."""

    def __init__(self) -> None:
        self._followers: dict[str, Any] = {}

    def follow(self, role: str, follower: Any) -> Any:
        self._followers[role] = follower
        return follower

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        for follower in self._followers.values():
            follower.set_epoch(math.floor((state.epoch or 0) + 1e-9))


def _checked_budget(seconds: Any, tokens: Any, collator: Collator | None) -> float | None:
    given = {"max_batch_seconds": seconds, "max_batch_tokens": tokens}
    given = {name: size for name, size in given.items() if size is not None}
    for name, size in given.items():
        check_budget(name, size)
    if len(given) > 1:
        raise refusal("bad-option", "max_batch_seconds and max_batch_tokens exclude each other")
    if given and collator and collator.tokenizer is not None:
        unit = "max_batch_seconds" if collator.sampling_rate else "max_batch_tokens"
        if unit not in given:
            raise refusal("bad-option", f"{type(collator).__name__} takes its budget as {unit}")
    return next(iter(given.values()), None)
