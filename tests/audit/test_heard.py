from functools import cache

import pytest
import torch

from collators import AutoCollator, check_batch, diagnose, show
from tests.listeners import MIXED, each_family, listener
from tests.support import summary


@cache
def collator(family):
    return AutoCollator.from_model(*listener(family))


def judges(family):
    model, processor = listener(family)
    return [
        (collator(family),),
        (processor,),
        (processor, model),
        (processor.tokenizer, model.config),
    ]


@each_family
def test_a_right_batch_passes_and_one_without_its_features_does_not(family):
    batch = collator(family)(MIXED)
    deaf = {key: batch[key] for key in ("input_ids", "attention_mask", "labels")}
    for judge in judges(family):
        assert check_batch(batch, *judge) == []
        assert [(each.code, each.rows) for each in check_batch(deaf, *judge)] == [
            ("audio-lost", (0, 2))
        ]


@each_family
def test_more_clips_than_rows_are_no_fault_to_one_who_knows_no_model(family):
    batch = collator(family)(MIXED)
    assert check_batch(batch) == check_batch(batch, listener(family)[1].tokenizer) == []
    assert "row 2\n" in str(show(batch))


def test_clips_are_shown_apart_from_the_rows():
    lines = str(show(collator("qwen2_audio")(MIXED), rows=1, positions=2)).splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "audio of all rows",
        "input_features shape (4, 128, 3000)",
        "feature_attention_mask shape (4, 3000)",
        "row 0",
        "input_ids 1 ... 2",
        "attention_mask 1 ... 0",
        "labels . ... .",
        "and 2 more rows",
    ]


@each_family
def test_a_placeholder_that_was_lost(family):
    batch, processor = collator(family)(MIXED), listener(family)[1]
    placeholder = processor.tokenizer.convert_tokens_to_ids(processor.audio_token)
    batch["input_ids"][2, (batch["input_ids"][2] == placeholder).nonzero()[3]] = 100
    assert summary(check_batch(batch, collator(family))) == [
        ("placeholder-mismatch", "input_ids", [2])
    ]


def reversed_clips(batch):
    return batch | {key: batch[key].flip(0) for key in batch if "feature" in key}


def one_clip_more(batch):
    return batch | {
        key: torch.cat([batch[key], batch[key][:1]]) for key in batch if "feature" in key
    }


def all_learnt(batch):
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (reversed_clips, ("placeholder-mismatch", "input_ids", [0, 2])),
        (one_clip_more, ("placeholder-mismatch", "input_ids", [])),
        (all_learnt, ("placeholder-in-loss", "labels", [0, 2])),
        (
            lambda batch: batch | {"input_features_mask": None},
            ("audio-lost", "input_features_mask", [0, 2]),
        ),
        (
            lambda batch: batch | {"input_features": batch["input_features"] / 0},
            ("not-finite", "input_features", []),
        ),
    ],
)
def test_a_spoilt_batch(spoil, expected):
    batch = spoil(dict(collator("qwen3_asr")(MIXED)))
    assert summary(check_batch(batch, listener()[1], listener()[0])) == [expected]


def test_each_row_is_compared_with_its_own_clips():
    model, collate = listener()[0], collator("qwen3_asr")

    def muffled(rows):
        batch = collate(rows)
        if len(rows) > 1:
            batch["input_features"][-1] = 0
        return batch

    assert diagnose(MIXED, lambda rows: collate(rows), model=model).diagnostics == []
    found = diagnose(MIXED, muffled, model=model).diagnostics
    assert summary(found) == [("padding-changes-output", None, [2])]
