"""From clips to a model's inputs: one general path for any extractor, and two tuned ones."""

from __future__ import annotations

import copy
import math
import threading
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from collators.audio.logmel import LogMel
from collators.audio.probe import Output, Probe, noise, repeatable
from collators.audio.samples import normalise
from collators.diagnostics.errors import CollationError, raise_if_shortage, refusal
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array, on_host, to_array
from collators.padding.columns import first_non_finite, fix_sizes, read_column
from collators.padding.fill import Layout
from collators.padding.limits import check_size
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis
from collators.protocols import Extractor

CLIPS = "audio"  # The key of clips whose features are computed straight into the batch.
Columns = Mapping[str, Ragged]
Given = Mapping[str, Sequence[Any]]
LONGER = "is_longer"
_TOLERANCE = 1e-4
_GLOBAL_RANDOMNESS = threading.Lock()


class Frontend:
    """Runs the extractor on each clip alone, so that no clip depends on its batch mates."""

    #: Whether the scale of the samples makes no difference.
    normalises = False

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self.rate = probe.rate
        self.pace = probe.pace
        self.outputs = probe.outputs
        self.main = probe.outputs[0]

    @property
    def has_mask(self) -> bool:
        return any(output.is_mask for output in self.outputs)

    def add_mask(self) -> None:
        """Give a mask, even if the extractor does not."""
        if not self.has_mask and self.main.time is not None:
            shape = (self.main.shape[self.main.time],)
            self.outputs = [*self.outputs, Output("attention_mask", shape, np.dtype(np.int32), 0)]

    def pad_with(self, value: float) -> None:
        self.main = replace(self.main, pad_value=value)
        self.outputs = [self.main, *self.outputs[1:]]

    def capacity(self, longest: int) -> int | None:
        """The samples after which the extractor silently stops, if `longest` is beyond them."""
        # In powers of two, so that few lengths are ever tried.
        return _capacity(
            self._probe, self.rate * 2 ** math.ceil(math.log2(longest / self.rate + 2))
        )

    def extract(self, clips: Ragged, findings: Findings) -> dict[str, Ragged]:
        """The columns for these clips. A tuned path may defer the work, under `CLIPS`."""
        results: list[dict[str, Array]] = [{} for _ in clips.rows]
        for row in clips.sound(findings, clips.lengths):
            with findings.blaming(clips.name, row), np.errstate(all="ignore"):
                results[row] = self._extract_one(clips.rows[row])
        return {
            output.key: _read(output, clips.name, [r.get(output.key) for r in results], findings)
            for output in self.outputs
            if output.key in self._probe.sample  # A mask that was added is made from the lengths.
        }

    def _extract_one(self, clip: Array) -> dict[str, Array]:
        if len(clip) >= self.rate // 10:
            return self._probe(clip)
        # On less than a frame, extractors raise all sorts of errors, or give NaN or nothing.
        try:
            result = self._probe(clip)
        except Exception as error:
            raise_if_shortage(error)
        else:
            if result[self.main.key].size and not first_non_finite(result[self.main.key]):
                return result
        raise refusal("audio-too-short", f"the extractor makes nothing of {len(clip):,} samples")

    def read(self, given: Given, names: Mapping[str, str], findings: Findings) -> dict[str, Ragged]:
        """The columns of rows that were prepared beforehand. `names` are the rows' own keys."""
        return {
            output.key: _read(output, names[output.key], given[output.key], findings)
            for output in self.outputs
            if output.key in given
        }

    def features(self, columns: Columns) -> dict[str, Ragged]:
        """The columns with no work deferred, and no padding between rows."""
        return {output.key: columns[output.key] for output in self.outputs if output.key in columns}

    def samples_in(self, lengths: Array) -> Array:
        """About how many samples gave features of these lengths. 1 s was the probe's clip."""
        if self.main.time is None:
            return np.full(len(lengths), self.capacity(30 * self.rate) or self.rate)
        return np.asarray(lengths * self.rate // self.main.shape[self.main.time])

    def follows_main(self, output: Output) -> bool:
        """Whether an output has one position for each of the main output's."""
        if output.time is None or self.main.time is None:
            return False
        return output.shape[output.time] == self.main.shape[self.main.time]

    def pad(self, columns: Columns, axis: Axis) -> dict[str, Any]:
        batch = {}
        main = Layout(columns[self.main.key], _axes(self.main, axis))
        for output in self.outputs:
            follows = self.follows_main(output)
            if output.key in columns:
                layout = Layout(columns[output.key], _axes(output, axis if follows else Axis()))
                batch[output.key] = layout.pad(columns[output.key], output.pad_value)
            elif output.is_mask and follows:
                batch[output.key] = main.mask(output.dtype)
        return batch


def _axes(output: Output, axis: Axis) -> dict[int, Axis]:
    return {} if output.time is None else {output.time: axis}


def _read(output: Output, name: str | None, values: Sequence[Any], findings: Findings) -> Ragged:
    column = read_column(name, values, findings, dtype=output.dtype, rank=len(output.shape))
    fixed = {along: size for along, size in enumerate(output.shape) if along != output.time}
    return fix_sizes(column, fixed, findings)


@lru_cache(maxsize=32)
def _capacity(probe: Probe, total: int) -> int | None:
    try:
        if not probe.ignores_after(total - probe.rate, total):
            return None
        return bisect_left(range(total), True, key=lambda kept: probe.ignores_after(kept, total))
    except CollationError:  # It chunks long audio, which is refused clip by clip.
        return None


class WaveformFrontend(Frontend):
    """For models that take the samples themselves, normalised or not."""

    def __init__(self, probe: Probe, normalises: bool) -> None:
        super().__init__(probe)
        self.normalises = normalises

    def capacity(self, longest: int) -> None:
        return None

    def extract(self, clips: Ragged, findings: Findings) -> dict[str, Ragged]:
        return {CLIPS if self.normalises else self.main.key: clips}

    def read(self, given: Given, names: Mapping[str, str], findings: Findings) -> dict[str, Ragged]:
        name = names[self.main.key]
        clips = self._as_clips(name, given[self.main.key], findings)
        for row in clips.sound(findings, clips.lengths):
            _check_prepared_level(on_host(clips.rows[row]), name, row, findings)
        rows = clips.rows
        if "attention_mask" in given:
            rows = _without_padding(
                clips, names["attention_mask"], given["attention_mask"], findings
            )
        return {self.main.key: Ragged.of(name, rows)}

    def _as_clips(self, key: str, given: Sequence[Any], findings: Findings) -> Ragged:
        dtype, values = self.main.dtype, list(given)
        if all(type(v) is np.ndarray and v.ndim == 1 and v.dtype == dtype for v in values):
            return Ragged.of(key, values)
        for row, value in enumerate(values):
            if not (type(value) is list and value and type(value[0]) is float):
                with findings.blaming(key, row):
                    values[row] = _one_channel(to_array(value))
        return read_column(key, values, findings, dtype=dtype, rank=1, finite=False)

    def features(self, columns: Columns) -> dict[str, Ragged]:
        if CLIPS not in columns:
            return super().features(columns)
        rows = [np.empty(len(clip), np.float32) for clip in columns[CLIPS].rows]
        for target, clip in zip(rows, columns[CLIPS].rows, strict=True):
            normalise(target, clip)
        return {self.main.key: Ragged.of(columns[CLIPS].name, rows)}

    def pad(self, columns: Columns, axis: Axis) -> dict[str, Any]:
        if CLIPS not in columns:
            return super().pad(columns, axis)
        layout = Layout(columns[CLIPS], {0: axis})
        masks = {output.key: layout.mask(output.dtype) for output in self.outputs[1:]}
        samples = layout.pad(columns[CLIPS], self.main.pad_value, normalise, self.main.dtype)
        return {self.main.key: samples, **masks}


def _one_channel(array: Any) -> Any:
    values = on_host(array)
    if not values.size:
        return array.reshape(-1)
    has_one_axis = values.size in values.shape
    is_pcm = values.dtype.kind != "f" and values.any()
    if is_pcm or not has_one_axis:
        raise refusal("not-a-waveform", f"found {values.dtype} of shape {values.shape}")
    return array.reshape(-1)


def _check_prepared_level(clip: Array, key: str, row: int, findings: Findings) -> None:
    # One pass answers three questions: finite, silent, and of a plausible scale.
    power = float(np.vdot(clip, clip)) / len(clip)
    if not power < np.inf and (seen := first_non_finite(clip)):
        findings.add("not-finite", key, row, seen)
    elif power > 30**2:
        detail = f"its peak is {np.abs(clip).max():,.6g}; a prepared clip is normalised"
        findings.add("not-a-waveform", key, row, detail)
    elif power == 0:
        findings.add("silent-audio", key, row, "every sample is 0")


def _without_padding(
    clips: Ragged, name: str, masks: Sequence[Any], findings: Findings
) -> list[Any]:
    mask = read_column(name, masks, findings, dtype=np.dtype(bool), rank=1)
    rows = list(clips.rows)
    for row in clips.sound(findings, clips.lengths):
        real = on_host(mask.rows[row])
        if len(real) != len(rows[row]):
            detail = (
                f'its length is {len(real):,}, and that of "{clips.name}" is {len(rows[row]):,}'
            )
            findings.add("misaligned", name, row, detail)
        elif not real.all():
            rows[row] = rows[row][real]
    return rows


class LogMelFrontend(Frontend):
    """For Whisper's features, which always cover the same time."""

    def __init__(self, probe: Probe, logmel: LogMel) -> None:
        super().__init__(probe)
        self.logmel = logmel

    def add_mask(self) -> None:
        """Here the mask is over the frames, and keeps SpecAugment off the padding."""
        if not self.has_mask:
            mask = Output("attention_mask", self.logmel.shape[1:], np.dtype(np.int32), None)
            self.outputs = [self.main, mask]

    def capacity(self, longest: int) -> int:
        return self.logmel.samples

    def extract(self, clips: Ragged, findings: Findings) -> dict[str, Ragged]:
        return {CLIPS: clips}

    def features(self, columns: Columns) -> dict[str, Ragged]:
        return {key: Ragged.of(key, list(rows)) for key, rows in self.pad(columns, Axis()).items()}

    def pad(self, columns: Columns, axis: Axis) -> dict[str, Any]:
        if CLIPS not in columns:
            return super().pad(columns, axis)
        clips = columns[CLIPS]
        shape = (len(clips), *self.logmel.shape)
        check_size(shape, 4, clips.name)
        features = np.empty(shape, np.float32)
        for target, clip in zip(features, clips.rows, strict=True):
            self.logmel.write(target, clip)
        batch = {self.main.key: features}
        for mask in self.outputs[1:]:
            real = np.arange(shape[2]) * self.logmel.hop < clips.lengths[:, None]
            batch[mask.key] = real.astype(mask.dtype)
        return batch


class CroppingFrontend(Frontend):
    """For CLAP's features, which have one size: a short clip is repeated, a long one cropped.

    A fused model gets four views of a clip, and `is_longer` says whether they differ.
    """

    def __init__(self, probe: Probe) -> None:
        super().__init__(probe)
        self._rng: np.random.Generator | None = None

    @property
    def views(self) -> int:
        return self.main.shape[0]

    def drawing_from(self, rng: np.random.Generator) -> CroppingFrontend:
        """A copy whose crops are random. Otherwise a clip is always cropped in the same way."""
        other = copy.copy(self)
        other._rng = rng
        return other

    def capacity(self, longest: int) -> None:
        return None

    def samples_in(self, lengths: Array) -> Array:
        return np.full(len(lengths), getattr(self._probe.extractor, "nb_max_samples", self.rate))

    def read(self, given: Given, names: Mapping[str, str], findings: Findings) -> dict[str, Ragged]:
        columns = super().read(given, names, findings)
        if self.views > 1 or LONGER not in columns:
            marks = [_views_differ(on_host(row)) for row in columns[self.main.key].rows]
            columns[LONGER] = Ragged.of(LONGER, marks)
        return columns

    def _extract_one(self, clip: Array) -> dict[str, Array]:
        seed = 0 if self._rng is None else int(self._rng.integers(2**32))
        # The extractor draws from NumPy's global state, which threads share.
        with _GLOBAL_RANDOMNESS, repeatable(seed):
            result = super()._extract_one(clip)
        if self.views > 1:  # The extractor marks some clip of each batch, so always a lone one.
            result[LONGER] = _views_differ(result[self.main.key])
        return result


def _views_differ(features: Array) -> Array:
    return np.array([(features[1:] != features[:1]).any()])


def frontend_for(extractor: Extractor) -> Frontend:
    """A tuned path if it reproduces the extractor on a test clip, and else the general one."""
    probe = Probe(extractor)
    main, *others = probe.outputs
    if any(output.key == LONGER for output in others):
        return CroppingFrontend(probe)
    clip, expected = noise(probe.rate), probe.sample[main.key]
    ours = np.empty_like(expected, np.float32)

    def masks_only(length: int) -> bool:
        return all(o.key == "attention_mask" and o.shape == (length,) for o in others)

    if expected.shape == clip.shape and main.time == 0 and masks_only(len(clip)):
        normalise(ours, clip)
        for normalises, candidate in ((True, ours), (False, clip)):
            if np.allclose(candidate, expected, rtol=0, atol=_TOLERANCE):
                return WaveformFrontend(probe, normalises)
    settings = [int(getattr(extractor, n, 0) or 0) for n in ("n_fft", "hop_length", "n_samples")]
    filters = getattr(extractor, "mel_filters", None)
    if isinstance(filters, np.ndarray) and all(settings) and not getattr(extractor, "dither", 0):
        logmel = LogMel(np.ascontiguousarray(filters.T, np.float32), *settings)
        fits = logmel.filters.shape[1] == logmel.window // 2 + 1 and len(clip) <= logmel.samples
        if fits and expected.shape == logmel.shape and masks_only(logmel.shape[1]):
            logmel.write(ours, clip)
            if np.allclose(ours, expected, rtol=0, atol=_TOLERANCE):
                return LogMelFrontend(probe, logmel)
    return Frontend(probe)
