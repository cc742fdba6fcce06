"""`diagnose(trainer)` and `diagnose(loader)` see what the collator will get."""

import functools

import datasets
import pytest
import torch
import transformers
from torch.utils.data import DataLoader, Subset

from collators import AutoCollator, diagnose, training
from collators.audit.holdings import processor_in
from tests.support import BERT, GPT2, WAV2VEC2, arguments, processor, refused, summary, tiny

TEXTS = ["a", "b c", "d e f"]
FORMS = [
    list,
    datasets.Dataset.from_list,
    lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
]


def trainer(folder, rows, collate=None, kind=transformers.Trainer, **changes):
    model, options = tiny(BERT, "SequenceClassification"), arguments(folder, max_steps=1, **changes)
    return kind(model, options, collate, rows, processing_class=processor(BERT))


def tokenised(*labels):
    return [dict(processor(BERT)(t), text=t, label=n) for t, n in zip(TEXTS, labels, strict=True)]


@pytest.mark.parametrize("form", FORMS)
def test_a_trainer_brings_its_columns_and_its_model(tmp_path, form):
    healthy = diagnose(trainer(tmp_path, form(tokenised(0, 1, 0))))
    assert (healthy.diagnostics, "3 rows run" in str(healthy)) == ([], True)
    report = diagnose(trainer(tmp_path, form(tokenised(0, 2, 0))))
    assert summary(report.diagnostics) == [("label-out-of-range", "label", [1])]
    kept = diagnose(trainer(tmp_path, form(tokenised(0, 1, 0)), remove_unused_columns=False))
    assert summary(kept.diagnostics) == [("not-a-number", "text", [0, 1, 2])]


@pytest.mark.parametrize("form", FORMS)
def test_a_column_that_trainer_removes_is_named(tmp_path, form):
    def collate(rows):
        return processor(BERT)([row["text"] for row in rows], padding=True, return_tensors="pt")

    (found,) = diagnose(trainer(tmp_path, form([{"text": t} for t in TEXTS]), collate)).diagnostics
    assert (found.field, found.fix) == (
        "text",
        "set remove_unused_columns=False in TrainingArguments",
    )


def test_our_trainer_leaves_our_collator_its_columns(tmp_path):
    collate, rows = (
        AutoCollator.from_pretrained(BERT, "classification"),
        [{"text": t, "label": 0} for t in TEXTS],
    )
    ours = trainer(tmp_path, rows, collate, training.Trainer)
    assert diagnose(ours).diagnostics == diagnose(ours.get_train_dataloader()).diagnostics == []
    assert diagnose(trainer(tmp_path, rows, collate)).diagnostics[0].code == "missing-column"


def test_a_trainer_with_a_loader_of_its_own(tmp_path):
    class Own(transformers.Trainer):
        def get_train_dataloader(self):
            return DataLoader([{"input_ids": row["input_ids"]} for row in self.train_dataset], 2)

    assert (
        diagnose(trainer(tmp_path, tokenised(0, 1, 0), kind=Own)).diagnostics[0].code
        == "ragged-unpadded"
    )


def test_a_loader():
    rows = Subset([torch.ones(size) for size in (9, 2, 3, 2)], [1, 2, 3])
    (found,) = diagnose(DataLoader(rows, 2)).diagnostics
    assert found.details == ("row 1 (row 2 of the whole dataset): its shape is (3,)",)
    assert diagnose(DataLoader(rows, 1)).ok
    assert refused(diagnose, DataLoader(rows, None))[0][0] == "not-a-batch"


def test_the_processor_is_found_wherever_code_keeps_it():
    bert, gpt2, speech = processor(BERT), processor(GPT2), processor(WAV2VEC2)
    tokenizer, extractor = speech.tokenizer, speech.feature_extractor

    def helper(rows):
        return [bert(row) for row in rows]

    class Holder:
        def __init__(self):
            self.tok = bert

        def collate(self, rows):
            return rows

    for code in (
        helper,
        lambda rows: helper(rows),
        functools.partial(print, end=bert),
        Holder().collate,
    ):
        assert processor_in(code) is bert
    both = processor_in(lambda rows: (tokenizer, extractor))
    assert (both.tokenizer, both.feature_extractor) == (tokenizer, extractor)
    assert processor_in(lambda rows: (bert, gpt2)) is None


def test_a_loader_that_accelerate_has_prepared(tmp_path):
    prepared = trainer(tmp_path, tokenised(0, 1, None)).get_train_dataloader()
    assert summary(diagnose(prepared).diagnostics) == [("missing-value", "label", [2])]


def test_a_trainers_own_loss_may_ignore_any_label(tmp_path):
    own = trainer(tmp_path, tokenised(0, -1, 2))
    assert diagnose(own).diagnostics[0].rows == (1, 2)
    own.compute_loss_func, own.eval_dataset = print, []
    assert diagnose(own).diagnostics[0].rows == (2,)
    assert "evaluation data: not checked" in str(diagnose(own))
