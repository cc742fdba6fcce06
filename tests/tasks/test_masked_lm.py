import pytest
import torch
from hypothesis import given

from collators import MaskedLMCollator, SpanCorruptionCollator
from tests.strategies import token_rows
from tests.support import BERT, ROBERTA, T5, assert_same, config, processor

ROWS = [{"input_ids": [101, *range(2000, 2000 + size), 102]} for size in range(300, 500)]


def test_the_shares_are_berts():
    batch = MaskedLMCollator(processor(BERT), seed=0)(ROWS)
    chosen = batch["labels"] != -100
    shown, hidden = batch["input_ids"][chosen], batch["labels"][chosen]
    assert chosen.sum() / batch["attention_mask"].sum() == pytest.approx(0.15, abs=0.005)
    assert (shown == 103).float().mean() == pytest.approx(0.8, abs=0.015)
    assert (shown == hidden).float().mean() == pytest.approx(0.1, abs=0.015)


@given(token_rows(2000, 3000, shortest=1))
def test_special_tokens_and_padding_are_never_chosen(rows):
    collate = MaskedLMCollator(processor(BERT), mlm_probability=1.0)
    labels = collate([[101, *row, 102] for row in rows])["labels"]
    assert [row[row != -100].tolist() for row in labels] == rows


def test_it_is_seeded_changes_in_training_and_not_in_evaluation():
    collate = MaskedLMCollator(processor(BERT), seed=1)
    first = collate(ROWS)
    assert_same(MaskedLMCollator(processor(BERT), seed=1)(ROWS), first)
    assert not torch.equal(collate(ROWS)["labels"], first["labels"])
    assert_same(collate.for_evaluation()(ROWS), collate.for_evaluation()(ROWS))


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_whole_words(name):
    text, tokenizer = "the Timisoara tokenisation of unbelievableness", processor(name)
    collate = MaskedLMCollator(tokenizer, whole_word_mask=True, mlm_probability=0.5, seed=0)
    chosen = collate([text] * 40)["labels"] != -100
    words = tokenizer(text).word_ids()
    for at in range(2, len(words) - 1):
        assert torch.equal(chosen[:, at], chosen[:, at - 1]) == (words[at] == words[at - 1])


@given(token_rows(100, 3000, shortest=2))
def test_corrupted_spans_can_be_put_back(rows):
    collate = SpanCorruptionCollator(
        processor(T5), config(T5), noise_density=0.4, mean_noise_span_length=2
    )
    batch = collate([[*row, 1] for row in rows])
    for row, inputs, labels in zip(
        rows, batch["input_ids"].tolist(), batch["labels"].tolist(), strict=True
    ):
        spans = {}
        for id_ in labels[: labels.index(1)]:
            if id_ >= 32000:
                span = spans[id_] = []
            else:
                span.append(id_)
        assert spans
        assert [each for id_ in inputs[: inputs.index(1)] for each in spans.get(id_, [id_])] == row


def test_labels_that_only_copy_the_ids_are_masked_afresh():
    collate = MaskedLMCollator(
        processor(BERT), mlm_probability=1, mask_replace_prob=1, random_replace_prob=0
    )
    batch = collate([{"input_ids": [101, 2000, 2001, 102], "labels": [-100, -100, 2001, -100]}])
    assert batch["input_ids"].tolist() == [[101, 2000, 103, 102]]


def test_word_ids_whose_none_became_nan():
    collate = MaskedLMCollator(processor(BERT), whole_word_mask=True)
    row = {
        "input_ids": [101, 2000, 2001, 102],
        "word_ids": torch.tensor([torch.nan, 0, 0, torch.nan]),
    }
    assert collate([row])["labels"].tolist() == [[-100, 2000, 2001, -100]]
