"""What is wrong with the finished targets of a transducer, a frame head or pre-training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from collators.audit.cells import flag, trailing
from collators.conventions import IGNORE
from collators.diagnostics.catalogue import reworded
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array
from collators.processors.audio_input import AudioInput
from collators.processors.transducer_target import TransducerTarget

_OTHER_FILLER = reworded(
    "padding-in-loss",
    cause="the model finds a row's length by one id, and takes any other padding for tokens",
)
_NOT_FROM_LABELS = reworded(
    "decoder-inputs-unshifted",
    headline="{field} is not the blank and then the labels",
    cause="the model scores each label after the one before it, and does not shift them itself",
    fix="put config.blank_token_id before each row's labels, as TransducerCollator does",
)
_ZEROS_AS_CLASS = reworded(
    "padding-in-loss",
    cause="a frame head learns each frame of padding as class 0",
    fix="pad with -100, and use collators.training.Trainer or mask_padding",
)
_MASK_ON_PADDING = reworded(
    "padding-in-loss",
    cause="the loss counts every masked frame, so the model learns to predict padding",
    fix="draw spans within each clip's own frames, as SpeechPretrainingCollator does",
)


def real_transducer_labels(
    arrays: Mapping[str, Array], target: TransducerTarget, findings: Findings
) -> Array:
    labels, inputs = arrays["labels"], arrays.get("decoder_input_ids")
    padding = trailing(np.isin(labels, target.likely_fillers))
    for row in np.flatnonzero((wrong := padding & (labels != target.filler)).any(axis=1)).tolist():
        detail = f"it is padded with {labels[row][wrong[row]][0]}"
        fix = f"pad the labels with {target.filler}, as TransducerCollator does"
        findings.add(_OTHER_FILLER, "labels", row, detail, fix)
    expected = target.decoder_inputs(labels)
    if inputs is None or inputs.shape != expected.shape:
        found = "the batch has none" if inputs is None else f"its shape is {inputs.shape}"
        findings.add(_NOT_FROM_LABELS, "decoder_input_ids", None, found)
    else:
        differs = (inputs != expected) & np.insert(~padding, 0, True, axis=1)
        flag(findings, _NOT_FROM_LABELS, "decoder_input_ids", differs, "it differs at {}")
    return ~padding


def real_frames(padded: Array, clips: Sequence[Any], audio: AudioInput) -> Array:
    """For each of the model's output frames, whether it is its clip's own."""
    own = audio.geometry.frames(np.array(list(map(len, clips))))
    return np.asarray(np.arange(int(audio.geometry.frames(padded.shape[1]))) < own[:, None])


def real_frame_labels(
    labels: Array, real: Array, has_mask: bool, findings: Findings
) -> list[Array] | None:
    """Each clip's one-hot labels, or None if they are not those of the model's frames."""
    if not _has_its_frames("labels", labels, 3, real, findings):
        return None
    is_ignored = np.asarray((labels == IGNORE).all(axis=2))
    is_counted = ~real & ~is_ignored
    if not has_mask:  # Then a clip's end is a guess: it may close with silence that has a class.
        is_counted &= ~labels.any(axis=2)
    flag(findings, _ZEROS_AS_CLASS, "labels", is_counted, "it has {} of padding that are not -100")
    rows = [row[cells] for row, cells in zip(labels, real, strict=True)]
    # Zeros at a row's end are its padding, and no labels of its own.
    return [np.where(trailing(~row.any(axis=1)[None]).T, IGNORE, row) for row in rows]


def check_masked_spans(arrays: Mapping[str, Any], real: Array, findings: Findings) -> None:
    for key, rank in (("mask_time_indices", 2), ("sampled_negative_indices", 3)):
        if key not in arrays:
            detail = "without it, the model gives no loss"
            findings.add("missing-key", key, None, detail, "use SpeechPretrainingCollator")
            return
        if not _has_its_frames(key, arrays[key], rank, real, findings):
            return
    masked, negatives = arrays["mask_time_indices"] != 0, arrays["sampled_negative_indices"]
    flag(findings, _MASK_ON_PADDING, "mask_time_indices", masked & ~real, "it masks {} of padding")
    for row in np.flatnonzero(~masked.any(axis=1)).tolist():
        fix = "mask at least one span of each clip"
        findings.add("nothing-to-learn", "mask_time_indices", row, "no frame is masked", fix)
    within = negatives - real.shape[1] * np.arange(len(real))[:, None, None]
    is_foreign = (within < 0) | (within >= real.sum(axis=1)[:, None, None])
    is_wrong = masked & real & is_foreign.any(axis=2)
    what = "at {}, it has padding or a frame of another clip"
    flag(findings, "bad-negatives", "sampled_negative_indices", is_wrong, what)


def _has_its_frames(key: str, values: Any, rank: int, real: Array, findings: Findings) -> bool:
    shape = getattr(values, "shape", ())
    if len(shape) == rank and shape[:2] == real.shape:
        return True
    detail = (
        f"its shape is {shape}; the model takes {rank} axes, with {count(real.shape[1], 'frame')}"
    )
    findings.add("misaligned", key, None, detail, "count frames as the model's convolutions do")
    return False
