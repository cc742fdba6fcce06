"""One label, or one set of labels, for each clip."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.padding.fill import stack
from collators.padding.ragged import Ragged
from collators.protocols import Config, config_of
from collators.tasks.audio_base import AudioCollator, AudioOptions
from collators.tasks.classes import USUAL, Classes

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AudioClassificationCollator(AudioCollator):
    """Batches audio, raw or prepared, with class ids, class names or sets of them.

    Args:
        processor: The model's processor or feature extractor.
        config: The model's config.
        crop_seconds: Crop longer clips to this: at random in training, at the centre otherwise.
        label_column, label_names, num_labels, problem_type, sparse_labels: As for
            `ClassificationCollator`.
        options: Those of every audio collator.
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
        super().__init__(processor, config, **options)
        if crop_seconds is not None and not (
            isinstance(crop_seconds, Real) and 0 < float(crop_seconds) < 1e9
        ):
            raise refusal("bad-option", f"crop_seconds is {brief(crop_seconds)}; it must be > 0")
        self._crop = round(crop_seconds * self._frontend.rate) if crop_seconds else None
        self._label_column = label_column
        self._classes = Classes(
            config_of(config), label_names, num_labels, problem_type, sparse_labels
        )

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        self._read_audio(draft)
        self._keep_columns(draft, self._keep)
        if not self._classes.read_into(draft, self._label_column):
            self._expect_labels(draft, USUAL)

    def _longest_kept(self) -> float:
        return min(super()._longest_kept(), self._crop or np.inf)

    def _cropped(self, clips: Ragged) -> Ragged:
        if self._crop is None:
            return clips
        spare = np.maximum(clips.lengths - self._crop, 0)
        starts = self._randomness.generator().integers(spare + 1) if self._training else spare // 2
        rows = [row[at : at + self._crop] for row, at in zip(clips.rows, starts, strict=True)]
        return Ragged.of(clips.name, rows)

    def _finish(self, draft: Draft) -> dict[str, Any]:
        batch = self._pad_audio(draft)
        if labels := draft.columns.get("labels"):
            batch["labels"] = stack(labels)
        return batch
