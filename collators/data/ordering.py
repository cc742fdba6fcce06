"""The seed and the epoch, which together decide the order of a dataset's rows."""

from __future__ import annotations

from typing import Any

from collators.diagnostics.errors import check_count, refusal


def check_seed(seed: Any) -> None:
    _check_given("seed", seed)


def check_epoch(epoch: Any) -> None:
    _check_given("epoch", epoch)


def tell_epoch(dataset: Any, epoch: int) -> None:
    """Pass the epoch on to a dataset that has epochs. Any other is left alone."""
    if hasattr(dataset, "set_epoch"):
        dataset.set_epoch(epoch)


def _check_given(name: str, value: Any) -> None:
    if value is None:
        raise refusal("bad-option", f"{name} is None; it takes a whole number >= 0")
    check_count(name, value, least=0)
