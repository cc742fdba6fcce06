"""Has Whisper write recordings of any length."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count
from collators.engine.examining import examine
from collators.padding.arrays import Array
from collators.padding.pad import pad
from collators.processors.whisper_prompts import own_setting
from collators.protocols import extractor_of, tokenizer_of
from collators.speech import listening
from collators.speech.listening import Piece
from collators.speech.tape import Tape
from collators.tasks.speech_seq2seq import SpeechSeq2SeqCollator

_SHORTEST = 0.1  # Seconds. Less holds no word, and a decoder would make one up.
_STRETCH = 180  # Seconds of a long recording that are handed to `generate` at once.


class Writer:
    """Through a long recording, `generate` finds its own way by timestamps.

    Without them, Whisper often stops before a window's end, and the rest is lost.
    """

    def __init__(
        self,
        model: Any,
        processor: Any,
        rows: Sequence[Mapping[str, Any]],
        language: str | None,
        task: str | None,
    ) -> None:
        if not hasattr(model, "detect_language"):
            fix = "generate from the batches of collate.for_generation()"
            raise refusal("unsupported-model", "of the decoders, only Whisper is served", fix=fix)
        self._model, self._extractor = listening.own_copy(model), extractor_of(processor)
        self._collate = SpeechSeq2SeqCollator(
            processor, self._model, language=language, task=task, ignore=listening.IGNORED
        ).for_generation()
        self._rate, self._window = self._extractor.sampling_rate, self._extractor.n_samples
        language = language or _stated("language", processor, self._model)
        task = task or _stated("task", processor, self._model)
        self._settings = [
            {
                "language": own_setting(row, "language", language),
                "task": own_setting(row, "task", task),
            }
            for row in rows
        ]
        self._check_settings()

    def texts(self, tapes: list[Tape], budget: float, bar: Any) -> dict[int, str]:
        # One call of `generate` has one task, and timestamps for all rows or for none.
        groups: dict[tuple[str | None, bool], list[Tape]] = {}
        for tape in tapes:
            kind = (self._settings[tape.row]["task"], tape.samples > self._window)
            groups.setdefault(kind, []).append(tape)
        if any(is_long for _, is_long in groups):
            self._check_has_timestamps()
        size = max(int(budget * self._rate // self._window), 1)
        parts: dict[int, list[str]] = {tape.row: [] for tape in tapes}
        for (_, is_long), members in groups.items():
            pieces = self._audible_pieces(members, bar)
            while batch := list(islice(pieces, size)):
                for piece, text in zip(batch, self._written(batch, is_long), strict=True):
                    parts[piece.tape.row].append(text)
                    bar.update(len(piece.samples) / self._rate)
        return {row: " ".join(filter(None, texts)) for row, texts in parts.items()}

    def _check_settings(self) -> None:
        """Before any work, and under the sources' own numbers."""
        sound = {"audio": (np.ones(1, np.float32), self._rate)}
        draft = examine(self._collate, [sound | each for each in self._settings or [{}]])
        draft.findings.raise_errors(count(len(self._settings), "source"))

    def _check_has_timestamps(self) -> None:
        if getattr(self._model.generation_config, "no_timestamps_token_id", None) is None:
            detail = "a long recording takes timestamps, and its generation_config has none"
            fix = "load the GenerationConfig of the Whisper checkpoint that it was made from"
            raise refusal("bad-option", detail, fix=fix)

    def _audible_pieces(self, tapes: Iterable[Tape], bar: Any) -> Iterator[Piece]:
        for tape in tapes:
            for samples in _cut_at_pauses(tape, _STRETCH * self._rate, self._window):
                if len(samples) >= _SHORTEST * self._rate and samples.any():
                    yield Piece(tape, samples)
                else:
                    bar.update(len(samples) / self._rate)

    def _written(self, batch: list[Piece], is_long: bool) -> list[str]:
        import torch

        with torch.no_grad():
            self._detect_languages(batch)
            inputs = self._first_windows(batch) | (self._whole_features(batch) if is_long else {})
            # `generate` warns without a mask, though it hears all of a window either way.
            inputs.setdefault("attention_mask", torch.ones_like(inputs["input_features"][:, 0]))
            ids = self._model.generate(**inputs, do_sample=False, return_timestamps=is_long)
        return self._collate.decode(ids)

    def _detect_languages(self, batch: list[Piece]) -> None:
        """Once for each source, so that it cannot change from one piece to the next."""
        names = getattr(self._model.generation_config, "lang_to_id", None)
        firsts = {piece.tape.row: piece for piece in reversed(batch)}
        unknown = [piece for row, piece in firsts.items() if not self._settings[row]["language"]]
        if unknown and names and getattr(self._model.generation_config, "is_multilingual", True):
            by_id = {id_: name for name, id_ in names.items()}
            found = self._model.detect_language(self._first_windows(unknown)["input_features"])
            for piece, id_ in zip(unknown, found.tolist(), strict=True):
                self._settings[piece.tape.row]["language"] = by_id[id_]

    def _first_windows(self, batch: list[Piece]) -> dict[str, Any]:
        rows = [
            {"audio": (each.samples[: self._window], self._rate)} | self._settings[each.tape.row]
            for each in batch
        ]
        return listening.inputs_for(self._model, self._collate(rows))

    def _whole_features(self, batch: list[Piece]) -> dict[str, Any]:
        """Each piece's are made alone, since padded samples would change its last frames."""
        options = {"sampling_rate": self._rate, "truncation": False, "padding": "longest"}
        options["return_tensors"] = "pt"
        features = [self._extractor(each.samples, **options).input_features[0] for each in batch]
        values, mask, _ = pad(features, axis=1)
        return listening.inputs_for(self._model, {"input_features": values, "attention_mask": mask})


def _stated(name: str, processor: Any, model: Any) -> Any:
    """Fine-tuning recipes leave the language and the task in either place."""
    if not getattr(model.generation_config, "is_multilingual", True):
        return None
    holders = (model.generation_config, tokenizer_of(processor))
    return next(filter(None, (getattr(each, name, None) for each in holders)), None)


def _cut_at_pauses(tape: Tape, usual: int, window: int) -> Iterator[Array]:
    """Pieces of about `usual` samples. None is shorter than a window, unless the tape is."""
    start = 0
    while tape.samples - start > usual + window:
        samples = tape.read(start, start + usual)
        cut = _quietest(samples, usual - window, tape.rate // 100)
        yield samples[:cut]
        start += cut
    if start < tape.samples:
        yield tape.read(start, tape.samples)


def _quietest(samples: Array, after: int, frame: int) -> int:
    """The middle of the quietest 30 frames. A shorter quiet could be within a word."""
    frames = samples[after : after + (len(samples) - after) // frame * frame].reshape(-1, frame)
    power = np.convolve(np.square(frames).mean(axis=1), np.ones(30), "valid")
    return after + (int(power.argmin()) + 15) * frame
