"""A clip's classes over time, given for each frame or as spans, and the class at any moment."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np

from collators.conventions import IGNORE, time_columns
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import Array

UNCOVERED = -1
_CLASS_KEYS = ("label", "class", "speaker", "tag", "phone", "phoneme", "utterance", "word", "text")
_LAST_WINDOW = 0.036  # Seconds at a clip's end that are too few for a frame.
_ROUNDING = 0.05  # Seconds by which a span may pass the end of its clip.
_SPAN_FORM = 'write each span as {"start": 0.5, "end": 1.25, "label": ...}, in seconds'
_ONE_CLASS = "give each moment one class; overlapping speech can be a class of its own"


class Span(NamedTuple):
    start: float
    end: float
    label: int


def check_cover(labels: int, rate: float, seconds: float) -> None:
    """So many labels, at `rate` a second, last as long as their clip."""
    surplus = labels / rate - seconds
    if not labels or not -max(_LAST_WINDOW, 1 / rate) <= surplus <= 1.001 / rate:
        detail = (
            f"it has {count(labels, 'label')} for {seconds:.2f} s, "
            f"which is {labels / seconds:.4g} a second and not {rate:.4g}"
        )
        fix = "label the whole clip, and say how many labels a second has with label_rate="
        raise refusal("misaligned", detail, fix=fix)


def at_times(labels: Array, rate: float, times: Array) -> Array:
    return np.asarray(labels[np.minimum((times * rate).astype(np.int64), len(labels) - 1)])


def in_spans(spans: Sequence[Span], seconds: float, step: float, times: Array) -> Array:
    """The class at each of these times, or `UNCOVERED`. `step` is the length of a frame."""
    classes, latest = np.full(len(times), UNCOVERED), None
    for span in sorted(spans):
        if not 0 <= span.start <= span.end <= seconds + _ROUNDING:
            detail = (
                f"a span runs from {span.start:,g} to {span.end:,g}; the clip has {seconds:.2f} s"
            )
            raise refusal("bad-spans", detail)
        # Less than a frame comes from rounding.
        if latest and latest.label != span.label and min(latest.end, span.end) - span.start > step:
            detail = f"two classes overlap at {span.start:.2f} s, and the model takes one a frame"
            raise refusal("bad-spans", detail, fix=_ONE_CLASS)
        classes[slice(*np.searchsorted(times, (span.start, span.end)))] = span.label
        latest = span if latest is None or span.end > latest.end else latest
    return classes


def from_one_hot(vectors: Array) -> Array:
    """A frame of nothing but -100 has no class."""
    is_ignored = (vectors == IGNORE).all(axis=1)
    is_hot = ((vectors == 1).sum(axis=1) == 1) & ((vectors != 0).sum(axis=1) == 1)
    if len(odd := np.flatnonzero(~is_hot & ~is_ignored)):
        detail = f"frame {odd[0]:,} is {brief(vectors[odd[0]].tolist())}; the model takes one class"
        raise refusal("bad-label", detail, fix=f"{_ONE_CLASS}, and so can silence")
    return np.where(is_ignored, IGNORE, vectors.argmax(axis=1))


def spans_in(value: Any, id_of: Callable[[Any], int]) -> list[Span]:
    """From a list of dicts or of triples, or a dict of lists, which is how Arrow has those."""
    value = as_plain(value)
    if isinstance(value, Mapping):
        columns = list(value.values())
        if all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
            value = [dict(zip(value, each, strict=True)) for each in zip(*columns, strict=True)]
        else:
            value = [value]
    spans = []
    for each in value:
        parts = _named_parts(each) if isinstance(each, Mapping) else each
        if not _is_a_span(parts):
            raise refusal("bad-spans", f"found the span {brief(each)}", fix=_SPAN_FORM)
        spans.append(Span(float(parts[0]), float(parts[1]), id_of(parts[2])))
    return spans


def as_plain(value: Any, depth: int = 2) -> Any:
    """With lists and numbers where the format of a dataset has put arrays or tensors."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if depth and isinstance(value, Mapping):
        return {key: as_plain(each, depth - 1) for key, each in value.items()}
    if depth and isinstance(value, (list, tuple)):
        return [as_plain(each, depth - 1) for each in value]
    return value


def _named_parts(span: Mapping[Any, Any]) -> tuple[Any, Any, Any] | None:
    per_second = {None: 1, "seconds": 1, "milliseconds": 1000}
    times = {
        column.edge: span[column.name] / per_second[column.unit]
        for column in time_columns(tuple(span))
        if _is_time(span[column.name]) and column.unit in per_second
    }
    label = next((span[key] for key in _CLASS_KEYS if span.get(key) is not None), None)
    if label is None or "start" not in times:
        return None
    return times["start"], times.get("end", times["start"] + times.get("duration", math.nan)), label


def _is_a_span(parts: Any) -> TypeGuard[Sequence[Any]]:
    """Whether it is a start, an end and a class."""
    return isinstance(parts, (list, tuple)) and len(parts) == 3 and all(map(_is_time, parts[:2]))


def _is_time(value: Any) -> bool:
    return isinstance(value, Real) and -1e15 < cast(float, value) < 1e15
