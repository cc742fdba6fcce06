"""Learns what a feature extractor gives by running it, since keys do not tell the layout."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal, without_warnings
from collators.diagnostics.wording import describe_error
from collators.padding.arrays import Array, is_tensor, on_host
from collators.protocols import Extractor


@dataclass(frozen=True)
class Output:
    """One key that an extractor gives for a clip. `time` is its ragged axis, if it has one."""

    key: str
    shape: tuple[int, ...]
    dtype: Any
    time: int | None
    pad_value: float = 0

    @property
    def is_mask(self) -> bool:
        return "mask" in self.key


def noise(samples: int) -> Array:
    """A test clip. A longer one starts with the shorter, and its mean is not zero."""
    return np.random.default_rng(0).uniform(-0.4, 0.5, samples).astype(np.float32)


@contextmanager
def repeatable(seed: int = 0) -> Iterator[None]:
    """Make dither the same every time, and leave the user's random state as it was."""
    import torch

    with without_warnings(), torch.random.fork_rng(devices=[]):
        state = np.random.get_state()
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            np.random.set_state(state)


class Probe:
    """An extractor, a way to call it on one clip, and its outputs with the features first."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor
        self.rate = int(extractor.sampling_rate)
        parameters = inspect.signature(extractor.__call__).parameters
        options = {"sampling_rate": self.rate, "return_tensors": "pt"}
        if getattr(extractor, "return_attention_mask", False):
            options["return_attention_mask"] = True
        self._options = {name: value for name, value in options.items() if name in parameters}
        failure = ""
        # Extractors differ in how they take a clip. The first form that works is kept.
        for form in ("array", "list", "tensor"):
            self._form = form
            try:
                with repeatable():
                    self.sample = self(noise(self.rate))
                    longer = self(noise(self.rate * 17 // 10))
                self.outputs = self._describe(self.sample, longer)
                #: How many positions of the features each second adds. 0 if their size is fixed.
                self.pace = self._growth(longer) * self.rate / (self.rate * 17 // 10 - self.rate)
            except Exception as error:
                failure = failure or describe_error(error)
            else:
                return
        raise refusal("unsupported-extractor", f"{type(extractor).__name__} gave {failure}")

    def __call__(self, clip: Array) -> dict[str, Array]:
        """The extractor's arrays for one clip, without their batch axis."""
        import torch

        clip = clip.copy()  # Some extractors add dither in place.
        forms = {"array": clip, "list": [clip], "tensor": torch.from_numpy(clip)[None]}
        given = self.extractor(forms[self._form], **self._options)
        arrays = {
            key: on_host(value)
            for key, value in given.items()
            if is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")
        }
        if any(array.shape[:1] != (1,) for array in arrays.values()):
            detail = f"the extractor splits its {len(clip) / self.rate:.2f} s into several chunks"
            raise refusal("too-long", detail, fix="cut the audio into segments")
        return {key: array[0, ...] for key, array in arrays.items()}

    def _growth(self, longer: dict[str, Array]) -> int:
        key, time = self.outputs[0].key, self.outputs[0].time or 0
        return int(longer[key].shape[time] - self.sample[key].shape[time])

    def _describe(self, short: dict[str, Array], long: dict[str, Array]) -> list[Output]:
        outputs = []
        for key, array in short.items():
            sizes = zip(array.shape, long[key].shape, strict=True)
            ragged = [along for along, (one, other) in enumerate(sizes) if one != other]
            if len(ragged) > 1:
                raise ValueError(f'"{key}" grows along more than one axis')
            # `padding_value` is meant for features; a waveform beside them is padded with silence.
            is_features = array.dtype.kind == "f" and "mask" not in key
            beside = key == "input_values" and "input_features" in short
            value = getattr(self.extractor, "padding_value", 0) if is_features and not beside else 0
            dtype = np.dtype(np.float32) if array.dtype == np.float64 else array.dtype
            outputs.append(Output(key, array.shape, dtype, next(iter(ragged), None), value or 0))
        outputs.sort(key=lambda output: output.is_mask or output.dtype.kind != "f")
        if not outputs or outputs[0].is_mask or outputs[0].dtype.kind != "f":
            raise ValueError("no array of features")
        return outputs

    def ignores_after(self, kept: int, total: int) -> bool:
        """Whether a clip's features stay the same when all after `kept` samples is changed."""
        clip, key = noise(total), self.outputs[0].key
        tone = np.cos(np.arange(total - kept, dtype=np.float32) / 5) / 2
        changed = np.concatenate([clip[:kept], tone])
        with repeatable():
            before = self(clip)[key]
        with repeatable():
            return np.array_equal(before, self(changed)[key])
