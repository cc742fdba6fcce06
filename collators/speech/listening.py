"""Runs a model over recordings of any length, in batches that change no result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from collators.detection import likely_task
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.wording import brief, listing
from collators.padding.arrays import Array, is_tensor
from collators.probes.witness import twin_of
from collators.processors.audio_input import AudioInput
from collators.processors.ctc_target import CTCTarget
from collators.protocols import base_model, masks_padding, without_plain_wrappers
from collators.speech.cutting import runs_in
from collators.speech.tape import Tape
from collators.tasks.ctc import CTCCollator

WHOLE = 30  # Seconds. A shorter recording is heard in one piece.
_STEP, _CONTEXT = 16, 2  # Seconds that are kept of each piece, and that it hears on each side.
_LONG_SILENCE, _MARGIN = 3, 0.5  # Seconds: one that is heard apart, and what speech keeps of it.
_QUIET = 1e-3  # Of the loudest frame's power.
# These are about training, or about a piece that the user never chose.
IGNORED = ("silent-audio", "extreme-padding", "loud-audio", "labels-not-found")


class Piece(NamedTuple):
    """Some samples of a tape. `frames` are those of the model's output that count."""

    tape: Tape
    samples: Array
    frames: slice = slice(None)


def task_of(model: Any, served: Sequence[str]) -> str:
    if not hasattr(model, "named_modules"):
        raise refusal("bad-option", f"model is {brief(model)}; it takes a loaded model")
    if (task := likely_task(model=model)) not in served:
        detail = f"{type(base_model(model)).__name__} has no head for {listing(served)}"
        raise refusal("unsupported-model", detail, fix="load a speech recogniser of that kind")
    return cast(str, task)


def own_copy(model: Any) -> Any:
    """A model in evaluation mode that shares the user's weights, and does not hear padding."""
    from collators.training.masking import mask_padding

    twin = twin_of(without_plain_wrappers(model))
    with suppress(CollationError):  # It is not for models that take features.
        mask_padding(twin)
    return twin


def _weights_of(model: Any) -> Any:
    return next(each for each in model.parameters() if each.is_floating_point())


def inputs_for(model: Any, batch: dict[str, Any]) -> dict[str, Any]:
    weights = _weights_of(model)

    def moved(value: Any) -> Any:
        return value.to(weights.device, weights.dtype if value.is_floating_point() else None)

    return {key: moved(value) if is_tensor(value) else value for key, value in batch.items()}


def _in_batches(pieces: Iterable[Piece], budget: int) -> Iterator[list[Piece]]:
    """The pieces in their order, in batches of at most `budget` samples with their padding."""
    batch: list[Piece] = []
    longest = 0
    for piece in pieces:
        cost = len(piece.samples)
        if batch and max(longest, cost) * (len(batch) + 1) > budget:
            yield batch
            batch, longest = [], 0
        batch.append(piece)
        longest = max(longest, cost)
    if batch:
        yield batch


class CTCListener:
    """Gives a CTC model's logits for a whole recording, a few seconds at a time.

    Attributes:
        step: The seconds from one frame to the next.
    """

    def __init__(self, model: Any, processor: Any) -> None:
        self._model = own_copy(model)
        self._collate = CTCCollator(processor, self._model, ignore=IGNORED).for_evaluation()
        audio, self.target = cast(tuple[AudioInput, CTCTarget], self._collate.held_processors)
        self.decoder, self.rate = self.target.decoder(), audio.frontend.rate
        self.step = audio.geometry.stride / audio.frontend.pace
        self._hop = round(self.step * self.rate)
        # Extractors of features make nothing of a clip that has only one frame.
        one_frame = audio.geometry.shortest_input(1) * self.rate / audio.frontend.pace
        self._shortest = one_frame if audio.limits.takes_samples else one_frame + 0.05 * self.rate

    def can_hear(self, tape: Tape) -> bool:
        return bool(tape.samples >= self._shortest)

    def logits(
        self, tapes: Sequence[Tape], budget: float, bar: Any
    ) -> Iterator[tuple[Tape, Iterator[Any]]]:
        """Each tape that is long enough to be heard, with its logits in consecutive parts."""
        heard = self._heard((piece for tape in tapes for piece in self._pieces(tape)), budget, bar)
        for tape, parts in groupby(heard, key=lambda each: each[0]):
            yield tape, (logits for _, logits in parts)

    def _heard(
        self, pieces: Iterable[Piece], budget: float, bar: Any
    ) -> Iterator[tuple[Tape, Any]]:
        samples = 0 if self._hears_its_mates() else round(budget * self.rate)
        for batch in _in_batches(pieces, samples):
            logits = self._logits_of([piece.samples for piece in batch])
            for piece, own in zip(batch, logits, strict=True):
                bar.update(len(own[piece.frames]) * self.step)
                yield piece.tape, own[piece.frames]

    def _logits_of(self, clips: list[Array]) -> list[Any]:
        import torch

        inputs = self._collate([{"audio": (samples, self.rate)} for samples in clips])
        # Under transformers 4, Wav2Vec2 draws for layer drop even in evaluation.
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            logits = self._model(**inputs_for(self._model, inputs)).logits.float().cpu()
        lengths = self._collate.frame_lengths(inputs).tolist()
        return [padded[:length] for padded, length in zip(logits, lengths, strict=True)]

    def _pieces(self, tape: Tape) -> Iterator[Piece]:
        if tape.seconds <= WHOLE:
            if self.can_hear(tape):
                yield Piece(tape, tape.read(0, tape.samples))
            return
        # In whole frames, so that those of one piece go on where those of the last have ended.
        step, context = round(_STEP / self.step), round(_CONTEXT / self.step)
        for first in range(0, tape.samples // self._hop, step):
            start, stop = max(first - context, 0), first + step + context
            samples = tape.read(start * self._hop, stop * self._hop)
            is_last = stop * self._hop >= tape.samples
            kept = slice(first - start, None if is_last else first - start + step)
            yield from self._apart_from_silence(Piece(tape, samples, kept))
            if is_last:
                return

    def _apart_from_silence(self, piece: Piece) -> Iterator[Piece]:
        """A model that normalises over time garbles a little speech in a long silence.

        The quiet parts are heard too, by themselves, since they may hold a distant speaker.
        """
        margin, hop = round(_MARGIN / self.step), self._hop
        total = len(piece.samples) // hop
        first, last, _ = piece.frames.indices(total)
        edges = _edges_of_silence(piece.samples, hop, round(_LONG_SILENCE / self.step), margin)
        if not edges:
            yield piece
            return
        for start, stop in pairwise([0, *edges, total]):
            if max(start, first) < min(stop, last):
                heard_from = max(start - margin // 2, 0)
                samples = piece.samples[heard_from * hop : (stop + margin // 2) * hop]
                kept = slice(max(start, first) - heard_from, min(stop, last) - heard_from)
                yield Piece(piece.tape, samples, kept)

    def _hears_its_mates(self) -> bool:
        """Whether padding changes a clip's logits, as it does through Wav2Vec2-BERT's adapter."""
        if masks_padding(self._model):
            return False
        noise = np.random.default_rng(0).uniform(-0.5, 0.5, self.rate).astype(np.float32)
        # An adapter's stride hides the padding from clips of some lengths.
        clips = [noise, *(noise[: self.rate // 2 + n * self._hop // 2] for n in range(3))]
        together = self._logits_of(clips)
        limit = max(1e-3, 8 * _precision_of(self._model))
        for clip, batched in zip(clips[1:], together[1:], strict=True):
            (alone,) = self._logits_of([clip])
            if (batched - alone).abs().max() > limit * alone.abs().max():
                return True
        return False


def _precision_of(model: Any) -> float:
    import torch

    return float(torch.finfo(_weights_of(model).dtype).eps)


def _edges_of_silence(samples: Array, hop: int, least: int, margin: int) -> list[int]:
    """The frames at which to cut: `margin` within each end of a silence of `least` frames."""
    power = samples[: len(samples) // hop * hop].reshape(-1, hop).var(axis=1)
    edges = []
    for start, stop in runs_in(power < _QUIET * power.max()):
        if stop - start >= least:
            if start > 0:
                edges.append(start + margin)
            if stop < len(power):
                edges.append(stop - margin)
    return edges
