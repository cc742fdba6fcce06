"""What the text collators share: padding never changes the loss, and stock output is matched."""

import copy

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import collators
from collators import AutoCollator, ClassificationCollator
from tests.strategies import containers, token_rows
from tests.support import (
    BERT,
    CASED,
    GPT2,
    ROBERTA,
    T5,
    assert_same,
    config,
    pretrained,
    processor,
    refused,
    warned,
)  # fmt: skip
from tests.tasks.samples import TASKS

LEFT, MULTIPLE = {"padding_side": "left"}, {"pad_to_multiple_of": 32}
FREE = {"padding_free": True}


@pytest.mark.parametrize(
    ("task", "options"),
    [
        *(("causal-lm", each) for each in ({}, LEFT, MULTIPLE, FREE, FREE | MULTIPLE)),
        *(("seq2seq", each) for each in ({}, LEFT, MULTIPLE)),
        *(
            (task, each)
            for task in ("classification", "token-classification")
            for each in ({}, MULTIPLE)
        ),
        ("multiple-choice", MULTIPLE),
    ],
    ids=str,
)
def test_the_loss_equals_that_of_the_rows_run_alone(task, options):
    name, head, rows = TASKS[task]
    model = pretrained(name, head)
    alone = [AutoCollator.from_model(model, processor(name))([row]) for row in rows]
    weights = [(each["labels"] != -100).sum().item() - (task == "causal-lm") for each in alone]
    with torch.no_grad():
        total = sum(model(**each).loss * n for each, n in zip(alone, weights, strict=True))
        loss = model(**AutoCollator.from_model(model, processor(name), **options)(rows)).loss
    assert loss.item() == pytest.approx(total.item() / sum(weights), abs=1e-4)


def wrapped(name, ids):
    ids = {T5: [*ids, 1], CASED: [101, *ids, 102], GPT2: ids}[name]
    return {"input_ids": ids, "attention_mask": [1] * len(ids)}


STOCK = {
    "WithPadding": ("Classification", CASED, lambda ids: {"label": ids[0] % 2}),
    "ForTokenClassification": (
        "TokenClassification",
        CASED,
        lambda ids: {"labels": [1] * (len(ids) + 2)},
    ),
    "ForSeq2Seq": ("Seq2Seq", T5, lambda ids: {"labels": [*ids[::2], 1]}),
}


@pytest.mark.parametrize("stock", STOCK)
@settings(max_examples=20)
@given(
    rows=token_rows(1000, 2000, shortest=2), multiple=st.sampled_from([None, 8]), contain=containers
)
def test_healthy_rows_give_the_stock_collators_batch(stock, rows, multiple, contain):
    kind, name, label = STOCK[stock]
    rows = [wrapped(name, ids) | label(ids) for ids in rows]
    options = {"tokenizer": processor(name), "pad_to_multiple_of": multiple}
    expected = getattr(transformers, f"DataCollator{stock}")(**options)(copy.deepcopy(rows))
    held = [{k: contain(v) if isinstance(v, list) else v for k, v in row.items()} for row in rows]
    assert_same(getattr(collators, f"{kind}Collator")(**options)(held), expected)


@given(token_rows(1000, 2000, shortest=2))
def test_language_modelling_gives_the_stock_collators_batch(rows):
    tokenizer, rows = processor(CASED), [wrapped(CASED, ids) for ids in rows]
    expected = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)(rows)
    assert_same(collators.CausalLMCollator(tokenizer, mlm=False)(rows), expected)
    flat = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)(rows)
    ours = collators.CausalLMCollator(tokenizer, padding_free=True, return_flash_attn_kwargs=True)
    assert_same(ours(rows), flat | {"use_cache": False})


def test_truncation_keeps_the_closing_token_and_the_alignment():
    row = {"input_ids": [101, 5, 6, 7, 102], "weights": [0.0, 0.5, 0.25, 1.0, 2.0], "label": 0}
    collate = ClassificationCollator(
        processor(CASED), max_length=4, truncation=True, keep=["weights"]
    )
    batch = collate([row, row | {"input_ids": [101, 102], "weights": [1.0, 1.0]}])
    assert batch["input_ids"].tolist() == [[101, 5, 6, 102], [101, 102, 0, 0]]
    assert batch["weights"].tolist() == [[0, 0.5, 0.25, 2], [1, 1, 0, 0]]


def test_only_what_the_model_takes_is_passed_on():
    row = {"input_ids": [101, 102], "token_type_ids": [0, 0], "note": "a", "label": 0}
    assert list(ClassificationCollator(processor(BERT), config(BERT))([row])) == [
        *("input_ids", "attention_mask", "labels"),
    ]
    assert ClassificationCollator(processor(BERT), keep="note")([row])["note"] == ["a"]


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_the_models_positions_are_the_limit(name):
    collate = ClassificationCollator(processor(name), config(name), pad_to_multiple_of=100)
    rows = [{"text": " a" * words, "label": 0} for words in (510, 511)]
    assert refused(collate, rows) == [("too-long", "text", [1])]
    assert collate(rows[:1])["input_ids"].shape == (1, 512)


def test_ids_are_checked_against_the_embedding_table():
    rows = [{"input_ids": [101, id_, 102], "label": 0} for id_ in (30521, 30522, -1)]
    assert refused(ClassificationCollator(processor(BERT), config(BERT)), rows) == [
        ("negative-id", "input_ids", [2]),
        ("id-out-of-range", "input_ids", [1]),
    ]


def test_rows_that_come_padded_keep_their_mask():
    row = {"input_ids": [101, 5, 102, 0], "attention_mask": [1, 1, 1, 0], "label": 0}
    assert warned(ClassificationCollator(processor(CASED)), [row]) == [
        ("padded-in-advance", "input_ids", [0])
    ]
    batch = ClassificationCollator(processor(CASED), ignore=["padded-in-advance"])([row])
    assert batch["attention_mask"].tolist() == [[1, 1, 1, 0]]


def test_a_gpt2_tokenizer_is_not_given_a_pad_token():
    collators.CausalLMCollator(processor(GPT2))(["a b", "a b c"])
    assert processor(GPT2).pad_token is None
