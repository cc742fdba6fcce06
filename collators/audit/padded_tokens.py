"""Finds the padding of token ids in a finished batch, and what is wrong with it or its masks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from collators.audit.cells import flag, is_shaped_like, trailing
from collators.conventions import IGNORE
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array
from collators.protocols import setting
from collators.text.rules import outer_padding
from collators.text.vocabulary import Vocabulary

Arrays = Mapping[str, Array]

_RESIZE = "after adding a pad token, call model.resize_token_embeddings(len(tokenizer))"


def real_positions(arrays: Arrays, vocabulary: Vocabulary, findings: Findings) -> Array:
    """The positions that are no padding, by the mask if it is sound and else by the pad id."""
    ids, mask = arrays["input_ids"], arrays.get("attention_mask")
    padding = _padding_by_value(ids, vocabulary)
    if mask is None:
        return ~_padding_without_a_mask(arrays, padding, vocabulary, findings)
    if mask.ndim > 2 or not is_shaped_like(mask, "attention_mask", ids, "input_ids", findings):
        return ~padding
    shown = mask != 0
    flag(findings, "bad-mask", "attention_mask", shown & (mask != 1), "it is neither 0 nor 1 at {}")
    flag(findings, "bad-mask", "attention_mask", shown & padding, "it shows {} of padding")
    if (unembedded := ~shown & (ids >= vocabulary.size)).any():
        # The model looks up every id, hidden or not.
        what = f"it has {{}} of padding with id {ids[unembedded][0]}, which has no embedding"
        flag(findings, "id-out-of-range", "input_ids", unembedded, what, _RESIZE)
    elif vocabulary.special:
        # A row may be padded with 0 too, as long as the mask hides just that.
        filler = np.where(shown[:, -1], ids[:, 0], ids[:, -1])[:, None]
        is_filler = (ids == vocabulary.pad) | ((ids == 0) & (filler == 0))
        hidden = ~shown & ~is_filler
        flag(findings, "bad-mask", "attention_mask", hidden, "it hides {} of real tokens")
    real: Array = shown & ~padding
    if _is_made_by_value(mask, ids, vocabulary):
        # The end token is the row's own, whatever the mask says.
        real[:, 1:] |= real[:, :-1].copy()
    return real


def _padding_by_value(ids: Array, vocabulary: Vocabulary) -> Array:
    padding = np.zeros(ids.shape, bool)
    for cells, row in zip(padding, ids, strict=True):
        before, after = outer_padding(row, vocabulary)
        cells[:before] = cells[len(row) - after :] = True
    if vocabulary.special and vocabulary.pad != 0:
        # pad_sequence pads with 0, whatever that id means.
        zeros = trailing(ids == 0)
        padding |= zeros & (zeros.sum(axis=1, keepdims=True) > 1)
    return padding


def _padding_without_a_mask(
    arrays: Arrays, padding: Array, vocabulary: Vocabulary, findings: Findings
) -> Array:
    ids, labels = arrays["input_ids"], arrays.get("labels")
    seen = padding
    if labels is not None and labels.shape == ids.shape:
        if ((labels == ids) | (labels == IGNORE)).all():
            # A causal model never looks to the right, so padding there needs no mask.
            seen = padding & ~trailing(padding)
        # An end token that is no target cannot be told from the padding that follows it.
        padding = padding | trailing((ids == vocabulary.pad) & (labels == IGNORE))
    flag(findings, "mask-missing", "input_ids", seen, "it has {} of padding")
    return padding


def _is_made_by_value(mask: Array, ids: Array, vocabulary: Vocabulary) -> bool:
    """Whether the mask is `ids != pad`, and so hides the end token of even the longest row."""
    unused = np.asarray(~mask.any(axis=0))
    is_padded_by_one = unused[-1] and unused.sum() == 1 and len(unused) % 8 != 0
    # A mask of integers may as well come from a width that was chosen so.
    is_comparison = mask.dtype == bool and np.array_equal(mask, ids != vocabulary.pad)
    return bool(vocabulary.pad == vocabulary.end and is_comparison and is_padded_by_one)


def check_padding_is_ignored(labels: Array, real: Array, findings: Findings) -> None:
    """For labels that lie beside the input's ids."""
    flag(findings, "padding-in-loss", "labels", ~real & (labels >= 0), "it counts {} of padding")
    negative = ~real & (labels < 0) & (labels != IGNORE)
    flag(findings, "negative-id", "labels", negative, "it has {} of negative padding, but not -100")


def real_targets(
    labels: Array, pad: int | None, findings: Findings, *, pad_is_token: bool = False
) -> Array:
    """The real cells of labels that are padded apart from the input."""
    filler = trailing((labels == pad) | (labels == IGNORE))
    counted = filler & (labels != IGNORE)
    if pad_is_token:  # The first is the row's own end token.
        filler &= np.cumsum(counted[:, ::-1], axis=1)[:, ::-1] < counted.sum(axis=1, keepdims=True)
        filler |= trailing(labels == IGNORE)
        counted &= filler
    flag(findings, "padding-in-loss", "labels", counted, f"it counts the pad id {pad} at {{}}")
    return ~filler


def restarts_in(arrays: Arrays, real: Array) -> Array:
    """Where a further sequence starts within a packed row."""
    restarts = np.zeros(real.shape, bool)
    positions = arrays.get("position_ids")
    if positions is not None and positions.shape == real.shape:
        first = positions[real].min(initial=np.iinfo(np.int32).max)  # RoBERTa's is 2.
        restarts[:, 1:] = (positions[:, 1:] == first) & real[:, 1:] & real[:, :-1]
    return restarts


def check_packing(
    arrays: Arrays, batch: Mapping[str, Any], restarts: Array, config: Any, findings: Findings
) -> None:
    mask, labels = arrays.get("attention_mask"), arrays.get("labels")
    if mask is not None and mask.ndim > 2:
        return
    attention = str(getattr(config, "_attn_implementation", ""))
    is_flash = "cu_seq_lens_q" in batch or "flash" in attention
    if mask is not None:
        what = "positions restart at {}, but with an attention mask they are ignored"
        flag(findings, "packed-rows-leak", "attention_mask", restarts, what)
    elif batch.get("use_cache", setting(config, "use_cache")) and not is_flash:
        what = "it restarts at {}, but with use_cache=True that is ignored"
        flag(findings, "packed-rows-leak", "position_ids", restarts, what)
    if labels is not None and labels.shape == restarts.shape:
        what = "a row's first token is predicted from the row before, at {}"
        flag(findings, "packed-rows-leak", "labels", restarts & (labels != IGNORE), what)
