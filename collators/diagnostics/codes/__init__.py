"""The catalogue's entries, one module a topic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Entry:
    """One kind of problem. In `headline`, `{field}` stands for the user's column."""

    code: str
    severity: Severity
    headline: str
    cause: str
    fix: str
    stock_errors: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return self.headline.replace("{field}", "a column")

    def about(self, field: str | None) -> str:
        """The headline for one of the user's columns, or for the row as a whole."""
        return self.headline.replace("{field}", spoken_name(field))


def spoken_name(field: str | None) -> str:
    """
    >>> spoken_name("text"), spoken_name("0"), spoken_name(None)
    ('"text"', 'item 0', 'the input')
    """
    if field is None:
        return "the input"
    return f"item {field}" if str(field).isdecimal() else f'"{field}"'


def error(code: str, headline: str, cause: str, fix: str, *stock_errors: str) -> Entry:
    return Entry(code, "error", headline, cause, fix, stock_errors)


def warning(code: str, headline: str, cause: str, fix: str, *stock_errors: str) -> Entry:
    return Entry(code, "warning", headline, cause, fix, stock_errors)


# Stock messages that several causes share.
NO_TENSOR = "Unable to create tensor, you should probably activate truncation and/or padding"
NO_OUTPUT_TENSOR = "Unable to convert output"
UNEQUAL_STACK = "stack expects each tensor to be equal size"
UNEQUAL_SEQUENCE = "expected sequence of length"
INHOMOGENEOUS = "inhomogeneous shape"
NONE_DTYPE = "Could not infer dtype of NoneType"
