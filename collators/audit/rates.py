"""Finds raw clips that a collator hands to its extractor without resampling them."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from collators.audit.any_batch import AUDIO_KEYS
from collators.audit.comparing import Comparison
from collators.conventions import AUDIO_COLUMNS
from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator
from collators.engine.examining import examine

_TOLERANCE = 0.05  # The duration of features is known only roughly.


def stated_rate(row: Any) -> tuple[str, Any, int] | None:
    """The column of a row's samples, those samples and their rate, if it plainly has them."""
    if not isinstance(row, dict):
        return None
    holder: Mapping[str, Any]
    for name in AUDIO_COLUMNS:
        holder, samples = row, row.get(name)
        if isinstance(samples, Mapping):
            holder, samples = samples, samples.get("array")
        rate = holder.get("sampling_rate")
        if isinstance(samples, (list, np.ndarray)) and isinstance(rate, Integral) and rate:
            return name, samples, int(rate)
    return None


def check_resampling(comparison: Comparison, ours: Collator, findings: Findings) -> None:
    """A clip that was not resampled lasts as long as its samples do at the model's rate."""
    for index, alone in comparison.alone.items():
        stated = stated_rate(comparison.rows[index])
        key = next((key for key in AUDIO_KEYS if (key,) in alone), None)
        if not (stated and key and ours.sampling_rate):
            continue
        name, samples, rate = stated
        if abs(rate / ours.sampling_rate - 1) < 3 * _TOLERANCE:
            continue
        clips = getattr(examine(ours, [{key: alone[key,][0]}]).parts, "audio", None)
        unresampled = len(samples) / ours.sampling_rate
        if clips and abs(clips.seconds[0] - unresampled) < _TOLERANCE * unresampled:
            detail = (
                f"it is at {rate:,} Hz, and is read as {ours.sampling_rate:,} Hz: "
                f"{len(samples) / rate:.2f} s become {unresampled:.2f} s"
            )
            findings.add("not-resampled", name, index, detail)
