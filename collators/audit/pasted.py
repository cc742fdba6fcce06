"""Faults of a collator's own, as those pasted from tutorials have them. No row is to blame."""

from __future__ import annotations

import re
import traceback
from collections.abc import Collection, Sequence
from typing import Any

from collators.conventions import MODEL_INPUTS
from collators.diagnostics.catalogue import CATALOGUE, reworded
from collators.diagnostics.codes import Entry
from collators.diagnostics.wording import listing

#: Stands for the columns that Trainer removes, where the dataset does not name its own.
ANY_COLUMN = "*"

_KEEP_COLUMNS = "set remove_unused_columns=False in TrainingArguments"
# What transformers has removed, and what stands in its place.
_REMOVED = {
    "as_target_processor": "pad the labels with processor.tokenizer.pad(...), outside any `with`",
    "as_target_tokenizer": "tokenise the targets with tokenizer(text_target=...)",
    "batch_encode_plus": "call the tokenizer itself, as in tokenizer(texts)",
    "encode_plus": "call the tokenizer itself, as in tokenizer(text)",
    "prepare_seq2seq_batch": "call tokenizer(sources, text_target=targets)",
    "pad_to_max_length": 'pass padding="max_length"',
}
_CAUSES = {
    "too-long": "the model, or the collator's fixed width, has no room for more",
    "wrong-size": "the collator, or the model, takes only one size there",
    "bad-answer": "the positions count tokens of the row, and these lie outside it or its context",
}
# What a fix says about the options of our collators, and what it says without them.
_WITHOUT_OUR_OPTIONS = (
    (r'( out) with on_error="skip"', r"\1"),
    (r'use on_error="skip"', "leave these rows out"),
    (r"; [^;]*ignore=\[.*", ""),
    (r"remove them with normalise=, spell them out, or add them with build_ctc_tokenizer",
     "remove them from the text, spell them out, or add them to the vocabulary"),
    (r"put the raw audio and its rate in an \"audio\" column.*",
     "mix it down to one channel of floats before the extractor, as collators.audio.load does"),
    (r"give the classes with label_names=, and", "turn class names into ids, and"),
    (r", or leave it out and let the collator build it", ""),
    (r" before you build the collator", ""),
    (r"; if that axis really is ragged.*", ""),
    (r"pass the raw question.*", "turn character offsets into tokens, as char_to_token does"),
    (r"batch packed rows with", "set use_cache=False and give no mask, or use"),
    (r"the model has no more positions: cut with", "tokenise with"),
    (r"pass the words as .*", "give each token a label, with -100 for those that have none"),
    (r"cut text with truncation=True", "tokenise with truncation=True"),
    (r"; the collator shifts the labels as the model does", "; the model shifts the labels itself"),
)  # fmt: skip


def collator_failed(cause: str) -> Entry:
    return reworded("step-failed", headline="the collator failed", cause=cause)


def as_for_any_collator(entry: Entry) -> Entry:
    """Without a cause that speaks of what our collators do."""
    if entry.code in _CAUSES and entry == CATALOGUE[entry.code]:
        return reworded(entry.code, cause=_CAUSES[entry.code])
    return entry


def for_any_collator(fix: str) -> str:
    """
    >>> for_any_collator('fill in the value, or leave these rows out with on_error="skip"')
    'fill in the value, or leave these rows out'
    """
    for ours, general in _WITHOUT_OUR_OPTIONS:
        fix = re.sub(ours, general, fix)
    return fix


def removed_call(error: Exception) -> tuple[Entry, str] | None:
    """The entry and the fix, if the collator calls what transformers no longer has."""
    if not isinstance(error, (AttributeError, TypeError)):
        return None
    for name, fix in _REMOVED.items():
        if re.search(rf"\b{name}\b", str(error)):
            return collator_failed(f"transformers no longer has {name}"), fix
    return None


def why_missing(
    wanted: str | None, keys: Collection[Any], removed: Sequence[str] | None
) -> tuple[Entry, str]:
    """The entry and the fix for a column that the collator needs. Trainer is not always why."""
    if wanted is None or (wanted in MODEL_INPUTS and not any(key in keys for key in MODEL_INPUTS)):
        cause = "the collator pads rows that are tokenised or extracted already, and these are not"
        if removed and ANY_COLUMN not in removed:
            cause += f"; Trainer removed {listing(removed)}, which the model does not take"
        fix = "tokenise or extract the rows first, as with dataset.map, and train on the result"
        return reworded("missing-column", cause=cause), fix
    is_taken = wanted in (*MODEL_INPUTS, "labels", "label", "attention_mask")
    if removed is None and not is_taken:
        return CATALOGUE["missing-column"], _KEEP_COLUMNS + ", or read the column by its name"
    if removed and (wanted in removed or (ANY_COLUMN in removed and not is_taken)):
        cause = "Trainer removes the columns that the model's forward does not name"
        return reworded("missing-column", cause=cause), _KEEP_COLUMNS
    cause = "the collator reads a column that the rows do not have"
    fix = "make the collator read the column that the rows have, or prepare them as it expects"
    return reworded("missing-column", cause=cause), fix


def padding_option(error: Exception) -> tuple[Entry, str] | None:
    """The entry and the fix, if transformers was asked for a tensor and not to make rows equal."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        given = frame.f_locals
        if frame.f_globals.get("__name__", "").startswith("transformers.") and "padding" in given:
            padding = getattr(given["padding"], "value", given["padding"])
            if padding in (False, "do_not_pad"):
                cause = "the collator asks for tensors with padding=False, which is the default"
                if frame.f_code.co_name != "__call__":
                    cause = (
                        "the collator has padding=False, and rows of several lengths make no tensor"
                    )
                return reworded("ragged-unpadded", cause=cause), "pass padding=True"
            if padding == "max_length" and not given.get("truncation"):
                cause = 'padding="max_length" lengthens short rows, and does not cut long ones'
                fix = "raise max_length, pass padding=True, or tokenise with truncation=True"
                return reworded("too-long", cause=cause), fix
            return None
    return None
