"""Speech synthesis with a spectrogram as the target: SpeechT5."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from collators.audio.targets import TargetExtractor
from collators.conventions import IGNORE, TRANSCRIPT_COLUMNS
from collators.diagnostics.errors import check_count, refusal
from collators.engine.draft import Draft
from collators.engine.options import split, split_widths
from collators.engine.parts import Values
from collators.engine.task import Task
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.clip_text import ClipText
from collators.processors.clips import Clips
from collators.processors.speakers import Speakers
from collators.processors.tokens import Tokens
from collators.processors.unserved import check_takes
from collators.protocols import Config, setting
from collators.text.normalising import Normalise

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Corpora for synthesis have these beside the text, with numbers and abbreviations spelt out.
_AS_SPOKEN = ("normalized_text", "normalised_text", "text_normalized")
_SHORTER = (
    'cut the recording and its text with collators.speech.segment, or use on_error="skip"; '
    "max_length and max_length_labels can be raised only up to the model's own positions"
)


class TextToSpeechParts(NamedTuple):
    audio: Clips
    text: Tokens
    speakers: Values | None


class TextToSpeechCollator(Task[TextToSpeechParts]):
    """Batches text with the speech to learn and its speaker, raw or prepared, for SpeechT5.

    `labels` are log-mel frames, padded with -100 to a multiple of the reduction factor. No frame
    is cut off.

    Args:
        processor: The model's processor.
        config: The model or its config.
        text_column: The column of text. By default `normalized_text`, or else a usual name.
        speaker_column: The column of x-vectors, if it is not `speaker_embeddings`.
        normalise: Applied to each text, such as one that spells out numbers.
        max_length_labels: The longest clip that is accepted, in frames.
        options: Those of `Collator` and of `AudioInput`. `max_length` and the other widths apply
            to the text.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        text_column: str | None = None,
        speaker_column: str | None = None,
        normalise: Normalise | None = None,
        max_length_labels: int | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_inputs, for_engine = split(options)
        for_audio, for_text = split_widths(for_inputs)
        super().__init__(processor, config, **for_engine)
        check_takes(config, "text-to-speech", "speaker_embeddings")
        is_cut = for_text.get("truncation") or "crop_seconds" in for_audio
        if is_cut or for_text.get("padding_side") == "left":
            detail = "text and speech are aligned from their start, and neither can be cut alone"
            raise refusal(
                "bad-option", detail, fix="leave out truncation, crop_seconds and padding_side"
            )
        check_count("max_length_labels", max_length_labels)
        factor = setting(self.model_config, "reduction_factor", 2)
        positions = setting(self.model_config, "max_speech_positions", 0)
        longest = min(filter(None, (max_length_labels, factor * positions)), default=None)
        is_fixed = for_text.get("padding") == "max_length" and max_length_labels is not None
        self._audio = AudioInput(
            TargetExtractor(processor),
            key="labels",
            mask_key="decoder_attention_mask",
            pad_value=IGNORE,
            padding="max_length" if is_fixed else True,
            max_length=longest,
            pad_to_multiple_of=factor,
            **for_audio,
        )
        self._text = ClipText(
            processor,
            config,
            usual=(_AS_SPOKEN, TRANSCRIPT_COLUMNS),
            text_column=text_column,
            normalise=normalise,
            **for_text | {"padding_side": "right"},
        )
        self._audio.limits = replace(self._audio.limits, fix=_SHORTER)
        self._text.too_long_fix = _SHORTER
        self._speakers = Speakers(self.model_config, speaker_column)

    def read(self, draft: Draft) -> TextToSpeechParts:
        # The model makes these of the labels.
        draft.set_aside(["decoder_attention_mask", "stop_labels"])
        audio, speakers = self._audio.read(draft), self._speakers.read(draft)
        return TextToSpeechParts(audio, self._text.read(draft), speakers)
