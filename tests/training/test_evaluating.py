import copy

import datasets
import numpy as np
import pytest
import torch
import transformers

from collators import AutoCollator
from collators.data import read
from collators.text import normalise_transcript
from collators.training import Seq2SeqTrainer, TextMetrics, Trainer, WordErrorRate, mask_padding
from tests.support import (
    BERT,
    CHAT,
    CLIPS,
    WAV2VEC2,
    arguments,
    clip,
    pretrained,
    processor,
    refused,
    tiny,
)

SKIP = {"on_error": "skip", "ignore": ["rows-skipped"]}
BAD = [1, 4, 5, 6, 7, 10]  # One batch of four has nothing else.
ROWS = [{"text": None if n in BAD else "a " * (n + 1), "label": n} for n in range(11)]
GOOD = [row for row in ROWS if row["text"]]


def classifier(folder, wrap=lambda collate: collate, **settings):
    model = tiny(BERT, "SequenceClassification", num_labels=11, initializer_range=1.0)
    collate = wrap(AutoCollator.from_model(model, processor(BERT), **SKIP))
    args = arguments(folder, per_device_eval_batch_size=4, remove_unused_columns=False, **settings)
    return Trainer(model, args, collate, compute_metrics=lambda each: {"n": len(each.label_ids)})


@pytest.mark.parametrize(
    "form", [list, lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(3)]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dataloader_drop_last": True, "dataloader_num_workers": 2},
        {"wrap": lambda collate: lambda rows: collate(rows[::-1])},
    ],
)
def test_a_skipped_row_keeps_its_place(form, options, tmp_path):
    output = classifier(tmp_path, **options).predict(form(ROWS))
    assert output.label_ids.tolist() == [-100 if n in BAD else n for n in range(11)]
    assert np.isnan(output.predictions[BAD]).all()
    expected = classifier(tmp_path).predict(GOOD)
    np.testing.assert_allclose(
        np.delete(output.predictions, BAD, 0), expected.predictions, atol=1e-4
    )
    assert output.metrics["test_n"] == len(GOOD)
    assert output.metrics["test_loss"] == pytest.approx(expected.metrics["test_loss"], rel=1e-4)


def test_where_it_cannot_the_prediction_is_refused(tmp_path):
    trainer = classifier(tmp_path, eval_do_concat_batches=False)
    assert refused(trainer.predict, ROWS) == [("bad-option", None, [])]


def error_rates(model, collate, rows, folder, kind=Trainer, argmax=True, **settings):
    trainer = kind(
        model,
        arguments(folder, remove_unused_columns=False, **settings),
        collate,
        compute_metrics=WordErrorRate(collate),
        preprocess_logits_for_metrics=WordErrorRate.argmax if argmax else None,
    )
    scores = trainer.evaluate(rows)
    return scores["eval_wer"], scores["eval_cer"]


@pytest.mark.parametrize("kind", [Trainer, transformers.Trainer])
def test_error_rates_do_not_depend_on_the_batches(kind, tmp_path):
    model = tiny(WAV2VEC2, "CTC", feat_extract_norm="layer", initializer_range=0.5)
    if kind is not Trainer:  # Then the model itself has to keep its padding out.
        mask_padding(model)
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    both = transformers.Wav2Vec2Processor(extractor, processor(WAV2VEC2).tokenizer)
    collate = AutoCollator.from_model(model, both)
    rows = [{"audio": clip(0.2 * n, n), "text": "one two"[: 1 + n]} for n in range(1, 6)]
    rates = {
        error_rates(model, collate, rows, tmp_path, kind, argmax, **settings)
        for argmax in (True, False)
        for settings in (
            {"per_device_eval_batch_size": 1},
            {"per_device_eval_batch_size": 5},
            {"per_device_eval_batch_size": 2, "batch_eval_metrics": True},
            {"per_device_eval_batch_size": 2, "eval_do_concat_batches": False},
        )
    }
    assert len(rates) == 1


@pytest.mark.parametrize("by_step", [False, True])
def test_references_are_the_transcripts(by_step, tmp_path):
    model, (row,) = copy.deepcopy(pretrained(WAV2VEC2, "CTC")), read(CLIPS)[:1]
    collate = AutoCollator.from_model(model, processor(WAV2VEC2), ignore=["unknown-characters"])
    with torch.inference_mode():
        (heard,) = collate.decode(model(collate([row])["input_values"]))
    rows = [row | {"text": text} for text in (heard, f"{heard.title()}, 42!")]
    settings = {"per_device_eval_batch_size": 1, "batch_eval_metrics": by_step}
    # The labels hold unknown tokens for the comma, the digits and the mark alike.
    metric = WordErrorRate(processor(WAV2VEC2), normalise_transcript)
    trainer = Trainer(model, arguments(tmp_path, **settings), collate, compute_metrics=metric)
    assert trainer.evaluate(rows)["eval_cer"] == pytest.approx(3 / (2 * len(heard) + 3))


PROMPTS = [{"prompt": "Capital?" * n, "completion": " Paris is the capital" * n} for n in (1, 3)]


@pytest.mark.parametrize("for_generation", [False, True])
def test_a_causal_model_is_evaluated_without_seeing_the_answer(for_generation, tmp_path):
    model, tokenizer = tiny(CHAT, "CausalLM", initializer_range=1.0).eval(), processor(CHAT)
    model.generation_config.max_new_tokens = 3
    collate = AutoCollator.from_model(model, tokenizer)
    args = arguments(tmp_path, transformers.Seq2SeqTrainingArguments, predict_with_generate=True)
    trainer = Seq2SeqTrainer(
        model,
        args,
        collate.for_generation() if for_generation else collate,
        compute_metrics=TextMetrics(tokenizer),
    )
    output = trainer.predict(PROMPTS)
    for row, generated, labels in zip(PROMPTS, *output[:2], strict=True):
        alone = model.generate(**tokenizer(row["prompt"], return_tensors="pt"))[0, -3:]
        assert generated[:3].tolist() == alone.tolist()
        assert tokenizer.decode(labels[labels != -100]) == row["completion"] + tokenizer.eos_token
    assert output.metrics["test_loss"] == pytest.approx(model(**collate(PROMPTS)).loss.item())
    assert refused(trainer.evaluate, [{"text": "no answer here"}]) == [("bad-option", None, [])]
