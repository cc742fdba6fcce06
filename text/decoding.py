"""From a model's logits or ids back to text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import Array, on_host
from collators.protocols import Tokenizer


def ids_in(outputs: Any) -> list[Array]:
    """Each row's ids, from ids or logits, as a model or Trainer gives them. -100 stays."""
    if isinstance(outputs, Mapping):
        outputs = outputs.get("sequences", outputs.get("logits"))
    if isinstance(outputs, tuple):
        # A loss may come first, and hidden states after.
        outputs = next((each for each in outputs if np.ndim(each) > 0), None)
    is_listed = isinstance(outputs, list) and all(hasattr(row, "__len__") for row in outputs)
    if not is_listed and getattr(outputs, "ndim", 0) not in (2, 3):
        fix = "pass the logits or ids of a batch; a single row goes in as [row]"
        raise refusal("not-a-batch", f"found {brief(outputs)}", fix=fix)
    rows: list[Array] = []
    for each in outputs:
        values = on_host(each[0] if _is_output_tuple(each) else each)
        # With eval_do_concat_batches=False, Trainer gives a list of batches.
        is_batch = values.ndim == 3 or (values.ndim == 2 and values.dtype.kind != "f")
        rows += map(_best_ids, values if is_batch else [values])
    return rows


def check_own_batch(outputs: int, rows: int) -> None:
    if outputs != rows:
        detail = f"they have {count(outputs, 'row')}, and the batch {rows:,}"
        raise refusal("misaligned", detail, field="logits", fix="pass their own batch")


def ids_within(generated: Any, frames: Sequence[int]) -> list[Array]:
    """A transducer's ids, without those that it wrote after its clip's own frames.

    Unless the model has an end token, `generate` goes on until the batch's longest clip is done.
    """
    rows = ids_in(generated)
    if (durations := getattr(generated, "durations", None)) is None:
        return rows
    steps = on_host(durations)
    written_at = steps.cumsum(axis=1) - steps
    return [ids[at < own] for ids, at, own in zip(rows, written_at, frames, strict=True)]


def _is_output_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value) and np.ndim(value[0]) > 1


def _best_ids(row: Array) -> Array:
    if row.ndim == 1:
        return row.astype(np.int64)
    # Trainer joins batches of unequal width with frames of nothing but -100.
    is_filler = (row == IGNORE).all(axis=-1)
    return np.where(is_filler, IGNORE, row.argmax(axis=-1))


def merges_repeats(tokenizer: Tokenizer) -> bool:
    """Whether it decodes as for CTC, where two equal ids in a row are one token."""
    special = set(tokenizer.all_special_ids)
    ordinary = (id_ for id_ in range(len(tokenizer)) if id_ not in special)
    id_ = next((each for each in ordinary if tokenizer.decode([each]).strip()), None)
    return id_ is not None and tokenizer.decode([id_, id_]) == tokenizer.decode([id_])


class Decoder:
    """Turns ids into text. With a `blank`, predictions have one id for each frame."""

    def __init__(self, tokenizer: Tokenizer, blank: int | None = None) -> None:
        self._tokenizer = tokenizer
        self._options: dict[str, Any] = {"skip_special_tokens": True}
        if merges_repeats(tokenizer):
            blank = tokenizer.pad_token_id if blank is None else blank
            self._options = {"group_tokens": False}
        elif blank is not None:
            self._options = {}
        self._blank = blank

    def prediction(self, ids: Array) -> str:
        if self._blank is not None:
            ids = np.array([id_ for id_, _ in groupby(ids.tolist()) if id_ != self._blank])
        return self.labels(ids)

    def labels(self, ids: Array) -> str:
        """Ids that are one token each, so that double letters are real."""
        tokens = ids[ids != IGNORE].tolist()
        text = self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False, **self._options)
        return " ".join(text.split())


class TransducerDecoder(Decoder):
    """A transducer writes each token once, with `fillers` between and after them."""

    def __init__(self, tokenizer: Tokenizer, fillers: Sequence[int]) -> None:
        super().__init__(tokenizer)
        self._fillers = fillers

    def prediction(self, ids: Array) -> str:
        return self.labels(ids)

    def labels(self, ids: Array) -> str:
        tokens = [id_ for id_ in ids.tolist() if id_ not in self._fillers]
        return super().labels(np.array(tokens, np.int64))
