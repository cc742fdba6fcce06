"""Self-supervised training on audio alone: Wav2Vec2 and its Conformer."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.audio import spans
from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.task import Task
from collators.padding.limits import check_size
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.clips import Clips
from collators.processors.models import required_config
from collators.processors.unserved import check_takes
from collators.protocols import Config, setting

if TYPE_CHECKING:
    from typing_extensions import Unpack

_USUAL_SHARE = 0.65
_MOST_IN_FINE_TUNING = 0.1


class SpeechPretrainingParts(NamedTuple):
    audio: Clips


class SpeechPretrainingCollator(Task[SpeechPretrainingParts]):
    """Batches audio, raw or prepared, for Wav2Vec2's self-supervised pretraining.

    It draws the spans of frames to hide, and the negative examples for each hidden frame. Both are
    drawn from the clip itself, and never from padding. In evaluation, a clip gets the same draw
    every time.

    Args:
        processor: The model's feature extractor or processor.
        config: The model or its config. It is required.
        mask_time_prob: The share of frames to hide, if no spans overlapped. By default the
            config's, or 0.65 where that is 0.1 or less, which is a value for fine-tuning.
        mask_time_length: The frames in a span. By default, the config's.
        crop_seconds: Crop longer clips to this: at random in training, at the centre otherwise.
        options: Those of `Collator`, and those of `AudioInput`.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        mask_time_prob: float | None = None,
        mask_time_length: int | None = None,
        crop_seconds: float | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_audio, for_engine = split(options)
        super().__init__(processor, config, **for_engine)
        settings = required_config(config, "drawing masked spans")
        check_takes(config, "speech-pretraining", "sampled_negative_indices")
        _check_can_mask(settings)
        self._audio = AudioInput(
            processor, config, task="speech-pretraining", crop_seconds=crop_seconds, **for_audio
        )
        check_count("mask_time_length", mask_time_length)
        self._share = _share(mask_time_prob, settings)
        self._span = mask_time_length or setting(settings, "mask_time_length", 10)
        self._negatives = setting(settings, "num_negatives", 100)
        # A masked frame needs another as its negative.
        self._least_spans = 2 if self._span == 1 else 1

    def read(self, draft: Draft) -> SpeechPretrainingParts:
        audio = self._audio.read(draft)
        least = self._span * self._least_spans
        self._audio.require_frames(audio, least, "a masked span", draft.findings)
        return SpeechPretrainingParts(audio)

    def finish(self, parts: SpeechPretrainingParts, draft: Draft) -> dict[str, Any]:
        batch, geometry = parts.audio.pad(), self._audio.geometry
        rows, samples = batch[self._audio.key].shape[:2]
        width = int(geometry.frames(samples))
        check_size((rows, width, self._negatives), 8, "sampled_negative_indices")
        hidden = np.zeros((rows, width), bool)
        negatives = np.zeros((rows, width, self._negatives), np.int64)
        seed = draft.call.randomness.seed or 0
        for row, frames in enumerate(geometry.frames(parts.audio.unmasked_positions).tolist()):
            rng = draft.rng if draft.training else np.random.default_rng([seed, frames])
            masked = spans.masked_frames(frames, self._share, self._span, self._least_spans, rng)
            hidden[row, masked] = True
            negatives[row, masked] = spans.negatives(masked, self._negatives, rng)
            negatives[row] += row * width  # The model counts through the frames of all rows.
        return batch | {"mask_time_indices": hidden, "sampled_negative_indices": negatives}


def _share(given: float | None, config: Config) -> float:
    if given is None:
        stated = float(setting(config, "mask_time_prob", 0))
        return stated if stated > _MOST_IN_FINE_TUNING else _USUAL_SHARE
    if not (isinstance(given, Real) and 0 < given <= 1):
        raise refusal("bad-option", f"mask_time_prob is {brief(given)}; it takes over 0, up to 1")
    return float(given)


def _check_can_mask(config: Config) -> None:
    if setting(config, "add_adapter"):
        detail = "with an adapter, the model predicts fewer frames than it has targets"
        raise refusal("bad-option", detail, fix="load the model with add_adapter=False")
    if not setting(config, "apply_spec_augment", True):
        detail = "config.apply_spec_augment is off, so the model would hear every masked frame"
        raise refusal("bad-option", detail, fix="load the model with apply_spec_augment=True")
    if setting(config, "mask_time_prob") == 0 and not setting(config, "mask_feature_prob"):
        detail = "config.mask_time_prob is 0, so the model has no vector for a masked frame"
        raise refusal("bad-option", detail, fix="load the model with mask_time_prob=0.65")
