"""Speech recognition with a CTC head: Wav2Vec2, HuBERT, WavLM and their kin."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.task import Task
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.clips import Clips
from collators.processors.ctc_target import CTCTarget
from collators.processors.label_widths import label_widths
from collators.processors.tokens import Tokens
from collators.protocols import Config
from collators.text.decoding import check_own_batch, ids_in
from collators.text.normalising import Normalise

if TYPE_CHECKING:
    from typing_extensions import Unpack


class CTCParts(NamedTuple):
    audio: Clips
    labels: Tokens | None


class CTCCollator(Task[CTCParts]):
    """Batches audio and transcripts, raw or prepared, for a CTC model.

    A row has audio and text, or `input_values` and `labels`. Each clip is normalised alone, the
    mask is given only to a model that takes one, and labels are padded with -100.

    Args:
        processor: The model's processor.
        config: The model or its config, from which its frames, vocabulary and blank are read.
        text_column: The column of transcripts, if it has no usual name.
        label_column: The column of token ids, if it is not `labels`.
        normalise: Applied to each transcript, such as `collators.text.normalise_transcript`.
        max_length_labels: The longest transcript that is accepted, in tokens.
        pad_to_multiple_of_labels: Round the labels' width up to a multiple of this.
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
        pad_to_multiple_of_labels: int | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_audio, for_engine = split(options)
        super().__init__(processor, config, **for_engine)
        self._audio = AudioInput(processor, config, task="ctc", **for_audio)
        widths = label_widths(options, max_length_labels, pad_to_multiple_of_labels)
        self._target = CTCTarget(
            processor,
            config,
            text_column=text_column,
            label_column=label_column,
            normalise=normalise,
            **widths,
        )

    def read(self, draft: Draft) -> CTCParts:
        audio = self._audio.read(draft)
        return CTCParts(audio, self._target.read(draft, audio))

    def frame_lengths(self, batch: Mapping[str, Any]) -> Any:
        """For each row of a batch, how many of the model's output frames are not padding."""
        return self._audio.frames_in(batch)

    def decode(self, logits_or_ids: Any, batch: Mapping[str, Any] | None = None) -> list[str]:
        """One text for each row, from the model's output or from Trainer's predictions.

        Pass the `batch` that the model was given, so that what it wrote for the padding is left
        out. That is not needed after `mask_padding`, or for the predictions of our Trainer.
        """
        decoder, rows = self._target.decoder(), ids_in(logits_or_ids)
        if batch is None:
            return list(map(decoder.prediction, rows))
        frames = self.frame_lengths(batch).tolist()
        if logits_or_ids is batch.get("labels"):  # Their double letters are real.
            return list(map(decoder.labels, rows))
        check_own_batch(len(rows), len(frames))
        return [decoder.prediction(row[:own]) for row, own in zip(rows, frames, strict=True)]
