"""The options that every collator takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, TypedDict

from collators.diagnostics.catalogue import CATALOGUE
from collators.diagnostics.codes import Entry
from collators.diagnostics.errors import check_choice, check_count, refusal
from collators.diagnostics.wording import brief, listing
from collators.padding.widths import Axis, Side


class WidthOptions(TypedDict, total=False):
    """How an input is cut and padded. In a task they belong to a processor."""

    padding: bool | str
    max_length: int | None
    truncation: bool | str
    pad_to_multiple_of: int | None
    buckets: Sequence[int]
    padding_side: Side


class CallOptions(TypedDict, total=False):
    """What the engine does around any task."""

    return_tensors: Literal["pt", "np"]
    keep: Iterable[str]
    rules: Iterable[Callable[..., Any]]
    ignore: Iterable[str]
    id_column: str | None
    on_error: Literal["raise", "skip"]
    seed: int | None


class Options(WidthOptions, CallOptions, total=False):
    """See `Collator`."""


def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A task's options: those for its input processor, and those for the engine."""
    for_engine = {name: options[name] for name in CallOptions.__annotations__ if name in options}
    for_input = {name: value for name, value in options.items() if name not in for_engine}
    return for_input, for_engine


def split_widths(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """For a task with two inputs: all other options, and the widths."""
    widths = {name: options[name] for name in WidthOptions.__annotations__ if name in options}
    return {name: value for name, value in options.items() if name not in widths}, widths


def check_known(owner: object, options: Iterable[str], known: type, fix: str = "") -> None:
    if unknown := sorted(set(options) - set(known.__annotations__)):
        detail = f"{type(owner).__name__} has no option {listing(unknown)}"
        raise refusal("bad-option", detail, fix=fix)


def axis_from(options: WidthOptions) -> Axis:
    """Translate transformers' words for padding into an `Axis`."""
    padding = _plain(options.get("padding", True))
    truncation = _plain(options.get("truncation") or False)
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


def check_time_axis(axis: Any, has_fields: bool) -> None:
    if axis is None:
        return
    if has_fields:
        fix = 'name the axis in its Field, as in Field((80, "time"))'
        raise refusal("bad-option", "axis is for rows without a schema", fix=fix)
    axes = axis if isinstance(axis, (tuple, list)) and axis else [axis]
    if not all(isinstance(each, Integral) and not isinstance(each, bool) for each in axes):
        raise refusal("bad-option", f"axis is {brief(axis)}; it takes a number, such as 0 or -1")


def _plain(option: Any) -> Any:
    """transformers' own enums are accepted through their values."""
    return getattr(option, "value", option)


def names(value: Any) -> tuple[str, ...]:
    """One name or several, in an order that hashes the same every time."""
    if isinstance(value, str):
        return (value,)
    return tuple(sorted(value or (), key=str))


def warning_codes(ignore: Any, own: Iterable[Entry]) -> tuple[str, ...]:
    """The codes to ignore, each that of a warning in the catalogue or among the user's `own`."""
    known = CATALOGUE | {entry.code: entry for entry in own}
    codes = names(ignore)
    for code in codes:
        if code not in known:
            raise refusal("bad-option", f"ignore has {brief(code)}, which is no diagnostic code")
        if known[code].severity == "error":
            detail = f"ignore has {code!r}, which is an error; only warnings can be ignored"
            raise refusal("bad-option", detail, fix='leave such rows out with on_error="skip"')
    return codes
