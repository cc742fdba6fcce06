"""`FrameLabels`: one class for each of the frames that the model makes of a clip."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from collators.audio import timed_labels
from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.engine.accounting import Concern, holds_anything
from collators.engine.draft import Draft
from collators.engine.parts import Processor, Values
from collators.padding.arrays import Array, as_list, cast, has_holes, on_host, to_array
from collators.padding.fast import INT64
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis
from collators.processors.audio_input import AudioInput
from collators.processors.classes import USUAL, Classes
from collators.processors.clips import Clips

_TIMED = ("frame_labels", "spans", "segments")
_SPARE = 2  # Labels. Others count the frames that a clip only begins, which the model does not.
_OTHER_LABELS = Concern(
    _TIMED.__contains__, holds_anything, "name the one that you mean with label_column="
)


class _Timing(NamedTuple):
    """A clip as its labels know it, before it was stretched or cropped.

    Attributes:
        times: The middle of each of the model's frames, in seconds of that clip.
        frames: How many frames the model would make of that clip, if that is known.
    """

    seconds: float
    times: Array
    frames: int | None


class FrameLabels(Processor):
    """Reads labels for each frame, or timed spans, as class ids."""

    def __init__(
        self, audio: AudioInput, classes: Classes, rate: float | None, background: int | str | None
    ) -> None:
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < 1e9):
            raise refusal("bad-option", f"label_rate is {brief(rate)}; it takes labels a second")
        self._audio, self.classes, self._rate = audio, classes, rate
        self._step = audio.geometry.stride / audio.frontend.pace  # Seconds a frame.
        self._background = None if background is None else self._id_of(background)

    @property
    def settings(self) -> dict[str, Any]:
        return self.classes.settings | {"label_rate": self._rate, "background": self._background}

    def check_setup(self, findings: Findings) -> None:
        self.classes.check_setup(findings)

    def read(self, draft: Draft, clips: Clips) -> Values | None:
        """The labels, or None if the rows have none."""
        name = draft.find_labels(self.classes.column, _TIMED, USUAL[1:])
        if name is None or draft.is_blank(name):
            draft.expect_labels(("labels", *_TIMED))
            return None
        findings = draft.findings
        rows = [np.zeros(0, INT64)] * len(draft)
        values = list(map(_plain, draft.values(name)))
        draft.ledger.concerns.append(_OTHER_LABELS)
        self._check_empty_lists(name, values, findings)
        frames = self._audio.geometry.frames(clips.unmasked_positions)
        centres = self._audio.geometry.centres(int(frames.max(initial=0))) / clips.frontend.pace
        for row in filter(findings.is_sound, range(len(draft))):
            with findings.blaming(name, row):
                timing = self._timing(clips, row, centres[: frames[row]])
                rows[row] = self._aligned(values[row], timing, self._audio.key in draft.keys)
                if _are_spans(values[row], self.classes.size):
                    self._fill_gaps(rows[row], name, row, findings)
        labels = Ragged.of(name, rows)
        self.classes.check_range(labels, findings)
        is_ignored = labels.count(labels.flat != IGNORE) == 0
        labels.flag(findings, "nothing-to-learn", is_ignored, "no frame has a class", "label it")
        return Values("labels", labels, {0: Axis()}, IGNORE)

    def _check_empty_lists(self, name: str, values: list[Any], findings: Findings) -> None:
        """Among spans, an empty list is a clip of nothing but background."""
        empty = [row for row, value in enumerate(values) if isinstance(value, list) and not value]
        are_by_frame = (
            value is not None and not _are_spans(value, self.classes.size) for value in values
        )
        if not (empty and any(are_by_frame)):
            return
        for row in empty:
            detail = "it is empty, and other rows have a label for each frame"
            findings.add("misaligned", name, row, detail, "label the whole clip")

    def _timing(self, clips: Clips, row: int, times: Array) -> _Timing:
        frontend, changes, frames = clips.frontend, clips.changes, len(times)
        if changes is None:
            return _Timing(clips.positions[row] / frontend.pace, times, frames)
        loaded, augmented = changes.loaded[row], changes.augmented[row]
        if loaded != augmented and not changes.stretches:
            detail = (
                f"augment made {augmented:,} samples of {loaded:,}, and the labels cannot follow"
            )
            raise refusal("misaligned", detail, fix="use steps that keep the length, or Speed")
        times = (times + changes.start[row] / frontend.rate) * loaded / augmented
        whole = frames if loaded == changes.kept[row] else None
        if self._audio.limits.takes_samples:
            whole = int(self._audio.geometry.frames(loaded))
        return _Timing(loaded / frontend.rate, times, whole)

    def _aligned(self, value: Any, timing: _Timing, is_prepared: bool) -> Array:
        if value is None:
            raise refusal("missing-value", "found None")
        if _are_spans(value, self.classes.size):
            spans = timed_labels.spans_in(value, self._id_of)
            return timed_labels.in_spans(spans, timing.seconds, self._step, timing.times)
        labels = self._ids_in(value)
        rate = 1 / self._step
        surplus = len(labels) - (timing.frames or np.inf)
        # Prepared rows have the model's own frames, whatever the rate was that they came from.
        are_own = 0 <= surplus <= _SPARE if self._rate is None else is_prepared and not surplus
        if not are_own:
            rate = self._rate or rate
            timed_labels.check_cover(len(labels), rate, timing.seconds)
        return timed_labels.at_times(labels, rate, timing.times)

    def _ids_in(self, value: Any) -> Array:
        if isinstance(value, (list, tuple)) and str in map(type, value):
            value = list(map(self._id_of, value))
        labels = None if isinstance(value, str) else to_array(value)
        if labels is None or labels.ndim not in (1, 2) or has_holes(labels):
            fix = "give a class for each frame, or spans; one for a clip is audio-classification"
            raise refusal("bad-label", f"found {brief(value)}", fix=fix)
        if labels.ndim == 1:
            return on_host(cast(labels, INT64))
        if labels.shape[1] != self.classes.size:
            detail = (
                f"its shape is {tuple(labels.shape)}, for {count(self.classes.size or 0, 'class')}"
            )
            raise refusal("wrong-size", detail, fix="give one class id for each frame")
        return timed_labels.from_one_hot(on_host(labels))

    def _id_of(self, label: Any) -> int:
        id_ = self.classes.id_of(label)
        if not (isinstance(id_, Integral) or (isinstance(id_, float) and id_.is_integer())):
            raise refusal("bad-label", f"found the class {brief(label)}")
        if id_ != IGNORE and not 0 <= int(id_) < (self.classes.size or 0):
            detail = f"found {id_}; classes run from 0 to {(self.classes.size or 0) - 1}"
            raise refusal("label-out-of-range", detail)
        return int(id_)

    def _fill_gaps(self, labels: Array, name: str, row: int, findings: Findings) -> None:
        gaps = labels == timed_labels.UNCOVERED
        labels[gaps] = IGNORE if self._background is None else self._background
        if self._background is None and gaps.any():
            detail = f"no span covers {gaps.sum():,} of its {count(len(labels), 'frame')}"
            findings.add("frames-unlabelled", name, row, detail)


def _plain(value: Any) -> Any:
    """Whatever could be spans, as lists. A label for each frame is left as it is."""
    items = as_list(value)
    if isinstance(items, str) and items.lstrip().startswith(("[", "{")):  # As a table holds it.
        with suppress(ValueError, RecursionError):
            items = json.loads(items)
    first = items[0] if isinstance(items, (list, tuple)) and items else None
    is_of_triples = getattr(items, "shape", ())[1:] == (3,) or getattr(first, "shape", ()) == (3,)
    return timed_labels.as_plain(items) if is_of_triples else items


def _are_spans(value: Any, classes: int | None) -> bool:
    """Triples of numbers could also be the one-hot frames of three classes."""
    if isinstance(value, Mapping):
        return True
    if not isinstance(value, (list, tuple)):
        return False
    if not value or isinstance(value[0], Mapping):
        return True
    are_triples = all(isinstance(each, (list, tuple)) and len(each) == 3 for each in value)
    if not are_triples or classes != 3:
        return are_triples
    cells = [cell for each in value for cell in each]
    are_binary = all(isinstance(cell, Real) and cell in (0, 1, IGNORE) for cell in cells)
    # One vector could only be for a clip of a single frame.
    return not are_binary or (len(value) == 1 and value[0][0] < value[0][1])
