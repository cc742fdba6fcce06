"""The widths of a target that is padded apart from its input, and always on the right."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from collators.diagnostics.errors import check_count
from collators.padding.widths import Axis


class LabelWidths(TypedDict, total=False):
    max_length_labels: int | None
    pad_to_multiple_of_labels: int | None
    padding: bool | str
    truncation: bool | str


def label_widths(
    options: Mapping[str, Any], max_length: int | None, multiple_of: int | None
) -> LabelWidths:
    """A target's own widths. Whether it is cut, and padded to its limit, follows the input."""
    return {
        "max_length_labels": max_length,
        "pad_to_multiple_of_labels": multiple_of,
        "padding": options.get("padding", True),
        "truncation": options.get("truncation", False),
    }


def label_axis(widths: LabelWidths, positions: int | None = None) -> Axis:
    """`positions` is the decoder's own limit."""
    max_length = widths.get("max_length_labels")
    check_count("max_length_labels", max_length)
    check_count("pad_to_multiple_of_labels", widths.get("pad_to_multiple_of_labels"))
    return Axis(
        length=max_length if widths.get("padding") == "max_length" else None,
        max_length=min(filter(None, (max_length, positions)), default=None),
        min_length=1,  # Models fail on labels of no width.
        multiple_of=widths.get("pad_to_multiple_of_labels"),
        truncate=bool(widths.get("truncation")),
    )
