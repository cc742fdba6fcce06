"""A Trainer's budget, and the sampler that keeps to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from collators.data.fetching import place_of
from collators.diagnostics.errors import refusal, warn
from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator
from collators.padding.arrays import Array
from collators.sampling.budget import (
    BudgetBatchSampler,
    check_budget,
    fit_to_budget,
    padded_widths,
    refuse_or_skip,
)
from collators.sampling.epochs import BatchSampler
from collators.sampling.lengths import checked_lengths, lengths_of
from collators.sampling.streams import BucketBatcher

_CELLS = "max_batch_cells"
_OPTIONS = ("max_batch_seconds", "max_batch_tokens", _CELLS)


@dataclass(frozen=True, eq=False)
class Budget:
    """A Trainer's batching options. `option` is the one that gave `size`."""

    option: str
    size: float
    max_rows: int | None
    lengths: Any

    @classmethod
    def of(cls, sizes: Sequence[Any], max_rows: int | None, lengths: Any) -> Budget | None:
        """`sizes` are in seconds, in tokens and in cells."""
        given = {name: size for name, size in zip(_OPTIONS, sizes, strict=True) if size is not None}
        if len(given) > 1:
            raise refusal("bad-option", f"{' and '.join(given)} exclude each other")
        if _CELLS in given and lengths is not None:
            raise refusal("bad-option", f"{_CELLS} measures the rows itself, and takes no lengths")
        if given:
            option, size = given.popitem()
            check_budget(option, size)
            return cls(option, size, max_rows, lengths)
        if max_rows is not None or lengths is not None:
            raise refusal("bad-option", "max_batch_rows and lengths need a budget to go with them")
        return None

    def check(self, collator: Collator | None, args: Any) -> None:
        if args.accelerator_config.split_batches or args.auto_find_batch_size:
            raise refusal("bad-option", "split_batches and auto_find_batch_size exclude a budget")
        if self.option == _CELLS:
            if not hasattr(collator, "cells"):
                raise refusal("bad-option", f"{_CELLS} needs a TransducerCollator")
        elif collator is not None and collator.tokenizer is not None:
            option = "max_batch_seconds" if collator.sampling_rate else "max_batch_tokens"
            if option != self.option:
                detail = f"{type(collator).__name__} takes its budget as {option}"
                raise refusal("bad-option", detail)

    def sampler(
        self, dataset: Any, collator: Collator | None, seed: int, ranks: int, in_order: bool
    ) -> BatchSampler:
        widths = self._widths(dataset, collator)
        options = self._options(collator, seed, ranks)
        if in_order:
            return _InOrderSampler(dataset, widths, self.size, **options)
        return _DatasetSampler(dataset, widths, self.size, **options)

    def _widths(self, dataset: Any, collator: Any) -> Array:
        if self.option == _CELLS:
            return np.asarray(collator.cells(dataset))
        if self.lengths is None or isinstance(self.lengths, str):
            lengths = lengths_of(dataset, self.lengths, collator=collator)
        else:
            lengths = checked_lengths(self.lengths)
        if len(lengths) != len(dataset):
            detail = f"lengths has {len(lengths):,} entries, and the dataset {len(dataset):,} rows"
            raise refusal("bad-option", detail, fix="measure the dataset that is trained on")
        return np.where(lengths > 0, self._window(collator) or _padded(lengths, collator), 0)

    def _window(self, collator: Collator | None) -> float | None:
        """What every row costs, if all have one size. A smaller budget gets single rows."""
        if collator is not None and (window := collator.held_processors[0].window):
            return min(window, float(self.size))
        return None

    def batcher(
        self, stream: Any, collator: Collator | None, seed: int, ranks: int
    ) -> BucketBatcher:
        if self.option == _CELLS:
            detail = f"{_CELLS} needs the sizes of all rows, which a stream does not tell"
            raise refusal("bad-option", detail, fix="use max_batch_seconds")
        length: Any = self.lengths
        if collator is not None and length is None:
            length = _Measure(collator)
        elif not isinstance(length, str):
            raise refusal("bad-option", "for a stream, lengths takes the name of a column")
        if window := self._window(collator):
            length = _Window(window)
        return BucketBatcher(stream, length, self.size, **self._options(collator, seed, ranks))

    def _options(self, collator: Collator | None, seed: int, ranks: int) -> dict[str, Any]:
        on_error = collator.on_error if collator else "raise"
        return {
            "seed": seed,
            "max_rows": self.max_rows,
            "num_replicas": ranks,
            "on_error": on_error,
        }


@dataclass
class _Measure:
    collator: Collator

    def __call__(self, row: Any) -> float:
        return float(_padded(self.collator.measure([row]), self.collator)[0])


@dataclass
class _Window:
    seconds: float

    def __call__(self, row: Any) -> float:
        return self.seconds


def _padded(lengths: Any, collator: Collator | None) -> Any:
    """The lengths as the collator will pad them."""
    if collator is None:
        return lengths
    rate, axis = collator.sampling_rate, collator.length_axis
    if rate is None:
        return padded_widths(lengths, axis)
    return padded_widths(np.rint(lengths * rate), axis) / rate


def _measurable(lengths: Array, dataset: Any) -> Array:
    """Which rows could be measured. The others are reported: they would fill batches alone."""
    findings = Findings()
    for row in np.flatnonzero(lengths == 0).tolist():
        findings.add("rows-skipped", None, row, "it cannot be read")
    if findings:
        warn(findings.diagnostics(name_of=partial(place_of, dataset)), "the training set")
    return np.asarray(lengths > 0)


class _DatasetSampler(BudgetBatchSampler):
    """Names rows by their places, and under "skip" leaves out those that cannot be read."""

    def __init__(self, dataset: Any, widths: Array, budget: float, **options: Any) -> None:
        self._dataset, self._skips = dataset, options["on_error"] == "skip"
        super().__init__(widths, budget, **options)

    def _usable(self, fits: Array, lengths: Array) -> Array:
        usable = super()._usable(fits, lengths)
        return np.asarray(usable & _measurable(lengths, self._dataset)) if self._skips else usable


class _InOrderSampler(BatchSampler):
    """Fills each batch with the next rows of the dataset."""

    def __init__(
        self,
        dataset: Any,
        widths: Array,
        budget: float,
        *,
        seed: int,
        max_rows: int | None,
        num_replicas: int,
        on_error: str,
    ) -> None:
        findings = Findings()
        shares, fits = fit_to_budget(widths, budget, "budget", findings)
        refuse_or_skip(findings, on_error, "the training set", dataset)
        if on_error == "skip":
            fits = fits * _measurable(widths, dataset)
        self._order = np.flatnonzero(fits)
        sizes, room = [0], len(widths)
        for fit in np.minimum(fits[self._order], max_rows or len(widths)).tolist():
            room = min(room, fit)
            if sizes[-1] >= room:
                sizes.append(0)
                room = fit
            sizes[-1] += 1
        super().__init__(shares, np.trim_zeros(np.array(sizes)), seed, num_replicas, None)

    def _plan(self, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._order, self._in_steps(np.arange(len(self._edges) - 1))
