"""Small phrases that messages share."""

from __future__ import annotations

import os
import reprlib
import unicodedata
from collections.abc import Iterable
from typing import Any

_brief = reprlib.Repr()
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
    if getattr(value, "ndim", 0):
        return f"an array of shape {tuple(value.shape)}"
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
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:200]}{'...' if len(text) > 200 else ''}"


def where_raised(error: BaseException) -> str:
    """The last place in the user's own code that an error passed, as the end of a sentence."""
    import sysconfig
    import traceback

    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        code = frame.f_code
        is_ours = frame.f_globals.get("__name__", "").startswith("collators.")
        if not is_ours and not code.co_filename.startswith(tuple(libraries)):
            return f", in {code.co_name} ({os.path.basename(code.co_filename)}, line {line})"
    return ""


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
