"""Samples of any layout and scale to one channel of float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import problem, refusal
from collators.diagnostics.wording import count
from collators.padding.arrays import Array, has_holes, on_host, to_array

MOST_CHANNELS = 16
_CANCELLED = 0.01  # The mix keeps less than this share of a channel's energy.
_PCM16_STEP = 2.0**-15
_SILENT = 1e-7
_LOUD = 4.0  # Lossy codecs and resampling overshoot 1, but not by this much.
_UNSCALED = 100.0
_TWO_OR_MORE = 1 << 30  # The highest bit of a float32's exponent, which NaN has too.
_ONES = np.ones(2**15, np.float32)


def frames_by_channels(samples: Any) -> Array:
    """The user's samples, whichever axis their channels are on."""
    array = to_array(samples)
    if has_holes(array):
        raise refusal("wrong-size", "its channels differ in length")
    array = on_host(array)
    if array.size == 0:
        return np.zeros((0, 1), np.float32)
    shape = [size for size in array.shape if size != 1] or [1]
    are_numbers = array.dtype.kind in "iuf"
    if are_numbers and len(shape) == 1:
        return array.reshape(-1, 1)
    has_channels = len(shape) == 2 and min(shape) <= MOST_CHANNELS < max(shape)
    if not (are_numbers and has_channels):
        detail = f"found {array.dtype} of shape {array.shape}, which is not time by channels"
        raise refusal("not-a-waveform", detail, fix="pass the samples, and not features of them")
    array = array.reshape(shape)
    return array if shape[0] > shape[1] else array.T


def pcm_width(array: Array, stated: int | None) -> int | None:
    """How many bits make full scale; None for floats that are scaled already."""
    if not array.size or (array.dtype.kind == "f" and stated is None):
        return None
    if array.dtype.kind == "f":
        return stated if max(array.max(), -array.min()) > _LOUD else None
    if stated is None and array.dtype.itemsize <= 2:
        return 8 * array.dtype.itemsize
    peak = max(int(array.max()), -int(array.min()))
    if stated is not None:
        unsigned_bits = stated - 1 if array.dtype.kind == "i" else stated
        if peak > 2**unsigned_bits:
            raise refusal("unknown-sample-scale", f"its peak of {peak:,} exceeds {stated} bits")
        return stated
    # datasets widens 16-bit samples, so a wide dtype proves nothing unless the values fill it.
    if (array.dtype == np.int32 and peak > 2**23) or peak == 0:
        return 32
    raise refusal("unknown-sample-scale", f"found {array.dtype} with a peak of {peak:,}")


def to_mono(array: Array, bits: int | None, channel: int | None, notes: list[Diagnostic]) -> Array:
    channels = array.shape[1]
    if channel is not None and channels > 1:
        if channel >= channels:
            raise refusal(
                "bad-option", f"channel is {channel}; it has {count(channels, 'channel')}"
            )
        array, channels = array[:, channel : channel + 1], 1
    with np.errstate(over="ignore", invalid="ignore"):
        floats = array.astype(np.float32, copy=bits is not None)
        if bits is not None:
            floats *= np.float32(2.0 ** (1 - bits))
            if array.dtype.kind == "u":
                floats -= 1
        if channels == 1:
            return np.ascontiguousarray(floats[:, 0])
        # Column by column: NumPy's mean over a short last axis is ten times slower.
        mono: Array = floats[:, 0] + floats[:, 1]
        for index in range(2, channels):
            mono += floats[:, index]
        mono /= np.float32(channels)
        energy = float(np.vdot(floats, floats)) / channels
        kept = float(np.vdot(mono, mono)) / energy if 0 < energy < np.inf else 1.0
    if kept < _CANCELLED:
        notes.append(problem("channels-cancel", f"the mix keeps {kept:.2%} of their energy"))
    return mono


def check_level(mono: Array, notes: list[Diagnostic], any_scale: bool) -> None:
    """Refuse samples that cannot be audio. `any_scale` is for models that normalise each clip."""
    if not len(mono):
        raise refusal("audio-too-short", "it has no samples")
    if _is_plainly_sound(mono):
        return
    scale = _PCM16_STEP if mono.dtype == np.int16 else 1
    high, low = float(mono.max()) * scale, float(mono.min()) * scale
    peak = max(high, -low)
    if not peak < np.inf:
        first = np.flatnonzero(~np.isfinite(mono))[0]
        raise refusal("not-finite", f"found {mono[first]} at sample {first:,}")
    if peak > (2**31 if any_scale else _UNSCALED):
        raise refusal("unknown-sample-scale", f"found floats with a peak of {peak:,.6g}")
    if peak > _LOUD:
        notes.append(problem("loud-audio", f"its peak is {peak:,.6g}"))
    elif high - low < _SILENT and len(mono) > 1 and not notes:
        notes.append(problem("silent-audio", f"every sample is {high:.3g}"))


def _is_plainly_sound(mono: Array) -> bool:
    """In one pass, where the exact peak takes two: it varies, and every sample is below 2."""
    # A clip often has digital silence at its ends.
    middle = mono[len(mono) // 2 :][:2].tolist()
    if not abs(middle[0] - middle[-1]) > 2 * _SILENT:
        return False
    return mono.dtype == np.int16 or not np.bitwise_or.reduce(mono.view(np.uint32)) & _TWO_OR_MORE


def resample(mono: Array, source_rate: float, target_rate: float) -> Array:
    if source_rate == target_rate:
        return mono
    import soxr

    return np.asarray(soxr.resample(mono, source_rate, target_rate, quality="HQ"))


def normalise(target: Array, clip: Array) -> None:
    """Write the clip with zero mean and unit variance, as Wav2Vec2's extractor defines them."""
    if not len(clip):
        return
    step = 1.0
    if clip.dtype == np.int16:
        target[:] = clip
        clip, step = target, _PCM16_STEP
    mean, power = _mean_and_power(clip)
    if 10 * mean**2 > power:  # So large an offset would swallow the variance in rounding.
        clip = np.subtract(clip, np.float32(mean), out=target)
        mean, power = _mean_and_power(clip)
    scale = step * (max(power - mean**2, 0) * step**2 + 1e-7) ** -0.5
    np.multiply(clip, np.float32(scale), out=target)
    target -= np.float32(mean * scale)


def _mean_and_power(clip: Array) -> tuple[float, float]:
    """By dot products, which are faster than sums; in blocks, since they add up in float32."""
    total = energy = 0.0
    for start in range(0, len(clip), len(_ONES)):
        block = clip[start : start + len(_ONES)]
        total += float(block.dot(_ONES[: len(block)]))
        energy += float(block.dot(block))
    return total / len(clip), energy / len(clip)
