"""The user's own callables: transforms and augmentations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.provenance import digest

Step: TypeAlias = Callable[..., Any]
_DEEPEST = 3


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


def takes_cells(step: Step) -> bool:
    if isinstance(step, partial):
        return takes_cells(step.func)
    return getattr(step, "takes_cells", False) is True


def bind(steps: Iterable[Step], draft: Draft) -> list[Step]:
    """Give the random steps their generator in training, and leave them out otherwise."""
    bound = []
    for step in steps:
        if not is_random(step):
            bound.append(step)
        elif is_stretching(step) and draft.call.is_mild:
            bound += mildest([step])
        elif draft.training:
            draft.call.has_stretched |= is_stretching(step)
            bound.append(partial(step, rng=draft.rng))
    return bound


def is_stretching(step: Step) -> bool:
    """Whether it changes a row's length, so that a draw can put the row past a limit."""
    return hasattr(step, "mildest")


def mildest(steps: Iterable[Step]) -> list[Step]:
    """The least that the stretching steps can do, without a draw. Mostly that is nothing."""
    return [least for step in steps if (least := getattr(step, "mildest", None)) is not None]


def describe(steps: Sequence[Step]) -> str:
    """Names by which another process can tell whether it has the same steps."""
    return ", ".join(f"{_name(step)} {digest(_settings(step))[:6]}" for step in steps)


def _name(step: Step) -> str:
    if isinstance(step, partial):
        return _name(step.func)
    return str(getattr(step, "__name__", type(step).__name__))


def _settings(step: Step) -> Any:
    """What a step was set up with, as far as that is plain data."""
    if isinstance(step, partial):
        return [_settings(step.func), _plain(step.args), _plain(step.keywords)]
    if not inspect.isfunction(step):
        return _plain(getattr(getattr(step, "__self__", step), "__dict__", None))
    enclosed = []
    with suppress(ValueError):  # A variable that is not assigned yet.
        enclosed = [cell.cell_contents for cell in step.__closure__ or ()]
    # A lambda has no name to go by.
    code = step.__code__
    body = [code.co_code.hex(), code.co_names, code.co_consts] if code.co_name == "<lambda>" else []
    return _plain([step.__defaults__, enclosed, *body])


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, (str, int, float)):
        return value
    if isinstance(value, dict) and depth < _DEEPEST:
        return {str(key): _plain(each, depth + 1) for key, each in value.items()}
    if isinstance(value, (list, tuple)) and depth < _DEEPEST:
        return [_plain(each, depth + 1) for each in value]
    return None
