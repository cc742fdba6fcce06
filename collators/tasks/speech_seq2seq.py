"""Speech recognition and translation with a decoder: Whisper first."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from collators.audio.frontends import LogMelFrontend
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.watching import WATCH
from collators.probes.losses import shifts_labels_twice
from collators.probes.subject import Subject
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.clips import Clips
from collators.processors.label_widths import label_widths
from collators.processors.speech_target import SpeechTarget
from collators.processors.tokens import Tokens
from collators.processors.unserved import check_takes_no_prompt
from collators.protocols import Config, setting
from collators.tasks.generating import Generative
from collators.text.decoding import ids_in
from collators.text.normalising import Normalise

if TYPE_CHECKING:
    from typing_extensions import Unpack

_UPGRADE = "upgrade transformers, or take the loss yourself with Trainer's compute_loss_func"


class SpeechSeq2SeqParts(NamedTuple):
    audio: Clips
    labels: Tokens | None


class SpeechSeq2SeqCollator(Generative[SpeechSeq2SeqParts]):
    """Batches audio and transcripts, raw or prepared, for Whisper or another speech decoder.

    Labels come out as the model was trained: no start token, then language and task, a leading
    space, the text and the end token.

    Args:
        processor: The model's processor.
        config: The model's config.
        language: Such as `"en"` or `"english"`, for rows without a `language` column. By
            default, the tokenizer's setting. For SeamlessM4T it is the language of the text.
        task: `"transcribe"` or `"translate"`, for rows without a `task` column. By default, the
            tokenizer's setting.
        timestamps: Train with timestamps: those written in the text, as in `<|1.20|>`, or else
            one pair around the whole clip.
        prompt_column: The column of what was said before each clip, if it is not `previous_text`.
            Whisper reads that text, and does not learn it.
        text_column, label_column, normalise, max_length_labels, pad_to_multiple_of_labels: As for
            `CTCCollator`.
        options: Those of `Collator`, and those of `AudioInput`.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        language: str | None = None,
        task: str | None = None,
        timestamps: bool = False,
        text_column: str | None = None,
        label_column: str | None = None,
        prompt_column: str | None = None,
        normalise: Normalise | None = None,
        max_length_labels: int | None = None,
        pad_to_multiple_of_labels: int | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_audio, for_engine = split(options)
        super().__init__(processor, config, **for_engine)
        check_takes_no_prompt(self.model_config, processor)
        self._audio = AudioInput(processor, config, task="speech-seq2seq", **for_audio)
        frontend = self._audio.frontend
        masks_features = setting(self.model_config, "apply_spec_augment")
        if masks_features and isinstance(frontend, LogMelFrontend):
            frontend.add_mask()
        self._shifts_twice = False
        if not isinstance(frontend, LogMelFrontend):  # Whisper's loss is known to be sound.
            subject = Subject.of(None, config, "speech-seq2seq")
            self._shifts_twice = bool(subject.ask(shifts_labels_twice, frontend.main))
        self._target = SpeechTarget(
            processor,
            config,
            language=language,
            task=task,
            timestamps=timestamps,
            text_column=text_column,
            label_column=label_column,
            prompt_column=prompt_column,
            normalise=normalise,
            **label_widths(options, max_length_labels, pad_to_multiple_of_labels),
        )

    def read(self, draft: Draft) -> SpeechSeq2SeqParts:
        audio = self._audio.read(draft)
        labels = None if self.with_answers else self._target.read(draft, audio)
        if labels is None:
            self._generation_inputs(draft)  # So that an unknown language is its row's fault.
        elif self._shifts_twice:
            detail = "the model's loss shifts them a second time, so it learns to skip a token"
            draft.findings.add("loss-mismatch", labels.name, None, detail, _UPGRADE)
        return SpeechSeq2SeqParts(audio, labels)

    def finish(self, parts: SpeechSeq2SeqParts, draft: Draft) -> dict[str, Any]:
        batch = super().finish(parts, draft)
        if parts.labels is None:
            batch |= self._generation_inputs(draft)
        return batch

    def _generation_inputs(self, draft: Draft) -> dict[str, Any]:
        """Without labels, nothing else tells `generate` or our Trainer a row's language."""
        watch = WATCH.get()
        is_for_trainer = watch is not None and watch.purpose == "evaluate"
        if not (self.with_answers or is_for_trainer):
            return {}
        return self._target.generation_inputs(draft, as_ids=is_for_trainer)

    def decode(self, logits_or_ids: Any, batch: Any = None) -> list[str]:
        """One text for each row, from generated ids or from labels. `batch` is not needed."""
        return list(map(self._target.decoder().labels, ids_in(logits_or_ids)))
