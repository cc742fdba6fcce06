"""Finds the padding of audio in a finished batch, and what is wrong with it or its mask."""

from __future__ import annotations

import numpy as np

from collators.audit.cells import flag, is_shaped_like, trailing
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array
from collators.processors.audio_input import AudioInput

# A recording may end in digital silence too, but it is not exactly the pad value once normalised.
_LEAST_PADDING = 160


def real_samples(
    key: str,
    samples: Array,
    mask_key: str,
    mask: Array | None,
    audio: AudioInput | None,
    findings: Findings,
) -> Array:
    """The samples that are no padding, as far as the mask or their values show it."""
    extractor = audio.extractor if audio else None
    wanted = audio.frontend.has_mask if audio else None
    # Normalising after padding leaves a constant that is not the pad value.
    tail = trailing(samples == samples[:, -1:])
    tail &= tail.sum(axis=1, keepdims=True) > _LEAST_PADDING
    tail[tail.all(axis=1)] = False  # A clip of nothing but silence.
    padding = tail & (samples == getattr(extractor, "padding_value", 0))
    if not getattr(extractor, "do_normalize", True) and padding.any(axis=1).all():
        padding[:] = False
    if padding.any() or len(samples) == 1:
        # It was padded after normalising, or has no batch mates: any other constant is silence.
        tail &= samples == getattr(extractor, "padding_value", 0)
    if mask is None:
        if wanted:
            flag(findings, "mask-missing", key, padding, "it ends in {} of padding")
        return ~tail
    if wanted is False:
        findings.add("mask-not-wanted", mask_key, None, "the batch has one")
    if not is_shaped_like(mask, mask_key, samples, key, findings):
        return ~tail
    shown = mask != 0
    if getattr(extractor, "do_normalize", False):
        flag(findings, "bad-mask", mask_key, padding & shown, "it shows {} of padding")
    hidden = ~shown & (samples != samples[:, -1:]) & (samples != samples[:, :1])
    flag(findings, "bad-mask", mask_key, hidden, "it hides {} of sound")
    return np.asarray(shown)


def real_features(features: Array, mask: Array | None, audio: AudioInput | None) -> list[Array]:
    """Each clip's features, without the frames that a mask hides."""
    if mask is None or mask.ndim != 2:
        return list(features)
    masked_axes = [axis for axis, size in enumerate(features.shape[1:]) if size == mask.shape[1]]
    time = next(iter(masked_axes), None) if audio is None else audio.frontend.main.time
    if time is None or time not in masked_axes:
        return list(features)
    return [row.compress(shown != 0, time) for row, shown in zip(features, mask, strict=True)]


def real_target(
    values: Array, mask: Array | None, audio: AudioInput, findings: Findings
) -> list[Array]:
    """Each clip of a target, without the frames that hold its pad value or that its mask hides."""
    time, shape = audio.frontend.main.time, audio.frontend.main.shape
    if time is None or values.ndim != 1 + len(shape):
        return list(values)
    other_axes = tuple(axis + 1 for axis in range(values.ndim - 1) if axis != time)
    real = np.asarray((values != audio.pad_value).any(other_axes))
    if mask is not None and mask.shape == real.shape:
        flag(findings, "padding-in-loss", audio.key, real & (mask == 0), "it counts {} of padding")
        real &= mask != 0
    elif other_axes:  # The extractor pads with 0, which no real frame is in every bin.
        zeros = trailing(np.asarray(~values.any(other_axes)))
        flag(findings, "padding-in-loss", audio.key, zeros, "it is padded with 0 at {}")
        real &= ~zeros
    return [row.compress(cells, time) for row, cells in zip(values, real, strict=True)]
