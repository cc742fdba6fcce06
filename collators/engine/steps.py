"""The user's own callables: transforms and augmentations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.provenance import digest

Step: TypeAlias = Callable[..., Any]


def steps_of(given: Any) -> tuple[Step, ...]:
    """None, one callable or several, as a tuple."""
    if given is None:
        return ()
    steps = tuple(given) if isinstance(given, (list, tuple)) else (given,)
    for step in steps:
        if not callable(step):
            raise refusal("bad-option", f"{brief(step)} is given as a step, but is not callable")
    return steps


def is_random(step: Step) -> bool:
    try:
        return "rng" in inspect.signature(step).parameters
    except (TypeError, ValueError):  # Some built-in callables have no signature.
        return False


def bind(steps: Iterable[Step], draft: Draft) -> list[Step]:
    """Give the random steps their generator in training, and leave them out otherwise."""
    bound = []
    for step in steps:
        if not is_random(step):
            bound.append(step)
        elif draft.training:
            bound.append(partial(step, rng=draft.rng))
    return bound


def describe(steps: Sequence[Step]) -> str:
    """Names by which another process can tell whether it has the same steps."""
    return ", ".join(map(_name, steps))


def _name(step: Step) -> str:
    if isinstance(step, partial):
        return _name(step.func)
    name: str = getattr(step, "__name__", type(step).__name__)
    if name != "<lambda>":
        return name
    code = step.__code__
    constants = [repr(each) for each in code.co_consts if not inspect.iscode(each)]
    return f"lambda {digest([code.co_code.hex(), code.co_names, constants])[:8]}"
