"""Takes a finished batch apart into the prepared rows that a collator reads.

What is wrong with the padding itself is found on the way. The collator's rules find the rest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from collators.audit import padded_speech, padded_tokens
from collators.audit.any_batch import AUDIO_KEYS
from collators.audit.cells import cut, is_shaped_like, trailing
from collators.audit.padded_audio import real_features, real_samples, real_target
from collators.audit.padded_fields import real_along
from collators.conventions import IGNORE
from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator
from collators.engine.rows import rows_from
from collators.engine.schema import Schema
from collators.padding.arrays import Array
from collators.processors.audio_input import AudioInput
from collators.processors.ctc_target import CTCTarget
from collators.processors.frame_labels import FrameLabels
from collators.processors.speech_target import SpeechTarget
from collators.processors.text_input import TextInput
from collators.processors.text_target import TextTarget
from collators.processors.transducer_target import TransducerTarget
from collators.tasks.speech_pretraining import SpeechPretrainingCollator
from collators.text.vocabulary import Vocabulary

P = TypeVar("P")
Rows = list[dict[str, Any]]

_DECODER_KEYS = ("labels", "decoder_input_ids", "decoder_attention_mask")
_ANSWER_KEYS = ("start_positions", "end_positions")
_BY_CLIP = ("speaker_embeddings", "is_longer")
_AUDIO_WORDS = ("feature", "audio", "value", "padding")


def audio_mask_key(keys: Mapping[str, Any]) -> str:
    """Beside token ids, the mask over the audio goes by another name."""
    if "input_ids" not in keys:
        return "attention_mask"
    named = (key for key in keys if "mask" in key and any(word in key for word in _AUDIO_WORDS))
    return next(named, "audio_attention_mask")


class Unpadding:
    """One batch, as the processors of the collator that will judge it understand its keys."""

    def __init__(
        self,
        batch: Mapping[str, Any],
        arrays: dict[str, Any],
        collator: Collator,
        task: str | None,
        findings: Findings,
    ) -> None:
        self._batch = batch
        self._arrays = arrays
        self._processors = collator.held_processors
        self._task = task
        self._masks_spans = isinstance(collator, SpeechPretrainingCollator)
        self._findings = findings
        self._config = getattr(collator, "model_config", None)
        self._columns: dict[str, Sequence[Any]] = {key: list(each) for key, each in arrays.items()}
        self._restarts: list[Array] = []
        self._aligned: list[str] = []

    def rows(self) -> tuple[Rows, list[int]]:
        """The rows, and the batch's row that each came from. A packed row gives several."""
        self._use_usual_ignore()
        readers = [each for each in self._processors if isinstance(each, AudioInput)]
        for audio in readers:
            self._unpad_audio(audio.key, audio.mask_key, audio)
        if readers and readers[0].key in self._arrays:
            self._unpad_frames(readers[0])
        if not readers:
            for key in AUDIO_KEYS:
                self._unpad_audio(key, audio_mask_key(self._arrays), None)
        if "input_ids" in self._arrays and self._arrays["input_ids"].ndim == 2:
            self._unpad_tokens()
        elif "input_ids" in self._arrays:
            self._unpad_choices()
        if "labels" not in self._aligned and _are_sequences(self._arrays.get("labels")):
            self._unpad_targets()
        for each in self._processors:
            if isinstance(each, Schema):
                self._unpad_fields(each)
        return self._unpacked(rows_from(self._columns))

    def _held(self, kind: type[P]) -> P | None:
        return next((each for each in self._processors if isinstance(each, kind)), None)

    @property
    def _vocabulary(self) -> Vocabulary:
        text = self._held(TextInput)
        return text.vocabulary if text else Vocabulary.without_tokenizer(self._config)

    def _use_usual_ignore(self) -> None:
        """A collator may have been told to mark what the loss ignores with another number."""
        for each in self._processors:
            mark = each.padding.ignored if isinstance(each, (TextInput, TextTarget)) else IGNORE
            if mark != IGNORE and mark < 0 and "labels" in self._arrays:
                labels = self._arrays["labels"]
                self._arrays["labels"] = np.where(labels == mark, IGNORE, labels)

    def _unpad_audio(self, key: str, mask_key: str, audio: AudioInput | None) -> None:
        if key not in self._arrays:
            return
        values, mask = self._arrays[key], self._arrays.get(mask_key)
        self._columns.pop(mask_key, None)
        if audio is not None and audio.pad_value:
            self._columns[key] = real_target(values, mask, audio, self._findings)
        elif values.ndim == 2:
            real = real_samples(key, values, mask_key, mask, audio, self._findings)
            self._columns[key] = cut(values, real)
        else:
            self._columns[key] = real_features(values, mask, audio)

    def _unpad_frames(self, audio: AudioInput) -> None:
        """Whatever has a value for each of the model's output frames."""
        arrays, findings = self._arrays, self._findings
        has_labels = self._held(FrameLabels) is not None and "labels" in arrays
        if not (has_labels or self._masks_spans) or arrays[audio.key].ndim < 2:
            return
        real = padded_speech.real_frames(arrays[audio.key], self._columns[audio.key], audio)
        if self._masks_spans:
            padded_speech.check_masked_spans(arrays, real, findings)
            return
        has_mask = audio.mask_key in arrays
        if labels := padded_speech.real_frame_labels(arrays["labels"], real, has_mask, findings):
            self._columns["labels"] = labels
        else:
            del self._columns["labels"], arrays["labels"]

    def _unpad_tokens(self) -> None:
        arrays, findings = self._arrays, self._findings
        real = padded_tokens.real_positions(arrays, self._vocabulary, findings)
        self._columns.pop("attention_mask", None)
        has_target = self._held(TextTarget) or self._held(SpeechTarget) or self._held(CTCTarget)
        # What belongs to the audio or its speaker may be as wide as the text by chance.
        apart = [each.key for each in self._processors if isinstance(each, AudioInput)]
        apart += _BY_CLIP
        if has_target or self._task in ("seq2seq", "classification"):
            apart += _DECODER_KEYS
        for key in self._columns:
            if key not in apart and getattr(arrays[key], "shape", ())[:2] == real.shape:
                self._aligned.append(key)
        self._columns.update({key: cut(arrays[key], real) for key in self._aligned})
        labels = arrays.get("labels")
        if labels is not None and _are_sequences(labels):
            if "labels" in self._aligned:
                padded_tokens.check_padding_is_ignored(labels, real, findings)
            elif self._task in ("causal-lm", "masked-lm", "token-classification"):
                is_shaped_like(labels, "labels", arrays["input_ids"], "input_ids", findings)
                del self._columns["labels"], arrays["labels"]
        for key in _ANSWER_KEYS:
            if key in arrays and np.ndim(arrays[key]) == 1:  # They count from the padding's start.
                self._columns[key] = list(arrays[key] - real.argmax(axis=1))
        restarts = padded_tokens.restarts_in(arrays, real)
        if restarts.any():
            padded_tokens.check_packing(arrays, self._batch, restarts, self._config, findings)
            self._restarts = cut(restarts, real)

    def _unpad_choices(self) -> None:
        shape = self._arrays["input_ids"].shape
        rows, choices = shape[:2]
        keys = [key for key, each in self._arrays.items() if getattr(each, "shape", ()) == shape]
        flat = {key: self._arrays[key].reshape(rows * choices, -1) for key in keys}
        found = Findings()
        real = padded_tokens.real_positions(flat, self._vocabulary, found)
        self._findings.adopt(found, np.repeat(np.arange(rows), choices).tolist())
        for key in keys:
            entries = cut(flat[key], real)
            self._columns[key] = [entries[at : at + choices] for at in range(0, len(real), choices)]
        self._columns.pop("attention_mask", None)

    def _unpad_targets(self) -> None:
        labels, findings = self._arrays["labels"], self._findings
        if ctc := self._held(CTCTarget):
            real = padded_tokens.real_targets(labels, ctc.blank, findings)
        elif transducer := self._held(TransducerTarget):
            real = padded_speech.real_transducer_labels(self._arrays, transducer, findings)
        elif target := self._held(TextTarget) or self._held(SpeechTarget):
            pad, is_token = target.vocabulary.pad, target.vocabulary.pad_is_token
            real = padded_tokens.real_targets(labels, pad, findings, pad_is_token=is_token)
            real[:, 0] = True  # A row without targets is still a row.
        else:
            real = ~trailing(labels == IGNORE)
        self._columns.pop("decoder_attention_mask", None)
        for key in ("labels", "decoder_input_ids"):
            if key in self._arrays and self._arrays[key].shape == labels.shape:
                self._columns[key] = cut(self._arrays[key], real)
            else:
                self._columns.pop(key, None)

    def _unpad_fields(self, schema: Schema) -> None:
        fields = {key: field for key, field in schema.fields.items() if key in self._arrays}
        shown = {
            name: real_along(name, axis, fields, self._arrays) for name, axis in schema.axes.items()
        }
        for key, field in fields.items():
            rows = list(self._arrays[key])
            for along, name in field.ragged.items():
                if (real := shown[name]) is not None and along < rows[0].ndim:
                    rows = [
                        row.compress(cells, along) for row, cells in zip(rows, real, strict=True)
                    ]
            self._columns[key] = rows

    def _unpacked(self, rows: Rows) -> tuple[Rows, list[int]]:
        if not self._restarts:
            return rows, list(range(len(rows)))
        sequences, owners = [], []
        for owner, (row, restarts) in enumerate(zip(rows, self._restarts, strict=True)):
            pieces = {key: np.split(row[key], np.flatnonzero(restarts)) for key in self._aligned}
            found = [row | each for each in rows_from(pieces)]
            if len(found) > 1 and np.all(found[-1].get("labels", 0) == IGNORE):
                del found[-1]  # What fills the row up to its width.
            sequences += found
            owners += [owner] * len(found)
        return sequences, owners


def _are_sequences(labels: Array | None) -> bool:
    return labels is not None and labels.ndim == 2 and labels.dtype.kind in "iu"
