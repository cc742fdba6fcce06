import numpy as np
import pytest
import torch
from datasets import ClassLabel

from collators import ClassificationCollator, MultipleChoiceCollator, TokenClassificationCollator
from tests.support import BERT, CASED, GPT2, ROBERTA, TEXTS, assert_same, config, processor, refused


def labels_of(labels, **options):
    rows = [{"text": "a", "label": label} for label in labels]
    return ClassificationCollator(processor(BERT), config(BERT), **options)(rows).get("labels")


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ([0, 7], {}, [0, 7]),  # A base checkpoint's num_labels=2 says nothing.
        (["b", "a"], {"label_names": ["a", "b"]}, [1, 0]),
        ([0.5, 2], {}, [0.5, 2.0]),
        ([[0, 1], [1, 1]], {}, [[0.0, 1.0], [1.0, 1.0]]),
    ],
)
def test_kinds_of_label(labels, options, expected):
    torch.testing.assert_close(labels_of(labels, **options), torch.tensor(expected))


def test_an_unlabelled_split_and_mixed_labels():
    assert labels_of([None, None]) is None
    assert labels_of([0, "1", 1]).tolist() == [0, 1, 1]
    assert refused(labels_of, [0, "one", 1]) == [("bad-label", "label", [1])]
    assert refused(labels_of, [0, 0.5, 1]) == [("bad-label", "label", [1])]


def test_pairs_are_cut_as_the_tokenizer_cuts_them():
    rows = [{"premise": a, "hypothesis": b} for a, b in zip(TEXTS, TEXTS[::-1], strict=True)]
    batch = ClassificationCollator(processor(CASED), max_length=12, truncation=True)(rows)
    assert processor(CASED).backend_tokenizer.truncation is None
    stock = type(processor(CASED)).from_pretrained(CASED)
    options = {"max_length": 12, "truncation": True, "padding": True, "return_tensors": "pt"}
    assert_same(batch, stock(TEXTS, TEXTS[::-1], **options))


@pytest.mark.parametrize("name", [CASED, ROBERTA])
def test_tags_go_to_each_words_first_token(name):
    row = {"tokens": ["in", "Timisoara", "now"], "tags": ["O", "B-LOC", "O"]}
    options = {"label_names": ["O", "B-LOC", "I-LOC"]}
    batch = TokenClassificationCollator(processor(name), **options)([row])
    later = batch["labels"].shape[1] - 5
    assert later > 0
    assert processor(name).decode(batch["input_ids"][0, 1:-1]).strip() == "in Timisoara now"
    assert batch["labels"].tolist() == [[-100, 0, 1, *[-100] * later, 0, -100]]
    batch = TokenClassificationCollator(processor(name), label_all_tokens=True, **options)([row])
    assert batch["labels"].tolist() == [[-100, 0, 1, *[2] * later, 0, -100]]


def test_a_tag_too_few_is_refused():
    rows = [{"tokens": ["a", "b"], "tags": tags} for tags in ([0, 0], [0])]
    assert refused(TokenClassificationCollator(processor(CASED)), rows) == [
        ("misaligned", "tags", [1])
    ]


def test_each_choice_is_paired_with_its_question():
    collate = MultipleChoiceCollator(processor(BERT), label_names=["A", "B"])
    rows = [{"question": q, "choices": ["yes", "not so"], "label": "B"} for q in ("is it", "why")]
    batch = collate(rows)
    assert processor(BERT).decode(batch["input_ids"][1, 1]) == "[CLS] why [SEP] not so [SEP] [PAD]"
    assert batch["labels"].tolist() == [1, 1]
    uneven = [*rows, rows[0] | {"choices": ["a", "b", "c"]}]
    assert refused(collate, uneven) == [("uneven-choices", "choices", [2])]


def test_sparse_labels_survive_being_prepared():
    collate = ClassificationCollator(processor(BERT), num_labels=3, sparse_labels=True)
    rows = [{"text": "a", "label": label} for label in ([2], [0, 1, 2], [])]
    assert collate(collate.prepare(rows))["labels"].tolist() == [[0, 0, 1], [1, 1, 1], [0, 0, 0]]


def test_class_names_in_any_ordered_form():
    for names in (
        np.array(["a", "b"]),
        {1: "b", 0: "a"},
        {"b": 1, "a": 0},
        ClassLabel(names=["a", "b"]),
    ):
        assert labels_of(["b", "a"], label_names=names).tolist() == [1, 0]
    for names in ({"a", "b"}, [1, 2], ["a", "a"]):
        assert refused(labels_of, ["a"], label_names=names)[0][0] == "bad-option"


def test_a_base_checkpoints_single_label_is_no_fact():
    collate = ClassificationCollator(processor(GPT2), config(GPT2, pad_token_id=50256))
    assert collate([{"text": "a", "label": 2}])["labels"].dtype == torch.int64


@pytest.mark.parametrize(
    ("row", "options", "code"),
    [
        ({"text": "a", "stars": 1, "labels": 0}, {"label_column": "strs"}, "missing-column"),
        ({"input_ids": [0, 2], "token_type_ids": [0, 1]}, {}, "id-out-of-range"),
    ],
)
def test_columns_that_would_mislead(row, options, code):
    collate = ClassificationCollator(processor(ROBERTA), config(ROBERTA), **options)
    assert refused(collate, [row])[0][0] == code


def test_digits_are_no_id_where_they_could_be_a_name_or_a_choice():
    assert refused(labels_of, ["2"], label_names=["1 star", "2 stars", "3 stars"]) == [
        ("bad-label", "label", [0])
    ]
    collate = MultipleChoiceCollator(processor(BERT))
    rows = [
        {
            "question": "a",
            "choices": {"text": ["b", "c", "d"], "label": list(names)},
            "label": answer,
        }
        for names, answer in (("ABC", "B"), ("123", "2"), ("BAC", "B"))
    ]
    assert collate(rows)["labels"].tolist() == [1, 1, 0]
    row = {"question": "a", "choices": ["2", "3", "4"], "label": "2"}
    assert refused(collate, [row]) == [("bad-label", "label", [0])]
    assert collate([row | {"label": "1"}])["labels"].tolist() == [1]
