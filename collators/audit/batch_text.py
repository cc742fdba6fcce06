"""Token ids in a finished batch. The padding is taken off, and the collators' own rules run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, fit
from collators.protocols import setting, tokenizer_of
from collators.text import rules
from collators.text.encoding import Encoder
from collators.text.rules import IGNORE
from collators.text.vocabulary import Vocabulary

_MOST_TAGS = 256
_BY_POSITION = (
    "mask labels by position, not by comparing with the pad id, which is the end token too"
)


def check_tokens(
    arrays: dict[str, Array],
    batch: Mapping[str, Any],
    processor: Any,
    config: Any,
    findings: Findings,
) -> None:
    ids, labels = arrays["input_ids"], arrays.get("labels")
    if ids.ndim != 2 or ids.dtype.kind not in "iu":
        if ids.dtype.kind not in "iu":
            findings.add(
                "lossy-cast", "input_ids", None, f"its dtype is {ids.dtype}; ids are integers"
            )
        return
    tokenizer = tokenizer_of(processor)
    encoder = None if tokenizer is None else Encoder(tokenizer)
    vocabulary = Vocabulary.of(encoder, config) if encoder else None
    if labels is not None and (labels.ndim != 2 or labels.dtype.kind not in "iu"):
        labels = None
    is_aligned = labels is not None and _are_aligned(arrays, vocabulary, config)
    real = _real_positions(arrays, vocabulary, findings)
    if vocabulary:
        tokens = real_cells("input_ids", ids, real)
        rules.check_range(tokens, vocabulary.size, findings)
        rules.check_not_doubled(tokens, vocabulary, findings)
        if "position_ids" not in arrays:
            fit(tokens, 0, Axis(max_length=vocabulary.positions), findings)
    if labels is not None and is_aligned:
        _check_aligned_labels(arrays, real, vocabulary, findings)
    elif labels is not None and _labels_each_token(config):
        detail = f'its shape is {labels.shape}, and that of "input_ids" is {ids.shape}'
        findings.add("misaligned", "labels", None, detail)
    elif labels is not None and encoder and _has_decoder(arrays, config):
        check_targets(arrays, Vocabulary.of(encoder, config, target=True), config, findings)
    if "position_ids" in arrays and arrays["position_ids"].shape == ids.shape:
        _check_packing(arrays, batch, real, config, findings)


def real_cells(name: str, padded: Array, real: Array) -> Ragged:
    return Ragged(name, real.sum(axis=1), flat=padded[real].astype(np.int64))


def flag(findings: Findings, code: str, name: str, found: Array, what: str, fix: str = "") -> None:
    """Report the rows that have any of the cells in `found`. `what` has a {} for their number."""
    cells = found.sum(axis=1)
    for row in np.flatnonzero(cells).tolist():
        findings.add(code, name, row, what.format(count(cells[row], "position")), fix)


def trailing(cells: Array) -> Array:
    """The run of true cells that each row ends with."""
    return np.asarray(np.logical_and.accumulate(cells[:, ::-1], axis=1)[:, ::-1])


def _labels_each_token(config: Any) -> bool:
    heads = ("CausalLM", "LMHeadModel", "TokenClassification")
    return any(name.endswith(heads) for name in setting(config, "architectures", ()))


def _has_decoder(arrays: dict[str, Array], config: Any) -> bool:
    """Whether the labels are text to write, and not a vector of classes."""
    if "decoder_input_ids" in arrays:
        return True
    labels = arrays["labels"]
    return bool(
        setting(config, "is_encoder_decoder", config is None)
        and labels.max() > 1
        and labels.shape[1] > 1
    )


def _are_aligned(arrays: dict[str, Array], vocabulary: Vocabulary | None, config: Any) -> bool:
    """Whether there is a label for each input token, and not a target sequence of its own."""
    ids, labels = arrays["input_ids"], arrays["labels"]
    if ids.shape != labels.shape or "decoder_input_ids" in arrays:
        return False
    if config is not None:
        return not setting(config, "is_encoder_decoder")
    counted = labels != IGNORE
    closes = vocabulary and vocabulary.closing and (labels == vocabulary.closing[-1]).any(1).all()
    if closes and counted[:, 0].all() and (labels != ids)[counted].any():
        return False
    agree = max((labels == other)[counted].sum() for other in (ids, np.roll(ids, -1, axis=1)))
    return bool(2 * agree >= counted.sum() or not counted[:, 0].any() or labels.max() < _MOST_TAGS)


def _real_positions(
    arrays: dict[str, Array], vocabulary: Vocabulary | None, findings: Findings
) -> Array:
    """The positions that are no padding, by the mask if it is sound and else by the pad id."""
    ids, mask = arrays["input_ids"], arrays.get("attention_mask")
    is_pad = ids == vocabulary.pad if vocabulary else np.zeros(ids.shape, bool)
    padding = _outer_padding(is_pad, bool(vocabulary and vocabulary.pad_is_token))
    if vocabulary and vocabulary.pad != 0:
        # pad_sequence pads with 0, whatever that id means.
        zeros = trailing(ids == 0)
        padding |= zeros & (zeros.sum(axis=1, keepdims=True) > 1)
    if mask is None:
        labels = arrays.get("labels", ids[:, :0])
        # A causal model never looks to the right, so padding there needs no mask.
        is_causal = labels.shape == ids.shape and ((labels == ids) | (labels == IGNORE)).all()
        seen = padding & ~trailing(padding) if is_causal else padding
        flag(findings, "mask-missing", "input_ids", seen, "it has {} of padding")
        return ~padding
    if mask.ndim > 2:
        return ~padding
    if mask.shape != ids.shape:
        detail = f'its shape is {mask.shape}, and that of "input_ids" is {ids.shape}'
        findings.add("misaligned", "attention_mask", None, detail)
        return ~padding
    shown = mask != 0
    flag(findings, "bad-mask", "attention_mask", shown & (mask != 1), "it is neither 0 nor 1 at {}")
    flag(findings, "bad-mask", "attention_mask", shown & padding, "it shows {} of padding")
    if vocabulary:
        # A row may be padded with any one id, such as 0, as long as the mask hides just that.
        filler = np.where(shown[:, -1], ids[:, 0], ids[:, -1])[:, None]
        hidden = ~shown & ~is_pad & ((ids != filler) | (filler != 0))
        flag(findings, "bad-mask", "attention_mask", hidden, "it hides {} of real tokens")
    return np.asarray(shown & ~padding)


def _outer_padding(is_pad: Array, pad_is_token: bool) -> Array:
    right, left = trailing(is_pad), trailing(is_pad[:, ::-1])[:, ::-1]
    if pad_is_token:
        # In a block of joined documents, an empty one puts end tokens side by side.
        is_block = (is_pad & ~right & ~left).any(axis=1, keepdims=True)
        right, left = (run & ~(is_block & (run.sum(1, keepdims=True) < 5)) for run in (right, left))
        # The innermost may be the row's own start or end token.
        right[:, 1:], right[:, 0] = right[:, 1:] & right[:, :-1], False
        left[:, :-1], left[:, -1] = left[:, :-1] & left[:, 1:], False
    return np.asarray(right | left)


def _check_aligned_labels(
    arrays: dict[str, Array], real: Array, vocabulary: Vocabulary | None, findings: Findings
) -> None:
    ids, labels = arrays["input_ids"], arrays["labels"]
    counted = labels != IGNORE
    flag(
        findings,
        "padding-in-loss",
        "labels",
        counted & ~real & (labels >= 0),
        "it counts {} of padding",
    )
    rules.check_range(
        real_cells("labels", labels, counted), vocabulary.size if vocabulary else 2**62, findings
    )
    own = real_cells("labels", labels, real)
    rules.check_not_shifted(real_cells("input_ids", ids, real), own, findings)
    is_causal = (labels == ids)[counted & real].all() and (counted[:, 1:] & counted[:, :-1]).any()
    # A masked model may draw nothing in a short row.
    if is_causal or not counted.any():
        rules.check_has_targets(own, findings, shifts=True)
    if is_causal and vocabulary and vocabulary.end is not None:
        lost = (real & ~counted & (ids == vocabulary.end))[:, 1:] & counted[:, :-1]
        lost &= ids[:, :-1] != vocabulary.end
        if "position_ids" in arrays and arrays["position_ids"].shape == ids.shape:
            lost &= arrays["position_ids"][:, 1:] != 0
        elif "attention_mask" not in arrays and vocabulary.pad == vocabulary.end:
            lost[:] = False  # Without a mask, the end token cannot be told from padding.
        hidden = np.asarray(~real.any(axis=0))
        if (
            hidden[-1]
            and hidden.sum() == 1
            and len(hidden) % 8
            and vocabulary.pad == vocabulary.end
        ):
            # No collator pads the longest row by one, so the mask was made by comparing ids too.
            lost = (~real & (ids == vocabulary.end))[:, 1:] & real[:, :-1]
        what = "the end token is no target at {}, so the model never learns to stop"
        flag(findings, "special-token-missing", "labels", lost, what, _BY_POSITION)


def check_targets(
    arrays: dict[str, Array],
    vocabulary: Vocabulary,
    config: Any,
    findings: Findings,
    start: int | None = None,
) -> None:
    """A decoder's labels, which are a sequence of their own."""
    labels, inputs = arrays["labels"], arrays.get("decoder_input_ids")
    counted = labels != IGNORE
    padding = trailing((labels == vocabulary.pad) | ~counted) & counted
    if vocabulary.pad_is_token:
        padding &= np.cumsum(padding, axis=1) > 1
    flag(findings, "padding-in-loss", "labels", padding, "it counts {} of padding")
    targets = real_cells("labels", labels, counted & ~padding)
    rules.check_range(targets, vocabulary.size, findings)
    fit(targets, 0, Axis(max_length=vocabulary.positions), findings, rules.LONG_LABELS)
    rules.check_has_targets(targets, findings)
    rules.check_not_doubled(targets, vocabulary, findings)
    fix = _BY_POSITION if vocabulary.pad_is_token else ""
    rules.check_wrapped(targets, replace(vocabulary, opening=()), findings, fix)
    if inputs is not None and inputs.shape == labels.shape:
        rules.check_decoder_inputs(
            real_cells("decoder_input_ids", inputs, counted & ~padding), targets, findings
        )
    start = setting(config, "decoder_start_token_id", start)
    # Where the user shifts, only the decoder's own inputs tell whether the token comes twice.
    first = labels[:, 0] if inputs is None or inputs.shape[1:] < (2,) else inputs[:, 1]
    if start is not None and start not in (vocabulary.pad, vocabulary.end):
        detail = f"it starts with {start}, which the model puts before it again"
        fix = "remove the decoder's start token from the front of the labels"
        targets.flag(findings, "doubled-special-token", first == start, detail, fix)


def _check_packing(
    arrays: dict[str, Array], batch: Mapping[str, Any], real: Array, config: Any, findings: Findings
) -> None:
    positions, mask = arrays["position_ids"], arrays.get("attention_mask")
    restarts = (positions[:, 1:] == 0) & real[:, 1:] & real[:, :-1]
    if mask is not None and mask.ndim > 2:
        return
    is_flash = "cu_seq_lens_q" in batch or "flash" in str(
        getattr(config, "_attn_implementation", "")
    )
    if mask is not None:
        what = "positions restart at {}, but with an attention mask they are ignored"
        flag(findings, "packed-rows-leak", "attention_mask", restarts, what)
    elif batch.get("use_cache", setting(config, "use_cache")) and not is_flash:
        what = "it restarts at {}, but with use_cache=True that is ignored"
        flag(findings, "packed-rows-leak", "position_ids", restarts, what)
    if (labels := arrays.get("labels")) is not None and labels.shape == positions.shape:
        what = "a row's first token is predicted from the row before, at {}"
        flag(findings, "packed-rows-leak", "labels", restarts & (labels[:, 1:] != IGNORE), what)
