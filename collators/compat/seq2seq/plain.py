"""The legacy helpers for lists and command lines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from collators.conventions import number_in
from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief


def lmap(f: Callable[[Any], Any], x: Iterable[Any]) -> list[Any]:
    """`map`, as a list."""
    return list(map(f, x))


def flatten_list(summary_ids: Iterable[Iterable[Any]]) -> list[Any]:
    """The items of several lists, as one list."""
    return list(chain.from_iterable(summary_ids))


def chunks(lst: Sequence[Any], n: int) -> Iterator[Sequence[Any]]:
    """Slices of `n` items. The last may be shorter."""
    check_count("n", n)
    return (lst[start : start + n] for start in range(0, len(lst), n))


def parse_numeric_n_bool_cl_kwargs(unparsed_args: Sequence[str]) -> dict[str, float | bool]:
    """Read pairs of `--name value` from a command line. Each value is a number or a boolean.

    >>> parse_numeric_n_bool_cl_kwargs(["--num_beams", "4", "--early_stopping", "True"])
    {'num_beams': 4, 'early_stopping': True}
    """
    options = {}
    for flag, *rest in chunks(unparsed_args, 2):
        text = rest[0].lower() if rest else ""
        value = {"true": True, "false": False}.get(text, number_in(text))
        if not flag.startswith("--") or value is None:
            fix = "give each --name a number, true or false"
            raise refusal("bad-option", f"found {brief([flag, *rest])}", fix=fix)
        options[flag.removeprefix("--")] = value
    return options
