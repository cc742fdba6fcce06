"""A task for finished batches that none of the others can read."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from collators.audio.frames import Geometry
from collators.conventions import IGNORE
from collators.diagnostics.errors import CollationError
from collators.engine.draft import Draft
from collators.engine.parts import Part
from collators.engine.task import Task
from collators.padding.columns import read_ids
from collators.processors import next_tokens
from collators.processors.audio_input import AudioInput
from collators.processors.classes import Classes
from collators.processors.clips import Clips
from collators.processors.ctc_target import CTCTarget
from collators.processors.speech_target import SpeechTarget
from collators.processors.text_input import TextInput
from collators.processors.text_target import TextTarget
from collators.processors.tokens import Tokens
from collators.protocols import Config, extractor_of, tokenizer_of
from collators.text import rules
from collators.text.ctc import check_feasible
from collators.text.vocabulary import Vocabulary

AUDIO_KEYS = ("input_features", "input_values")


class BatchParts(NamedTuple):
    audio: Clips | None
    text: Tokens | None
    labels: Part | None


class AnyBatch(Task[BatchParts]):
    """Reads a finished batch that no task of ours can, with whichever processors can be built.

    That is a batch of both audio and text, or one whose tokenizer or extractor was not given.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None,
        task: str | None,
        keys: Collection[str],
        mask_key: str,
    ) -> None:
        super().__init__(processor, config)
        self._task = task
        self.audio = self.text = None
        has_tokenizer = tokenizer_of(processor) is not None
        if extractor_of(processor) is not None and any(key in keys for key in AUDIO_KEYS):
            with suppress(CollationError):  # An extractor that we cannot use is no batch's fault.
                self.audio = AudioInput(processor, config, mask_key=mask_key)
        if has_tokenizer and "input_ids" in keys:
            self.text = TextInput(processor, config)
        self.target: CTCTarget | SpeechTarget | TextTarget | Classes | None = None
        if task == "ctc":
            self.target = CTCTarget(processor, config)
        elif task == "speech-seq2seq" and has_tokenizer:
            self.target = SpeechTarget(processor, config)
        elif task == "seq2seq" and has_tokenizer:
            self.target = TextTarget(processor, config)
        elif task in ("classification", "audio-classification"):
            self.target = Classes(config)

    def read(self, draft: Draft) -> BatchParts:
        audio = self.audio.read(draft) if self.audio else None
        text = self._read_text(draft) if "input_ids" in draft.keys else None
        labels: Part | None = None
        if isinstance(self.target, CTCTarget):
            labels = self.target.read(draft, audio)
            if labels and audio is None and self.model_config is not None:
                self._check_feasible(labels, draft)
        elif self.target is not None:
            labels = self.target.read(draft)
        return BatchParts(audio, text, labels)

    def _read_text(self, draft: Draft) -> Tokens | None:
        findings, values = draft.findings, draft.values("input_ids")
        if isinstance(values[0], list):  # Choices, of which nothing is known without a tokenizer.
            return None
        if self.text is None:
            vocabulary = Vocabulary.without_tokenizer(self.model_config)
            text = Tokens("input_ids", read_ids("input_ids", values, findings))
            rules.check_range(text.ids, vocabulary.size, findings)
        else:
            vocabulary = self.text.vocabulary
            text = self.text.settle(draft, self.text.read_ids(draft), wrapped=False)
        if self._task == "causal-lm":
            next_tokens.add_labels(draft, text, vocabulary)
            next_tokens.check_targets(draft, text, vocabulary)
        elif self._task in ("masked-lm", "token-classification") and "labels" in draft.keys:
            labels = read_ids("labels", draft.values("labels"), findings)
            rules.check_range(
                text.add("labels", labels, findings), vocabulary.size, findings, IGNORE
            )
            if (labels.flat == IGNORE).all():
                rules.check_has_targets(labels, findings)
        return text

    def _check_feasible(self, labels: Tokens, draft: Draft) -> None:
        """Without the extractor, a clip's first axis is taken for its time."""
        if key := draft.first(*AUDIO_KEYS):
            lengths = np.array(list(map(len, draft.values(key))))
            frames = Geometry.of(self.model_config).frames(lengths)
            check_feasible(
                labels.ids, frames, lambda row: f"its length of {lengths[row]:,}", draft.findings
            )
