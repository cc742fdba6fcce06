"""The features of each row's clips: the part that they make, and how prepared rows hold them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from collators.conventions import is_missing
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count, listing
from collators.engine.parts import Part
from collators.padding.arrays import Array, on_host
from collators.padding.columns import read_column
from collators.processors.audio_chat.gauge import Gauge
from collators.processors.audio_chat.writer import Features, join_features


class Heard(Part):
    """A row without audio has no features. A batch of such rows has none of their keys."""

    def __init__(self, name: str, sample: Features, features: list[Features]) -> None:
        self._name, self._sample, self.features = name, sample, features

    @property
    def name(self) -> str:
        return self._name

    @property
    def lengths(self) -> Array:
        """Each row's number of clips, or of the chunks that the processor made of them."""
        return np.array([len(next(iter(each.values()), ())) for each in self.features])

    @property
    def rows(self) -> list[Array]:
        """Each row's largest array, which is the audio itself."""
        return [max(each.values(), key=np.size, default=np.zeros(0)) for each in self.features]

    def pad(self) -> dict[str, Any]:
        return join_features(list(filter(None, self.features)))

    def unpadded(self) -> Mapping[str, Sequence[Any]]:
        # An array with no entries, and not None, so that a column has one type throughout.
        return {
            key: [each.get(key, empty) for each in self.features]
            for key, empty in self._sample.items()
        }


def features_in(row: Mapping[Any, Any], index: int, gauge: Gauge, findings: Findings) -> Features:
    """What a prepared row holds, in the processor's own dtypes. Empty if that is refused."""
    features = {}
    for key, sample in gauge.sample.items():
        if not _is_empty(row.get(key)):
            with findings.blaming(key, index):
                features[key] = _entries(key, row[key], sample, gauge.fixed_sizes[key])
    lacking = [key for key in gauge.required if key not in features]
    if features and lacking and findings.is_sound(index):
        detail = f"it has {listing(features)}, and not {listing(lacking)}"
        findings.add("audio-lost", lacking[0], index, detail)
    if lacking:
        return {}
    # A processor leaves a mask out only where it would hide nothing.
    main = max(features.values(), key=np.size)
    masks = {key: each for key, each in gauge.sample.items() if key not in features}
    return features | {
        key: np.ones(main.shape[: each.ndim], each.dtype) for key, each in masks.items()
    }


def check_placeholders(placeholders: int, features: Features, gauge: Gauge) -> None:
    """Refuse features that fill another number of placeholders, if the processor can tell."""
    if (filled := gauge.placeholders_for(features)) and sum(filled) != placeholders:
        detail = f"it has {count(placeholders, 'placeholder')}, and features for {sum(filled):,}"
        raise refusal("placeholder-mismatch", detail)


def _is_empty(value: Any) -> bool:
    is_sized = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0
    return is_missing(value) or (is_sized and len(value) == 0)


def _entries(key: str, value: Any, sample: Array, fixed_sizes: Mapping[int, int]) -> Array:
    found = Findings()
    entries = on_host(read_column(key, [value], found).rows[0])
    found.raise_errors()
    if entries.ndim == sample.ndim - 1:  # Tutorials take the one clip out, with [0].
        entries = entries[None]
    if entries.ndim != sample.ndim or any(entries.shape[at] != n for at, n in fixed_sizes.items()):
        sizes = ", ".join(str(fixed_sizes.get(axis, "any")) for axis in range(sample.ndim))
        detail = f"its shape is {entries.shape}; the processor makes ({sizes})"
        raise refusal("wrong-size", detail, fix="make it with the model's own processor")
    return entries.astype(sample.dtype, copy=False)
