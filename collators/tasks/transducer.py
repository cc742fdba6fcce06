"""Speech recognition with a transducer: Parakeet's RNNT and TDT heads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.task import Task
from collators.padding.arrays import Array
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.clips import Clips
from collators.processors.tokens import Tokens
from collators.processors.transducer_target import TransducerTarget
from collators.protocols import Config
from collators.sampling.budget import padded_widths, products
from collators.sampling.lengths import in_chunks
from collators.text.decoding import check_own_batch, ids_in, ids_within
from collators.text.normalising import Normalise

if TYPE_CHECKING:
    from typing_extensions import Unpack


class TransducerParts(NamedTuple):
    audio: Clips
    labels: Tokens | None


class TransducerCollator(Task[TransducerParts]):
    """Batches audio and transcripts, raw or prepared, for an RNNT or TDT model.

    Labels are padded to the longest, with the id that the model's loss ignores. `decoder_input_ids`
    are the blank and then the labels. transformers 4.57 has no such model, so this needs a later
    release.

    Args:
        processor: The model's processor.
        config: The model or its config. It is required.
        text_column, label_column, normalise, max_length_labels: As for `CTCCollator`.
        options: Those of `Collator`, and those of `AudioInput`.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        text_column: str | None = None,
        label_column: str | None = None,
        normalise: Normalise | None = None,
        max_length_labels: int | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_audio, for_engine = split(options)
        super().__init__(processor, config, **for_engine)
        self._audio = AudioInput(processor, config, task="transducer", **for_audio)
        self._target = TransducerTarget(
            processor,
            config,
            self._audio.frontend.main,
            text_column=text_column,
            label_column=label_column,
            normalise=normalise,
            max_length_labels=max_length_labels,
            truncation=options.get("truncation", False),
        )

    def read(self, draft: Draft) -> TransducerParts:
        audio = self._audio.read(draft)
        return TransducerParts(audio, self._target.read(draft, audio))

    def finish(self, parts: TransducerParts, draft: Draft) -> dict[str, Any]:
        batch = super().finish(parts, draft)
        if parts.labels is not None:
            batch["decoder_input_ids"] = self._target.decoder_inputs(batch["labels"])
        return batch

    def decode(self, logits_or_ids: Any, batch: Mapping[str, Any] | None = None) -> list[str]:
        """One text for each row, from what `generate` or our Trainer gives, or from labels.

        Pass the `batch` that the model was given, so that what it wrote for the padding is left
        out.
        """
        rows = ids_in(logits_or_ids)
        if batch is not None:
            frames = self._audio.frames_in(batch).tolist()
            check_own_batch(len(rows), len(frames))
            rows = ids_within(logits_or_ids, frames)
        return list(map(self._target.decoder().labels, rows))

    def cells(self, dataset: Any) -> Array:
        """Each row's frames times tokens, as the lengths for a `BudgetBatchSampler`.

        A batch's logits have rows x frames x (tokens + 1) cells, each with a score for every
        token of the vocabulary. With these lengths, no batch has more cells than its budget.
        """
        sizes = [self._frames_and_tokens(rows) for rows in in_chunks(dataset)]
        frames, tokens = np.concatenate(sizes or [np.zeros((2, 0), np.int64)], axis=1)
        return products(frames, tokens + 1)

    def _frames_and_tokens(self, rows: list[Any]) -> Array:
        audio, draft = self._audio, Draft(rows, self.new_call("inspect", rows))
        if (seconds := audio.measure(draft)) is None:
            positions = audio.read(draft).positions
        else:  # From the headers. An extractor may give one position more than the time holds.
            positions = np.floor(seconds * audio.frontend.pace + 1e-6).astype(int) + (seconds > 0)
        frames = audio.geometry.frames(padded_widths(positions, audio.axis)) * (positions > 0)
        labels = self._target.read(draft)
        return np.stack([frames, 0 * frames if labels is None else labels.lengths])
