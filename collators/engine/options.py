"""The options that every collator takes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypedDict

from collators.diagnostics.catalogue import CATALOGUE
from collators.diagnostics.errors import check_choice, check_count, refusal
from collators.diagnostics.wording import brief
from collators.padding.widths import Axis, Side


class Options(TypedDict, total=False):
    """See `Collator`."""

    padding: bool | str
    max_length: int | None
    truncation: bool | str
    pad_to_multiple_of: int | None
    buckets: Sequence[int]
    padding_side: Side
    return_tensors: Literal["pt", "np"]
    keep: Iterable[str]
    ignore: Iterable[str]
    id_column: str | None
    on_error: Literal["raise", "skip"]
    seed: int | None


def axis_from(options: Options) -> Axis:
    """Translate transformers' words for padding into an `Axis`."""
    # transformers' own enums are accepted through their values.
    padding = getattr(options.get("padding"), "value", options.get("padding", True))
    truncation = getattr(options.get("truncation"), "value", options.get("truncation") or False)
    max_length = options.get("max_length")
    check_choice("padding", padding, (True, "longest", "max_length"))
    check_choice("truncation", truncation, (False, True, "right", "left", "longest_first"))
    check_choice("padding_side", options.get("padding_side", "right"), ("right", "left"))
    check_count("max_length", max_length)
    check_count("pad_to_multiple_of", options.get("pad_to_multiple_of"))
    if padding == "max_length" and max_length is None:
        raise refusal("bad-option", 'padding="max_length" needs max_length')
    return Axis(
        length=max_length if padding == "max_length" else None,
        max_length=max_length,
        multiple_of=options.get("pad_to_multiple_of"),
        buckets=options.get("buckets", ()),
        side=options.get("padding_side", "right"),
        truncate="left" if truncation == "left" else bool(truncation),
    )


def label_axis(options: Options, max_length: int | None, multiple_of: int | None) -> Axis:
    """The axis of a target that is padded apart from its input, and always on the right."""
    check_count("max_length_labels", max_length)
    check_count("pad_to_multiple_of_labels", multiple_of)
    return Axis(
        length=max_length if options.get("padding") == "max_length" else None,
        max_length=max_length,
        min_length=1,  # Models fail on labels of no width.
        multiple_of=multiple_of,
        truncate=bool(options.get("truncation")),
    )


def names(value: Any) -> tuple[str, ...]:
    """One name or several, in an order that hashes the same every time."""
    return (value,) if isinstance(value, str) else tuple(sorted(value or (), key=str))


def warning_codes(ignore: Any) -> tuple[str, ...]:
    for code in names(ignore):
        if code not in CATALOGUE:
            raise refusal("bad-option", f"ignore has {brief(code)}, which is no diagnostic code")
        if CATALOGUE[code].severity == "error":
            detail = f"ignore has {code!r}, which is an error; only warnings can be ignored"
            raise refusal("bad-option", detail, fix='leave such rows out with on_error="skip"')
    return names(ignore)
