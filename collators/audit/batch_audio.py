"""Audio in a finished batch, and its transcripts."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.audio.frames import Geometry
from collators.audit.batch_text import check_targets, flag, real_cells, trailing
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array
from collators.protocols import extractor_of, setting, tokenizer_of
from collators.text import ctc, rules
from collators.text.encoding import Encoder
from collators.text.vocabulary import Vocabulary
from collators.text.whisper import START, WhisperPrefix

# A recording may end in digital silence too, but it is not exactly the pad value once normalised.
_LEAST_PADDING = 160


def check_audio(arrays: dict[str, Array], processor: Any, config: Any, findings: Findings) -> None:
    tokenizer, labels = tokenizer_of(processor), arrays.get("labels")
    lengths = _lengths(arrays, extractor_of(processor), findings)
    frames = getattr(extractor_of(processor), "nb_max_frames", None)
    if frames and "input_features" in arrays and arrays["input_features"].shape[-1] != frames:
        detail = f"its shape is {arrays['input_features'].shape}; the model takes {frames:,} frames"
        findings.add(
            "wrong-size", "input_features", None, detail, "let the extractor pad the audio"
        )
    if labels is None or labels.ndim != 2 or labels.dtype.kind not in "iu":
        return
    is_ctc = "CTC" in type(tokenizer).__name__ or setting(config, "ctc_loss_reduction")
    if is_ctc and not setting(config, "is_encoder_decoder"):
        _check_ctc(labels, lengths, tokenizer, config, findings)
    elif tokenizer is not None:
        prefix = WhisperPrefix(tokenizer) if START in tokenizer.get_added_vocab() else None
        vocabulary = Vocabulary.of(Encoder(tokenizer), setting(config, "decoder", config), True)
        check_targets(arrays, vocabulary, config, findings, prefix.start if prefix else None)
        for row, ids in enumerate(labels.tolist()):
            if prefix and not prefix.is_complete(ids):
                findings.add("prefix-missing", "labels", row, f"it starts with {ids[:3]}")


def _lengths(arrays: dict[str, Array], extractor: Any, findings: Findings) -> Array | None:
    """Each clip's own length, as far as the mask or the padding shows it."""
    samples, mask = arrays.get("input_values"), arrays.get("attention_mask")
    if samples is None or samples.ndim != 2:
        return mask.sum(axis=1) if mask is not None and mask.ndim == 2 else None
    wanted = getattr(extractor, "return_attention_mask", None)
    # Normalising after padding leaves a constant that is not the pad value.
    tail = trailing(samples == samples[:, -1:])
    tail &= tail.sum(axis=1, keepdims=True) > _LEAST_PADDING
    padding = tail & (samples == getattr(extractor, "padding_value", 0))
    if not getattr(extractor, "do_normalize", True) and padding.any(axis=1).all():
        padding[:] = False
    if mask is None:
        if wanted:
            flag(findings, "mask-missing", "input_values", padding, "it ends in {} of padding")
        return np.asarray((~tail).sum(axis=1))
    if wanted is False:
        findings.add("mask-not-wanted", "attention_mask", None, "the batch has one")
    if mask.shape != samples.shape:
        detail = f'its shape is {mask.shape}, and that of "input_values" is {samples.shape}'
        findings.add("misaligned", "attention_mask", None, detail)
        return None
    if getattr(extractor, "do_normalize", False):
        flag(
            findings, "bad-mask", "attention_mask", padding & (mask != 0), "it shows {} of padding"
        )
    hidden = (mask == 0) & (samples != samples[:, -1:]) & (samples != samples[:, :1])
    flag(findings, "bad-mask", "attention_mask", hidden, "it hides {} of sound")
    return np.asarray((mask != 0).sum(axis=1))


def _check_ctc(
    labels: Array, lengths: Array | None, tokenizer: Any, config: Any, findings: Findings
) -> None:
    blank = setting(config, "pad_token_id", getattr(tokenizer, "pad_token_id", None))
    padding = trailing((labels == blank) | (labels < 0)) & (labels == blank)
    flag(findings, "padding-in-loss", "labels", padding, "it is padded with the blank at {}")
    targets = real_cells("labels", labels, (labels != rules.IGNORE) & ~padding)
    size = setting(config, "vocab_size", 2**62 if tokenizer is None else len(tokenizer))
    rules.check_range(targets, size, findings)
    if blank is not None:
        ctc.check_blanks(targets, blank, findings)
    rules.check_known(targets, getattr(tokenizer, "unk_token_id", None), 0, findings)
    if config is not None and lengths is not None:
        frames = Geometry.of(config).frames(lengths)
        ctc.check_feasible(targets, frames, lambda row: f"its length of {lengths[row]:,}", findings)
