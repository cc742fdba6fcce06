"""Builds Trainer's DataLoaders."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import transformers
from torch.utils.data import DataLoader, SequentialSampler

from collators.data.fetching import has_rows_by_number, tells_places
from collators.processors.audio_input import AudioInput
from collators.protocols import masks_padding
from collators.sampling.lengths import lengths_of
from collators.training.budgets import Budget
from collators.training.datasets import KeyedDataset, Stream, expanded, view_for
from collators.training.evaluating import EvaluationLoader
from collators.training.feeding import Feeder, collate_only_item, ours_in
from collators.training.setup_checks import check_has_mates, check_mask, not_honoured

# To a type checker a mixin is a Trainer, whose methods it calls.
if TYPE_CHECKING:
    from transformers import Trainer as Base
else:
    Base = object

_NO_WORKERS = {
    "dataloader_num_workers": 0,
    "dataloader_persistent_workers": False,
    "dataloader_prefetch_factor": None,
    "dataloader_multiprocessing_context": None,
}


@contextmanager
def changed(target: Any, **values: Any) -> Iterator[None]:
    """Other values for some attributes, for a while."""
    before = {name: getattr(target, name, None) for name in values}
    try:
        for name, value in values.items():
            setattr(target, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(target, name, value)


class Loading(Base):  # type: ignore[misc]
    """The half of `BatchingMixin` that feeds the model. It reads the settings anew each time."""

    data_collator: Any
    _budget: Budget | None
    _epochs: EpochSetter
    _ignores_frames: Any

    def _get_dataloader(
        self,
        dataset: Any,
        description: str,
        batch_size: int,
        sampler_fn: Any = None,
        is_training: bool = False,
        dataloader_key: str | None = None,
    ) -> Any:
        self._check_settings()
        # Dispatching joins a stream's batches on one rank, which fails if their widths differ.
        with changed(self.accelerator.dataloader_config, dispatch_batches=False):
            if is_training:
                return self._training_loader(dataset, description, batch_size, sampler_fn)
            loader = self._evaluation_loader(dataset, description, batch_size)
        if dataloader_key is not None and self.args.dataloader_persistent_workers:
            kept = getattr(self, "_eval_dataloaders", {})
            self._eval_dataloaders = kept | {dataloader_key: loader}
        return loader

    def _init_training_state(
        self, max_steps: int, steps_per_epoch: int, epochs: int, checkpoint: Any, *more: Any
    ) -> Any:
        """The epoch and the batch to resume at. Trainer takes a stream for one endless epoch."""
        start = super()._init_training_state(max_steps, steps_per_epoch, epochs, checkpoint, *more)
        is_stream = epochs == sys.maxsize  # As Trainer says that it cannot count them.
        if not (is_stream and checkpoint and (self.state.epoch or 0) >= 1):
            return start
        saved = transformers.TrainerState.load_from_json(Path(checkpoint, "trainer_state.json"))
        # For a stream, the fraction is the epoch's batches so far, out of those of the whole run.
        epoch, fraction = divmod(saved.epoch, 1)
        batches = round(fraction * saved.max_steps * self.args.gradient_accumulation_steps)
        return int(epoch), 0 if self.args.ignore_data_skip else batches

    def _training_loader(self, dataset: Any, description: str, size: int, sampler_fn: Any) -> Any:
        if self._budget is None and size == 1:
            check_has_mates(self.model)
        rows, collate = self._rows_and_collate(dataset, self.data_collator, description)
        has_other_ranks = self.accelerator.num_processes > 1
        collate = partial(self._feeder(collate, rows).for_training, defers_errors=has_other_ranks)
        if has_rows_by_number(rows):
            rows = self._epochs.follow("rows", KeyedDataset(rows, self.args.seed))
        elif self._budget is None:
            has_places = tells_places(rows)
            if has_other_ranks or has_places:
                rows = Stream(rows, numbered=has_places)
        if self._budget is not None:
            return self._budget_loader(self._budget, dataset, rows, collate)
        sampler = None
        if sampler_fn is not None and has_rows_by_number(dataset):
            sampler = sampler_fn(self._for_sampler(dataset))
        return self._stock_loader(rows, collate, (description, size, lambda rows: sampler, True))

    def _evaluation_loader(self, dataset: Any, description: str, size: int) -> Any:
        collator, ours = self.data_collator, ours_in(self.data_collator)
        if self.compute_metrics is not None and collator is ours:
            # Metrics need the answers, which are kept from the model when it generates.
            collator = getattr(collator, "with_answers", None) or collator
        rows, collate = self._rows_and_collate(dataset, collator, description)
        expand = ours if ours is not None and ours.expands_rows else None
        settings: dict[str, Any] = {"dataloader_in_order": True}
        if description == "test":
            settings["dataloader_drop_last"] = False
        feeder = self._feeder(collate, rows)
        if has_rows_by_number(rows):
            rows = KeyedDataset(rows if expand is None else list(expanded(rows, expand)), 0)
        else:
            rows = Stream(rows, numbered=True, expand=expand)
            # Workers would take turns with a stream's shards, and so lose its order.
            settings |= _NO_WORKERS
        # Trainer would also group evaluation rows by length, and predict in that order.
        arguments = (description, size, SequentialSampler)
        with changed(self.accelerator.dataloader_config, even_batches=True):
            loader = self._stock_loader(rows, feeder.for_evaluation, arguments, **settings)
        return EvaluationLoader(loader)

    def _feeder(self, collate: Any, rows: Any) -> Feeder:
        return Feeder(collate, rows, ["frames-in-loss"] if self._ignores_frames else [])

    def _rows_and_collate(self, dataset: Any, collator: Any, description: str) -> tuple[Any, Any]:
        """Our collators get the raw columns. Any other gets those that Trainer would give it."""
        if (ours := ours_in(collator)) is not None:
            return view_for(dataset, collator, ours), collator
        if hasattr(dataset, "remove_columns") and has_rows_by_number(dataset):
            return self._remove_unused_columns(dataset, description), collator
        return dataset, self._get_collator_with_removed_columns(collator, description)

    def _stock_loader(self, rows: Any, collate: Any, arguments: Any, **settings: Any) -> Any:
        args = copy.copy(self.args)
        vars(args).update(settings, remove_unused_columns=False)
        with changed(self, args=args, data_collator=collate):
            return super()._get_dataloader(rows, *arguments)

    def _budget_loader(self, budget: Budget, dataset: Any, rows: Any, collate: Any) -> Any:
        args, ours = self.args, ours_in(self.data_collator)
        budget.check(ours, args)
        self._check_sampling(is_stream=not has_rows_by_number(dataset))
        seed = args.seed if args.data_seed is None else args.data_seed
        batching: dict[str, Any]
        if has_rows_by_number(dataset):
            in_order = _strategy(args) == "sequential"
            sampler = budget.sampler(dataset, ours, seed, args.world_size, in_order)
            batching = {"batch_sampler": self._epochs.follow("batches", sampler)}
        else:
            # accelerate deals a stream by the item, so each item is a whole batch.
            rows = self._epochs.follow("batches", budget.batcher(rows, ours, seed, args.world_size))
            batching, collate = {"batch_size": 1}, partial(collate_only_item, collate)
        if hasattr(args, "dataloader_in_order"):
            batching["in_order"] = args.dataloader_in_order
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

    def _for_sampler(self, dataset: Any) -> Any:
        """The dataset, or for a sampler that goes by length, rows that show theirs."""
        ours = ours_in(self.data_collator)
        has_lengths = self.args.length_column_name in getattr(dataset, "column_names", ())
        if ours is None or has_lengths or _strategy(self.args) in ("random", "sequential"):
            return dataset
        lengths = np.rint(lengths_of(dataset, collator=ours) * (ours.sampling_rate or 1))
        name = getattr(self.processing_class, "model_input_names", ["input_ids"])[0]
        return [{name: range(length)} for length in lengths.astype(np.int64).tolist()]

    def _check_settings(self) -> None:
        ours = ours_in(self.data_collator)
        if self.args.accelerator_config.dispatch_batches:
            not_honoured("dispatch_batches is on, but batches of unequal width cannot be joined")
        for each in ours.held_processors if ours else ():
            if isinstance(each, AudioInput):
                check_mask(each, masks_padding(self.model))

    def _check_sampling(self, is_stream: bool) -> None:
        """A budget chooses the batches. It groups by length, and can keep a dataset's order."""
        strategy = _strategy(self.args)
        if strategy == "batch_rebalance" or (strategy == "sequential" and is_stream):
            not_honoured(
                f"train_sampling_strategy is {strategy!r}, but a budget chooses the batches"
            )
        if not type(self)._get_train_sampler.__module__.startswith("transformers."):
            not_honoured("_get_train_sampler is overridden, but a budget chooses the batches")


def _strategy(args: Any) -> str:
    if getattr(args, "group_by_length", False):  # As transformers 4 says it.
        return "group_by_length"
    return str(getattr(args, "train_sampling_strategy", "random"))


class EpochSetter(transformers.TrainerCallback):  # type: ignore[misc]
    """Trainer's own call does not get through the wrappers of a resumed loader on several ranks."""

    def __init__(self) -> None:
        self._followers: dict[str, Any] = {}

    def follow(self, role: str, follower: Any) -> Any:
        self._followers[role] = follower
        return follower

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        for follower in self._followers.values():
            follower.set_epoch(math.floor((state.epoch or 0) + 1e-9))
