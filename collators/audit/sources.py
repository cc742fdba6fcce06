"""The rows that a collator really gets from a Trainer or a DataLoader, and what surrounds it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from collators.audit.holdings import fullest, is_processor, processor_in
from collators.audit.pasted import ANY_COLUMN
from collators.data.fetching import (
    RowSequence,
    SameRows,
    fetch,
    has_rows_by_number,
)
from collators.diagnostics.errors import refusal
from collators.protocols import config_of, is_a


@dataclass(frozen=True)
class Setting:
    """What is known about the use of a collator.

    Attributes:
        config: The model's config, or the model.
        removed: The columns that Trainer took from the rows. None if it is not known to be in use.
        is_for_transformers: Whether batches follow its conventions, such as -100 for padding.
        has_own_loss: Whether the user's code, not the model, makes the loss of the labels.
    """

    processor: Any = None
    config: Any = None
    removed: Sequence[str] | None = None
    is_for_transformers: bool = False
    has_own_loss: bool = False

    @classmethod
    def of(cls, collator: Any, model: Any = None, processor: Any = None) -> Setting:
        """`processor` is one that the collator may not hold itself."""
        held = processor_in(collator)
        processor = fullest([held, processor]) or held
        if model is None:
            return cls(processor, is_for_transformers=processor is not None)
        is_known = hasattr(config_of(model), "to_dict")
        return cls(processor, model if is_known else None, is_for_transformers=is_known)


class Source(NamedTuple):
    """`is_unbatched` says that the collator is given one row at a time."""

    dataset: Any
    collator: Any
    setting: Setting
    model: Any = None
    is_unbatched: bool = False
    has_other_split: bool = False


def source_of(given: Any, collator: Any, model: Any) -> Source:
    """`collator` and `model` stand in for a Trainer's or a DataLoader's own."""
    if is_trainer(given):
        source = _from_trainer(given, collator, given.model if model is None else model)
        has_both = given.train_dataset is not None and given.eval_dataset is not None
        return source._replace(has_other_split=has_both)
    if is_a(given, "DataLoader", "DataLoaderAdapter", "EvaluationLoader"):
        return _from_loader(given, collator, model)
    return Source(given, collator, Setting.of(collator, model), model)


def is_trainer(value: Any) -> bool:
    """Whether it is one of transformers'. Lightning has a class of that name too."""
    return is_a(value, "Trainer") and hasattr(value, "data_collator")


def _from_loader(loader: Any, collator: Any, model: Any) -> Source:
    if loader.batch_sampler is None:
        detail = "the DataLoader has batch_size=None, so its dataset gives whole batches"
        raise refusal(
            "not-a-batch", detail, fix="pass the rows and their collator, or use check_batch"
        )
    own, remover = unwrapped(loader.collate_fn)
    collator = own if collator is None else collator
    setting = replace(Setting.of(collator, model), removed=removed_by(remover, loader.dataset))
    rows = _without_columns(loader.dataset, remover)
    is_unbatched = getattr(loader.batch_sampler, "batch_size", 0) == 1
    return Source(rows, collator, setting, model, is_unbatched)


def _from_trainer(trainer: Any, collator: Any, model: Any) -> Source:
    is_training = trainer.train_dataset is not None
    dataset = trainer.train_dataset if is_training else trainer.eval_dataset
    size = trainer.args.train_batch_size if is_training else trainer.args.eval_batch_size
    if is_training and not _is_stock(type(trainer).get_train_dataloader):
        source = _from_loader(trainer.get_train_dataloader(), collator, model)
        return source._replace(setting=setting_in(trainer, source.collator, model, dataset))
    if dataset is None:
        raise refusal("empty-batch", "the Trainer has no dataset", fix="give it a train_dataset")
    collator = trainer.data_collator if collator is None else collator
    setting = setting_in(trainer, collator, model, dataset)
    rows = _without_columns(dataset, _remover_in(trainer, collator))
    # Removing them first spares decoding the audio that the collator never gets.
    is_table = hasattr(dataset, "remove_columns") and has_rows_by_number(dataset)
    if is_table and 0 < len(setting.removed or ()) < len(dataset.column_names):
        rows = dataset.remove_columns(setting.removed)
    return Source(rows, collator, setting, model, size == 1)


def setting_in(trainer: Any, collator: Any, model: Any, dataset: Any) -> Setting:
    held = trainer.processing_class
    setting = Setting.of(collator, model, held if is_processor(held) else None)
    is_overridden = not _is_stock(type(trainer).compute_loss, "trl.")
    return replace(
        setting,
        removed=removed_by(_remover_in(trainer, collator), dataset),
        has_own_loss=is_overridden or trainer.compute_loss_func is not None,
    )


def _is_stock(method: Any, *others: str) -> bool:
    return str(method.__module__).startswith(("transformers.", "collators.", *others))


def _remover_in(trainer: Any, collator: Any) -> Any:
    """Trainer's own wrapper that takes columns from the rows, or None if it leaves them all."""
    if hasattr(trainer, "_rows_and_collate"):  # Ours spares our collators.
        return unwrapped(trainer._rows_and_collate([], collator, "")[1])[1]
    return unwrapped(trainer._get_collator_with_removed_columns(collator))[1]


def unwrapped(collate: Any) -> tuple[Any, Any]:
    """The user's collator within a Trainer's `collate_fn`, and the remover of columns around it."""
    if is_a(collate, "RemoveColumnsCollator"):
        return collate.data_collator, collate
    method = collate.func if isinstance(collate, partial) else collate
    feeder: Any = getattr(method, "__self__", None)
    if is_a(feeder, "Feeder"):
        return unwrapped(feeder._collate)
    return collate, None


def removed_by(remover: Any, dataset: Any) -> list[str]:
    """As far as the dataset names its columns: reading a row could change it."""
    if remover is None:
        return []
    names = getattr(dataset, "column_names", None)
    if type(dataset) is list and dataset and isinstance(dataset[0], dict):
        names = dataset[0]
    return [name for name in names or [ANY_COLUMN] if name not in remover.signature_columns]


def _without_columns(dataset: Any, remover: Any) -> Any:
    if remover is None:
        return dataset
    kind = _NarrowedRows if has_rows_by_number(dataset) else _NarrowedStream
    return kind(dataset, remover.signature_columns)


def narrowed(row: Any, columns: Sequence[str]) -> Any:
    return {key: row[key] for key in row if key in columns} if isinstance(row, dict) else row


class _Narrowed(SameRows):
    def __init__(self, rows: Any, columns: Sequence[str]) -> None:
        super().__init__(rows)
        self._columns = columns


class _NarrowedRows(_Narrowed, RowSequence):
    def __len__(self) -> int:
        return len(self._rows)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return [narrowed(row, self._columns) for row in fetch(self._rows, indices)]


class _NarrowedStream(_Narrowed):
    def __iter__(self) -> Iterator[Any]:
        return (narrowed(row, self._columns) for row in self._rows)
