"""Splits a causal model's batch into the prompts to go on from, and the answers to compare with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.padding.arrays import on_host
from collators.padding.fill import like
from collators.padding.pad import pad
from collators.processors.prompts import answer_start

OF_TOKENS = ("input_ids", "attention_mask", "labels", "position_ids", "token_type_ids", "use_cache")


def prompts_and_answers(
    batch: Mapping[str, Any], pad_id: int, needs_answers: bool, is_shifted: bool = False
) -> tuple[dict[str, Any], Any]:
    """The prompts, padded on the left, and the answers' ids, or None if there are no labels."""
    ids = on_host(batch["input_ids"])
    if _is_packed(batch):
        detail = "predict_with_generate needs a row for each prompt, and these are packed"
        raise refusal("bad-option", detail, fix="evaluate without padding_free")
    real = on_host(batch.get("attention_mask", np.ones_like(ids))) != 0
    labels = on_host(batch.get("labels", ids))
    if is_shifted:
        labels = np.roll(labels, 1, axis=1)
        labels[:, 0] = IGNORE
    prompts, answers = [], []
    for row, targets, cells in zip(ids, labels, real, strict=True):
        start = answer_start(targets[cells])
        # One ignored token is what a shift, or padding on the left, leaves of a plain text.
        if start is None or (start == 1 and (is_shifted or not cells[0])):
            if needs_answers and "labels" in batch:
                detail = "predict_with_generate needs an answer to keep back, and a row has none"
                fix = "evaluate on prompts with completions, or on messages"
                raise refusal("bad-option", detail, fix=fix)
            start = int(cells.sum())
        prompts.append(row[cells][:start])
        answer = targets[cells][start:]
        answers.append(answer[answer != IGNORE])
    padded, given = pad(prompts, pad_id, side="left"), batch["input_ids"]
    inputs = {
        "input_ids": like(padded.values, given),
        "attention_mask": like(padded.mask.astype(np.int64), given),
    }
    if "labels" not in batch:
        return inputs, None
    return inputs, like(pad(answers, IGNORE).values, given)


def with_audio(prompts: Mapping[str, Any], batch: Mapping[str, Any]) -> dict[str, Any]:
    """Prompts hold all of a batch's placeholders, so its features go along as they are."""
    heard = {key: each for key, each in batch.items() if key not in OF_TOKENS}
    lengths = on_host(prompts["attention_mask"]).sum(axis=1)
    real = on_host(batch.get("attention_mask", np.ones(batch["input_ids"].shape))) != 0
    for key in [key for key in batch if key.endswith("token_type_ids")]:
        rows = zip(on_host(batch[key]), real, lengths, strict=True)
        types = [row[cells][:length] for row, cells, length in rows]
        heard[key] = like(pad(types, 0, side="left").values, batch[key])
    return heard | dict(prompts)


def _is_packed(batch: Mapping[str, Any]) -> bool:
    if "attention_mask" in batch or "position_ids" not in batch:
        return False
    positions = on_host(batch["position_ids"])
    return bool((positions == positions.min()).sum() > 1)
