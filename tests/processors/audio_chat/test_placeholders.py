"""Placeholders and features agree in prepared rows, and after any cut."""

import numpy as np
import pytest
import torch

from collators import AudioChatCollator, CollationError, check_batch
from tests.listeners import END, MIXED, learnt, listener
from tests.support import assert_same, clip, refused


def collator(family="qwen3_asr", **options):
    model, processor = listener(family)
    return AudioChatCollator(processor, model, **options)


@pytest.mark.parametrize("side", [True, "left"])
def test_a_cut_leaves_whole_clips_or_is_refused(side):
    whole, outcomes = collator()(MIXED[2:]), set()
    for limit in range(whole["input_ids"].shape[1], 10, -3 if side is True else -25):
        collate = collator(max_length=limit, truncation=side)
        try:
            batch = collate(MIXED[2:])
        except CollationError as error:
            outcomes.add(error.diagnostics[0].code)
            continue
        assert batch["input_ids"].shape[1] <= limit
        assert check_batch(batch, collate) == []
        clips = len(batch["input_features"])
        assert torch.equal(batch["input_features"], whole["input_features"][:clips])
        assert learnt(batch, listener()[1])[0].startswith("two")
        outcomes.add(clips)
    assert outcomes - {"nothing-to-learn"} == (
        {"too-long", 2, 3} if side is True else {"too-long", 3}
    )


def by_hand(family):
    """A row as tutorials prepare it."""
    processor = listener(family)[1]
    made = processor(
        text=[f"{processor.audio_token}Yes.{END}"], audio=[clip()["array"]], return_tensors="pt"
    )
    row = {
        key: each[0].tolist() for key, each in made.items() if torch.is_tensor(each) and len(each)
    }
    return row | {"labels": [-100] * (len(row["input_ids"]) - 3) + row["input_ids"][-3:]}


@pytest.mark.parametrize("family", ["qwen3_asr", "phi4"])
def test_rows_that_the_user_prepared(family):
    model, processor = listener(family)
    batch = collator(family)([by_hand(family)] * 2)
    assert learnt(batch, processor) == [f"Yes.{END}"] * 2
    assert model(**batch).loss.isfinite()


def without(*keys):
    return lambda row: {key: row[key] for key in row if key not in keys}


def cut(row):
    return row | {key: row[key][2:] for key in ("input_ids", "labels", "attention_mask")}


@pytest.mark.parametrize(
    ("spoil", "code", "field"),
    [
        (without("input_features", "input_features_mask"), "audio-lost", "input_features"),
        (without("input_features_mask"), "audio-lost", "input_features_mask"),
        (cut, "placeholder-mismatch", "input_ids"),
        (lambda row: row | {"labels": row["input_ids"]}, "placeholder-in-loss", "labels"),
        (
            lambda row: row | {"input_features": np.ones((80, 100))},
            "wrong-size",
            "input_features",
        ),
        (
            lambda row: row | {"input_features": np.full((128, 100), np.nan)},
            "not-finite",
            "input_features",
        ),
    ],
)
def test_a_spoilt_row_is_refused(spoil, code, field):
    row = by_hand("qwen3_asr")
    assert refused(collator(), [row, spoil(row)]) == [(code, field, [1])]


def test_a_prepared_row_must_tell_its_answer_unless_it_is_a_prompt():
    row = without("labels")(by_hand("qwen3_asr"))
    assert refused(collator(), [row]) == [("missing-column", "labels", [0])]
    expected = {key: torch.tensor([each]) for key, each in row.items()}
    batch = collator().for_generation()([row])
    assert_same(
        {key: each.double() for key, each in batch.items()},
        {key: each.double() for key, each in expected.items()},
    )
