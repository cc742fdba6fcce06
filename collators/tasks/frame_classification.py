"""One class for each frame of a clip, as for voice activity, speakers or phones."""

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
from collators.padding.limits import check_size
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.classes import SINGLE, Classes
from collators.processors.clips import Clips
from collators.processors.frame_labels import FrameLabels
from collators.processors.models import required_config
from collators.processors.unserved import check_takes
from collators.protocols import Config, setting

if TYPE_CHECKING:
    from typing_extensions import Unpack


class FrameClassificationParts(NamedTuple):
    audio: Clips
    labels: Values | None


class FrameClassificationCollator(Task[FrameClassificationParts]):
    """Batches audio, raw or prepared, with a class for each frame or with timed spans.

    `labels` are one-hot, with one vector for each of the model's own frames. A frame of padding
    is all -100. The stock head counts such a frame as class 0, so use our Trainer or
    `mask_padding`.

    Args:
        processor: The model's feature extractor or processor.
        config: The model or its config. It is required.
        label_column: The column of labels, if it is not `labels`, `spans` or `segments`.
        label_names, num_labels: The classes in order, or their number, for a new head.
        label_rate: How many labels a second the rows have, if not as many as the model has frames.
        background: The class of whatever no span covers. -100 leaves that out of the loss.
        crop_seconds: Crop longer clips and their labels to this: at random in training, at the
            centre otherwise.
        options: Those of `Collator`, and those of `AudioInput`.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        label_column: str | None = None,
        label_names: Sequence[str] | Mapping[str, int] | None = None,
        num_labels: int | None = None,
        label_rate: float | None = None,
        background: int | str | None = None,
        crop_seconds: float | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_audio, for_engine = split(options)
        super().__init__(processor, config, **for_engine)
        settings = required_config(config, "aligning labels to frames")
        check_takes(config, "frame-classification", "labels")
        if options.get("truncation"):
            raise refusal("bad-option", "truncation cuts no labels", fix="use crop_seconds=")
        self._audio = AudioInput(
            processor, config, task="frame-classification", crop_seconds=crop_seconds, **for_audio
        )
        if self._audio.limits.is_fixed_size:
            detail = "the extractor gives every clip one size, so its frames cannot be timed"
            raise refusal("unsupported-extractor", detail)
        classes = Classes(
            config,
            label_column=label_column,
            label_names=label_names,
            num_labels=num_labels,
            problem_type=SINGLE,
        )
        self._size = max(classes.size or 0, setting(settings, "num_labels", 2))
        self._labels = FrameLabels(
            self._audio, classes.with_size(self._size), label_rate, background
        )

    def read(self, draft: Draft) -> FrameClassificationParts:
        audio = self._audio.read(draft)
        return FrameClassificationParts(audio, self._labels.read(draft, audio))

    def finish(self, parts: FrameClassificationParts, draft: Draft) -> dict[str, Any]:
        batch = parts.audio.pad()
        if parts.labels is None:
            return batch
        rows, width = batch[self._audio.key].shape[:2]
        shape = (rows, int(self._audio.geometry.frames(width)), self._size)
        check_size(shape, 8, "labels")
        labels = np.full(shape, IGNORE, np.int64)
        for vectors, ids in zip(labels, parts.labels.rows, strict=True):
            counted = np.flatnonzero(ids != IGNORE)
            vectors[counted] = ids[counted, None] == np.arange(self._size)
        is_for_a_model = draft.call.purpose != "inspect"
        if is_for_a_model and not self._audio.is_for_masked_model and (labels == IGNORE).any():
            detail = f"they are {(labels == IGNORE).mean():.0%} of this batch's frames"
            draft.findings.add("frames-in-loss", "labels", None, detail)
        return batch | {"labels": labels}

    def frame_lengths(self, batch: Mapping[str, Any]) -> Any:
        """For each row of a batch, how many of the model's output frames are not padding."""
        return self._audio.frames_in(batch)
