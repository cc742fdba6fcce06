"""The half of an extractor that makes the spectrogram which a model learns to produce."""

from __future__ import annotations

import copy
import inspect
from typing import Any

from collators.diagnostics.errors import refusal
from collators.padding.arrays import Array
from collators.protocols import extractor_of


class TargetExtractor:
    """SpeechT5's extractor gives samples for `audio`, and log-mel frames for `audio_target`."""

    def __init__(self, processor: Any) -> None:
        extractor = extractor_of(processor)
        takes = inspect.signature(extractor.__call__).parameters if extractor else ()
        if "audio_target" not in takes:
            detail = f"{type(processor).__name__} makes no spectrogram as a target"
            raise refusal("bad-option", detail, fix="pass the model's whole processor")
        self._extractor = extractor
        self.sampling_rate = extractor.sampling_rate

    def __call__(self, clip: Array) -> Any:
        # A copy, since it changes a setting of its own for the length of a call.
        return copy.copy(self._extractor)(
            audio_target=clip,
            sampling_rate=self.sampling_rate,
            return_attention_mask=False,
            return_tensors="np",
        )
