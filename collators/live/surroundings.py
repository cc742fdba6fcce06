"""Finds the Trainer, the models and the processor that are at hand where a batch is asked for."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator
from types import FrameType
from typing import Any

from collators.audit.holdings import fullest, is_processor, processor_in
from collators.audit.sources import is_trainer
from collators.diagnostics.wording import is_users_code


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        if not frame.f_globals.get("__name__", "").startswith("collators.live"):
            yield frame
        frame = frame.f_back


def running_trainer() -> Any:
    for frame in _frames():
        if "self" in frame.f_code.co_varnames[:1]:
            owner = frame.f_locals.get("self")
            if is_trainer(owner):
                return owner
    return None


def users_line() -> str:
    for frame in filter(is_users_code, _frames()):
        return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"
    return "a library"


def _at_hand() -> Iterator[Any]:
    for frame in _frames():
        if is_users_code(frame):
            yield from (*frame.f_locals.values(), *frame.f_globals.values())
        if "self" in frame.f_code.co_varnames[:1]:
            yield from list(getattr(frame.f_locals.get("self"), "__dict__", {}).values())


def models_at_hand() -> list[Any]:
    """Each one that could be given the batch. A wrapper may call its transformers model itself."""
    modules = [each for each in _at_hand() if hasattr(type(each), "named_modules")]
    inner = [child for each in modules for child in each.children() if hasattr(child, "config")]
    models = {id(each): each for each in (*modules, *inner)}
    return [each for each in models.values() if next(each.parameters(), None) is not None]


def processor_at_hand(dataset: Any) -> Any:
    """The dataset's own, or else the only one in sight."""
    if (own := processor_in(dataset)) is not None:
        return own
    return fullest(filter(is_processor, _at_hand()))
