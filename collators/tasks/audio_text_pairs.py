"""Contrastive training on clips and their captions: CLAP."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from collators.audio.frontends import LONGER, CroppingFrontend
from collators.conventions import TRANSCRIPT_COLUMNS
from collators.diagnostics.errors import refusal
from collators.engine.draft import Draft
from collators.engine.options import split, split_widths
from collators.engine.task import Task
from collators.processors.audio_input import AudioInput, AudioOptions
from collators.processors.clip_text import ClipText
from collators.processors.clips import Clips
from collators.processors.tokens import Tokens
from collators.processors.unserved import check_takes
from collators.protocols import Config, audio_config_of, setting

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AudioTextPairParts(NamedTuple):
    audio: Clips
    captions: Tokens


class AudioTextPairCollator(Task[AudioTextPairParts]):
    """Batches clips with their captions, raw or prepared, for CLAP's contrastive loss.

    A clip's features do not depend on the other clips in the batch. The batch has
    `return_loss=True`, without which the model computes no loss.

    Args:
        processor: The model's processor.
        config: The model or its config.
        text_column: The column of captions, if it is not `caption` and has no usual name.
        options: Those of `Collator` and of `AudioInput`. `max_length` and the other widths apply
            to the text.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        text_column: str | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        for_inputs, for_engine = split(options)
        for_audio, for_text = split_widths(for_inputs)
        super().__init__(processor, config, **for_engine)
        check_takes(config, "audio-text-pairs", "return_loss")
        # Without the config, whose attention mask is the text's.
        self._audio = AudioInput(processor, **for_audio)
        self._text = ClipText(
            processor,
            config,
            usual=(("caption",), TRANSCRIPT_COLUMNS),
            text_column=text_column,
            **for_text,
        )
        frontend = self._audio.frontend
        self._has_views = isinstance(frontend, CroppingFrontend) and frontend.views > 1
        self._is_fused = setting(audio_config_of(self.model_config), "enable_fusion")
        if self._has_views and self._is_fused is False:
            detail = 'the extractor has truncation="fusion", and the model has no fusion'
            raise refusal(
                "bad-option", detail, fix='load the extractor with truncation="rand_trunc"'
            )

    def read(self, draft: Draft) -> AudioTextPairParts:
        return AudioTextPairParts(self._audio.read(draft), self._text.read(draft))

    def finish(self, parts: AudioTextPairParts, draft: Draft) -> dict[str, Any]:
        batch = super().finish(parts, draft)
        if LONGER in batch and self._cannot_fuse(int(batch[LONGER].sum()), draft):
            batch[LONGER][:] = False  # The model then takes the view of the whole clip alone.
        return batch | {"return_loss": True}

    def _cannot_fuse(self, long_clips: int, draft: Draft) -> bool:
        if not self._has_views:
            return bool(self._is_fused)
        return draft.training and long_clips == 1  # The batch norm of the fusion needs two.
