"""Small phrases that messages share."""

from __future__ import annotations

import os
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from functools import cache
from types import FrameType
from typing import Any

_RUN_OF_FLOATS = re.compile(r"(?:-?\d+\.\d+(?:e[-+]?\d+)?,? +){3,}")
_MOST_FLOATS = 6


class _Brief(reprlib.Repr):
    """Of many floats, the shape says more than the first few."""

    def repr1(self, x: Any, level: int) -> str:
        if getattr(x, "ndim", 0):
            return f"an array of shape {tuple(x.shape)}"
        shape: list[int] = []
        first = x
        while type(first) is list and first and len(shape) < 8:
            shape.append(len(first))
            first = first[0]
        if isinstance(first, float) and max(shape, default=0) > _MOST_FLOATS:
            return f"a list of shape {tuple(shape)}"
        return super().repr1(x, level)


_brief = _Brief()
_brief.maxstring = _brief.maxother = 60
_brief.maxlevel = 2


def count(number: int, noun: str) -> str:
    """
    >>> count(1, "row"), count(1200, "row"), count(2, "axis")
    ('1 row', '1,200 rows', '2 axes')
    """
    plural = {"axis": "axes", "class": "classes", "batch": "batches"}.get(noun, f"{noun}s")
    return f"{number:,} {noun if number == 1 else plural}"


def brief(value: Any) -> str:
    """A short repr, whatever the value's size."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    try:
        return _brief.repr(value)
    except ValueError:  # Python refuses to print very long integers, here nested in a container.
        return f"a {type(value).__name__}"


def listing(values: Iterable[Any], most: int = 12) -> str:
    """
    >>> listing("abc", most=2)
    "'a', 'b' and 1 more"
    """
    items = list(values)
    shown = ", ".join(map(brief, items[:most])) or "none"
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def describe_error(error: BaseException) -> str:
    """Another library's exception, as one short line."""
    text = _RUN_OF_FLOATS.sub("... ", " ".join(str(error).split()))
    return f"{type(error).__name__}: {text[:200]}{'...' if len(text) > 200 else ''}"


def where_raised(error: BaseException) -> str:
    """The last place in the user's own code that an error passed, as the end of a sentence."""
    import traceback

    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users_code(frame):
            code = frame.f_code
            return f", in {code.co_name} ({os.path.basename(code.co_filename)}, line {line})"
    return ""


def is_users_code(frame: FrameType) -> bool:
    is_ours = frame.f_globals.get("__name__", "").startswith("collators.")
    return not is_ours and not frame.f_code.co_filename.startswith(_libraries())


@cache
def _libraries() -> tuple[str, ...]:
    import sysconfig

    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")]
    return (*folders, "<frozen")


def printable(text: str) -> str:
    r"""Escape control characters, so that users' text cannot drive a terminal.

    >>> print(printable("caf\xe9 \x1b[2J"))
    café \x1b[2J
    """
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in text
    )
