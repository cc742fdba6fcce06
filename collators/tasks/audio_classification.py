"""One label, or one set of labels, for each clip."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.parts import Values
from collators.engine.task import Task
from collators.probes.losses import only_classifies
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.classes import Classes
from collators.processors.clips import Clips
from collators.processors.models import is_for_speakers
from collators.protocols import Config, stock_class

if TYPE_CHECKING:
    from typing_extensions import Unpack

_OWN_LOSS = 'compute the loss yourself from the logits; if you do, ignore=["loss-mismatch"]'


class AudioClassificationParts(NamedTuple):
    audio: Clips
    labels: Values | None


class AudioClassificationCollator(Task[AudioClassificationParts]):
    """Batches clips with a label each: a class id, a class name, or a set of classes.

    It also serves an x-vector head for speaker verification, and refuses a clip that is too short
    for that head.

    Args:
        processor: The model's processor or feature extractor.
        config: The model's config.
        crop_seconds: Crop longer clips to this: at random in training, at the centre otherwise.
        label_column, label_names, num_labels, problem_type, sparse_labels: As for
            `ClassificationCollator`.
        options: Those of `Collator`, and those of `AudioInput`.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        crop_seconds: float | None = None,
        label_column: str | None = None,
        label_names: Sequence[str] | Mapping[str, int] | None = None,
        num_labels: int | None = None,
        problem_type: str | None = None,
        sparse_labels: bool = False,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_audio, for_engine = split(options)
        super().__init__(processor, config, **for_engine)
        self._audio = AudioInput(
            processor, config, task="audio-classification", crop_seconds=crop_seconds, **for_audio
        )
        self._classes = Classes(
            config,
            label_column=label_column,
            label_names=label_names,
            num_labels=num_labels,
            problem_type=problem_type,
            sparse_labels=sparse_labels,
        )
        self._model_class = stock_class(config)
        self._pooled_frames = _pooled_frames(self.model_config) if is_for_speakers(config) else 0
        if self._pooled_frames and options.get("padding_side") == "left":
            raise refusal(
                "bad-option", "an x-vector head pools a row's first frames: pad on the right"
            )

    def read(self, draft: Draft) -> AudioClassificationParts:
        audio, labels = self._audio.read(draft), self._classes.read(draft)
        if self._pooled_frames:
            self._check_for_speakers(audio, labels, draft)
        are_scores = labels is not None and labels.column.dtype == np.float32
        if labels and are_scores and draft.call.is_thorough and self._only_classifies():
            detail = "they are for regression or several classes; this head takes cross-entropy"
            draft.findings.add("loss-mismatch", labels.name, None, detail, _OWN_LOSS)
        return AudioClassificationParts(audio, labels)

    def _check_for_speakers(self, audio: Clips, labels: Values | None, draft: Draft) -> None:
        findings = draft.findings
        self._audio.require_frames(audio, self._pooled_frames, "an x-vector", findings)
        if labels is not None and not labels.column.rank:
            is_ignored = np.array([np.array_equal(label, IGNORE) for label in labels.rows])
            detail = "found -100, which this head cannot pass over"
            fix = "label or remove these rows"
            labels.column.flag(findings, "label-out-of-range", is_ignored, detail, fix)

    def _only_classifies(self) -> bool:
        if self._pooled_frames:
            return True
        kind, features = self._model_class, self._audio.frontend.main
        return kind is not None and only_classifies(kind, self.model_config, features)


def _pooled_frames(config: Any) -> int:
    """The frames that an x-vector's layers use up, and two of which to take a deviation."""
    layers = zip(config.tdnn_kernel, config.tdnn_dilation, strict=True)
    return int(sum((kernel - 1) * dilation for kernel, dilation in layers)) + 2
