"""The values in a row or a batch of any structure, each by its path."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from collators.diagnostics.errors import CollationError
from collators.padding.arrays import Array, has_axes, has_holes, on_host, to_array
from collators.padding.padded import Padded
from collators.protocols import as_mapping

Path = tuple[Any, ...]  # The keys that lead from a row or a batch to one of its values.
Arrays = dict[Path, Array]

DEEPEST = 4


def name_of(path: Path) -> str | None:
    return ".".join(map(str, path)) or None


def key_of(path: Path) -> str:
    return str(path[-1]) if path else ""


def arrays_in(batch: Any, path: Path = ()) -> Arrays:
    """Every rectangle of numbers in a batch, on the host.

    >>> arrays_in(({"ids": [[1, 2]], "name": ["a"]}, [0]))
    {(0, 'ids'): array([[1, 2]]), (1,): array([0])}
    """
    if (members := _members(batch)) is None:
        with suppress(CollationError, TypeError, RuntimeError):  # Such as a sparse tensor.
            if not has_holes(array := to_array(batch)):
                return {path: on_host(array)}
        return {}
    found: Arrays = {}
    for key, member in members.items() if len(path) < DEEPEST else ():
        found |= arrays_in(member, (*path, key))
    return found


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Padded):
        return {"values": value.values, "mask": value.mask, "lengths": value.lengths}
    if (mapping := as_mapping(value)) is not None:
        return mapping
    # default_collate makes a list of a tuple's items.
    if isinstance(value, (tuple, list)) and any(map(_is_a_whole_column, value)):
        return dict(enumerate(value))
    return None


def _is_a_whole_column(value: Any) -> bool:
    if isinstance(value, (Mapping, Padded)):
        return True
    return has_axes(value) and not isinstance(value, (list, tuple))
