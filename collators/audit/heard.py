"""Whether a batch's placeholders for audio have their features, in the right number and order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from collators.conventions import AUDIO_FEATURES
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count, listing
from collators.padding.arrays import Array, on_host, to_array
from collators.padding.columns import first_non_finite
from collators.processors.audio_chat.gauge import Gauge
from collators.processors.audio_chat.placeholders import report_learnt
from collators.processors.audio_chat.writer import Features

_AUDIO_WORDS = ("audio", "feature", "input_values", "padding_mask", "chunk")


def audio_keys(batch: Mapping[str, Any], gauge: Gauge | None) -> list[str]:
    """Their first axis counts clips and not rows. Without a processor, their names must tell."""
    if gauge is not None:
        return [key for key in gauge.sample if batch.get(key) is not None]
    given = [key for key in batch if batch[key] is not None]
    return [key for key in given if any(word in str(key) for word in _AUDIO_WORDS)]


def has_audio_in_prompts(batch: Mapping[str, Any]) -> bool:
    """What the batch alone tells: there is audio, and the mask is that of the tokens."""
    ids, mask = (getattr(batch.get(key), "shape", None) for key in ("input_ids", "attention_mask"))
    has_audio = any(batch.get(key) is not None for key in AUDIO_FEATURES)
    return has_audio and ids is not None and ids == mask


def check_heard(
    batch: Mapping[str, Any],
    arrays: Mapping[str, Array],
    placeholder: int,
    gauge: Gauge | None,
    findings: Findings,
) -> None:
    """`arrays` are those of the batch that have a value for each row."""
    is_placeholder = arrays["input_ids"] == placeholder
    if (labels := arrays.get("labels")) is not None and labels.shape == is_placeholder.shape:
        report_learnt((is_placeholder & (labels >= 0)).sum(axis=1), "labels", findings)
    counts, keys = is_placeholder.sum(axis=1).tolist(), audio_keys(batch, gauge)
    lacking = [key for key in gauge.required if key not in keys] if gauge else []
    if lacking or not keys:
        what = listing(lacking) if keys else "features"
        for row in np.flatnonzero(counts).tolist():
            detail = f"it has {count(counts[row], 'placeholder')}, and the batch has no {what}"
            findings.add("audio-lost", lacking[0] if lacking else "audio", row, detail)
    elif gauge is not None and (features := _features(batch, keys, findings)):
        filled = gauge.placeholders_for(features)
        if filled is not None:
            _check_counts(counts, filled, findings)
    elif not any(counts):
        findings.add("placeholder-mismatch", "input_ids", None, "it has features, and none at all")


def _features(batch: Mapping[str, Any], keys: list[str], findings: Findings) -> Features:
    features = {}
    for key in keys:
        with findings.blaming(key, None):
            features[key] = values = on_host(to_array(batch[key]))
            if values.dtype.kind == "f" and (seen := first_non_finite(values)):
                findings.add("not-finite", key, None, seen)
    return features if len(features) == len(keys) else {}


def _check_counts(counts: list[int], filled: list[int], findings: Findings) -> None:
    """The model hands the entries' vectors out in order, so each row must use up whole entries."""
    left = [each for each in reversed(filled) if each]
    for row, wanted in enumerate(counts):
        given = 0
        while left and given < wanted:
            given += left.pop()
        if given != wanted:
            detail = f"it has {count(wanted, 'placeholder')}, and features for {given:,}"
            findings.add("placeholder-mismatch", "input_ids", row, detail)
    if left and "placeholder-mismatch" not in findings.codes:
        detail = f"it has {count(sum(counts), 'placeholder')}, and features for {sum(filled):,}"
        findings.add("placeholder-mismatch", "input_ids", None, detail)
