import copy
import json
from itertools import chain
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy

from collators import AutoCollator, CausalLMCollator, CollationWarning, explained
from collators.audio import Noise
from collators.data import read
from collators.sampling import PackedClips, PackedRows
from collators.text import normalise_transcript
from collators.training import BatchingMixin, Seq2SeqTrainer, Trainer, WordErrorRate
from tests.chats import assistant, learnt, user
from tests.support import (
    BERT,
    CHAT,
    CLIPS,
    GPT2,
    WAV2VEC2,
    WHISPER,
    arguments,
    clip,
    pretrained,
    processor,
    python,
    refused,
    tiny,
    warned,
)
from tests.tasks.samples import TASKS

SGD = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "lr_scheduler_type": "constant"}
TEXT = [{"text": "word " * (1 + n * 7 % 23), "label": n % 2} for n in range(40)]


def build(
    task, folder, rows=None, kind=Trainer, budget=None, changes=None, collating=None, **settings
):
    name, head, samples = TASKS[task]
    model = tiny(name, head, **changes or {})
    collate = AutoCollator.from_model(model, processor(name), **collating or {})
    args = arguments(folder, transformers.Seq2SeqTrainingArguments, **settings)
    return kind(model, args, collate, samples if rows is None else rows, **budget or {})


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


@pytest.mark.parametrize(
    ("task", "changes"),
    [
        *(
            (task, {})
            for task in ("causal-lm", "seq2seq", "classification", "token-classification")
        ),
        ("speech-seq2seq", {}),
        *(("ctc", {"ctc_loss_reduction": each}) for each in ("mean", "sum")),
    ],
    ids=str,
)
def test_uneven_accumulated_batches_train_as_one_large_batch(task, changes, tmp_path):
    # Clips of one length, since this Wav2Vec2 hears padding.
    rows = [
        row | {"audio": clip(0.5, n)} if "audio" in row else row
        for n, row in enumerate(TASKS[task][2])
    ]
    uneven = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    trainer = build(task, tmp_path, rows, changes=changes, max_steps=1, **uneven, **SGD)
    model = copy.deepcopy(trainer.model).train()
    loss = model(**trainer.data_collator(rows)).loss
    loss.backward()
    torch.optim.SGD(model.parameters(), SGD["learning_rate"]).step()
    assert trainer.train().training_loss == pytest.approx(loss.item(), rel=1e-5)
    torch.testing.assert_close(weights(trainer.model), weights(model), atol=1e-4, rtol=1e-4)


def assert_fill_the_budget(batches, budget):
    cells = [batch["input_ids"].numel() for batch in batches]
    assert max(cells) <= budget
    assert np.mean(cells) > 0.7 * budget  # Single rows would keep within it too.


@pytest.mark.parametrize("form", ["list", "arrow", "stream"])
def test_a_budget_bounds_each_batch_and_every_row_is_seen(form, tmp_path):
    table = datasets.Dataset.from_list([row | {"id": n} for n, row in enumerate(TEXT)])
    rows = {"list": list(table), "arrow": table, "stream": table.to_iterable_dataset()}[form]
    collating = {"keep": ["id"], "pad_to_multiple_of": 8}
    trainer = build(
        "classification",
        tmp_path,
        rows,
        budget={"max_batch_tokens": 100},
        collating=collating,
        max_steps=3,
    )
    batches = list(trainer.get_train_dataloader())
    assert_fill_the_budget(batches, 100)
    assert sorted(chain(*(batch["id"].tolist() for batch in batches))) == list(range(40))


def test_the_padding_share_is_logged_and_the_arguments_are_left_alone(tmp_path):
    model, args = (
        tiny(BERT, "SequenceClassification"),
        arguments(tmp_path, max_steps=1, logging_steps=1),
    )
    collate = AutoCollator.from_model(model, processor(BERT))
    trainer = Trainer(model, args, explained(collate), TEXT[:2])
    trainer.train()
    assert trainer.state.log_history[0]["padding_share"] == pytest.approx(7 / 20)
    assert args.remove_unused_columns


def test_a_stock_collator_takes_a_budget_too(tmp_path):
    rows = [{**processor(BERT)(row["text"]), **row} for row in TEXT]
    stock, model = (
        transformers.DataCollatorWithPadding(processor(BERT)),
        tiny(BERT, "SequenceClassification"),
    )
    batches = []
    model.register_forward_pre_hook(lambda _, __, batch: batches.append(batch), with_kwargs=True)
    args = arguments(tmp_path, num_train_epochs=1)
    Trainer(model, args, stock, rows, max_batch_tokens=64).train()
    assert_fill_the_budget(batches, 64)
    lengths = chain(*(batch["attention_mask"].sum(1).tolist() for batch in batches))
    assert sorted(lengths) == sorted(len(row["input_ids"]) for row in rows)


def test_predictions_come_in_dataset_order(tmp_path):
    is_v5 = transformers.__version__ >= "5"
    grouped = {"train_sampling_strategy": "group_by_length"} if is_v5 else {"group_by_length": True}
    trainer = build("classification", tmp_path, changes={"num_labels": 40}, **grouped)
    rows = [{**processor(BERT)(row["text"]), "label": n} for n, row in enumerate(TEXT)]
    assert trainer.predict(rows).label_ids.tolist() == list(range(40))


@pytest.mark.parametrize("budget", [None, {"max_batch_seconds": 1.5}], ids=["rows", "budget"])
def test_a_run_with_augmentation_resumes_exactly(budget, tmp_path):
    rows = [{"audio": clip(0.3 + n / 50), "text": "a"} for n in range(12)]

    def trainer():
        settings = {"save_strategy": "steps", "save_steps": 1, "per_device_train_batch_size": 3}
        options = {"budget": budget, "collating": {"augment": Noise((0, 0))}, "max_steps": 11}
        return build("ctc", tmp_path, rows, **options, **settings)

    whole, resumed = trainer(), trainer()
    whole.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-6"))
    assert torch.equal(weights(resumed.model), weights(whole.model))
    assert whole.evaluate(rows)["eval_loss"] == whole.evaluate(rows)["eval_loss"]


def test_whisper_trains_with_smoothing(tmp_path):
    # Large weights, since smoothing changes nothing where all tokens are equally likely.
    settings = {"changes": {"init_std": 1.0}, "label_smoothing_factor": 0.1, "max_steps": 1}
    trainer = build("speech-seq2seq", tmp_path, kind=Seq2SeqTrainer, **settings)
    batch = trainer.data_collator(trainer.train_dataset)
    with torch.no_grad():
        plain = trainer.model(batch["input_features"], labels=batch["labels"])
    smoothed = cross_entropy(plain.logits.mT, batch["labels"], label_smoothing=0.1).item()
    assert smoothed != pytest.approx(plain.loss.item(), rel=1e-3)
    assert trainer.train().training_loss == pytest.approx(smoothed, rel=1e-5)


def test_whisper_is_evaluated_by_generating(tmp_path):
    model = copy.deepcopy(pretrained(WHISPER, "SpeechSeq2Seq"))
    collate = AutoCollator.from_model(model, processor(WHISPER), language="en")
    settings = {"predict_with_generate": True, "label_smoothing_factor": 0.1}
    args = arguments(tmp_path, transformers.Seq2SeqTrainingArguments, **settings)
    metric = WordErrorRate(collate.tokenizer, normalise_transcript)
    trainer = Seq2SeqTrainer(model, args, collate, compute_metrics=metric)
    # The clip says four more words, which a decoder that is fed the labels has no room for.
    row = read(CLIPS)[6] | {"text": "the river"}
    assert trainer.evaluate([row])["eval_wer"] == 4 / 2


@pytest.mark.parametrize(("seconds", "sizes"), [(90, [3, 3]), (10, [1] * 6)])
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_budget_counts_the_window_that_whisper_hears(tmp_path, seconds, sizes, is_stream):
    rows = [{"audio": clip(), "text": "a", "language": "en"}] * 6
    rows = datasets.Dataset.from_list(rows).to_iterable_dataset() if is_stream else rows
    budget = {"max_batch_seconds": seconds}
    trainer = build("speech-seq2seq", tmp_path, rows, budget=budget, max_steps=1)
    assert [len(batch["labels"]) for batch in trainer.get_train_dataloader()] == sizes


@pytest.mark.parametrize("workers", [0, 1])
def test_clips_are_packed_anew_each_epoch(tmp_path, workers):
    words = ["one", "two", "three", "four", "five", "six"]
    rows = PackedClips([{"audio": clip(9), "text": each, "language": "en"} for each in words])
    loading = {"dataloader_num_workers": workers, "dataloader_persistent_workers": bool(workers)}
    trainer = build("speech-seq2seq", tmp_path, rows, num_train_epochs=2, **loading)
    epochs, step = [], trainer.training_step

    def noting(model, batch, *more):
        epochs.append(set(trainer.data_collator.decode(batch["labels"])))
        return step(model, batch, *more)

    trainer.training_step = noting
    trainer.train()
    assert [sorted(" ".join(texts).split()) for texts in epochs] == [sorted(words)] * 2
    assert epochs[0] != epochs[1]


def test_packed_rows_train_as_the_same_rows_padded(tmp_path):
    texts, padding = TEXT[:10], AutoCollator.from_pretrained(GPT2)
    bins = PackedRows(padding.prepare(texts), 64)
    assert len(bins) == 3
    trainer = build(
        "causal-lm",
        tmp_path,
        bins,
        changes={"initializer_range": 1.0},  # So that the loss depends on what a token sees.
        collating={"padding_free": True},
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        max_steps=1,
    )
    with torch.no_grad():
        loss = trainer.model(**padding(texts)).loss
    assert trainer.train().training_loss == pytest.approx(loss.item(), rel=1e-5)


def test_a_budget_in_the_wrong_unit_is_refused(tmp_path):
    model = tiny(WAV2VEC2, "CTC")
    collate = AutoCollator.from_model(model, processor(WAV2VEC2))
    assert (
        refused(Trainer, model, arguments(tmp_path), collate, max_batch_tokens=9)[0][0]
        == "bad-option"
    )


def test_two_ranks(tmp_path):
    done = python(Path(__file__).with_name("on_two_ranks.py"), tmp_path, ranks=2)
    assert done.returncode == 0, done.stderr[-3000:]
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    steps = len(ranks[0]["whole"]) // 2
    assert len(ranks[1]["whole"]) == 2 * steps
    for epoch in (slice(steps), slice(steps, None)):
        assert sorted(chain(*ranks[0]["whole"][epoch], *ranks[1]["whole"][epoch])) == list(
            range(41)
        )
    for seen in ranks:
        assert seen["whole"][:steps] != seen["whole"][steps:]
        assert seen["resumed"] == seen["whole"][steps + 1 :]
        assert seen["predicted"] == seen["streamed"] == list(range(41))
        assert seen["gradient_error"] < 1e-5
        assert seen["masked_gradient_error"] < 1e-3
        assert seen["skipping"] == [[-100] * 4 + list(range(4, 40)) + [-100]] * 2
        assert seen["refused"][0] == [["missing-value", [36]]]
        assert seen["refused"][1][0][0] == "missing-value"
        assert seen["bad_rows"] == [3, 40]
        assert "error[missing-value]" in seen["error"]
    assert done.stderr.count("warning[empty-text]") == 2


def test_every_window_of_a_question_is_predicted(tmp_path):
    trainer = build("question-answering", tmp_path, collating={"max_length": 20, "stride": 1})
    rows = trainer.train_dataset
    assert (
        len(trainer.predict(rows).predictions[0])
        == len(trainer.data_collator(rows)["input_ids"])
        > 3
    )


def test_a_causal_loss_is_the_models_own_even_beside_a_batch_without_targets(tmp_path):
    rows = [{"input_ids": [5, 6, 7], "labels": labels} for labels in ([5, 6, 7], [-100] * 3)]
    settings = {
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": 2,
        "logging_nan_inf_filter": False,
    }
    trainer = build(
        "causal-lm",
        tmp_path,
        rows,
        collating={"ignore": ["nothing-to-learn"]},
        max_steps=1,
        **settings,
    )
    loss = pytest.approx(trainer.model(**trainer.data_collator(rows)).loss.item())
    assert trainer.evaluate(rows)["eval_loss"] == loss
    assert trainer.train().training_loss == loss


def test_unreadable_rows_are_skipped_and_not_batched_together(tmp_path):
    rows = TASKS["ctc"][2] + [{"audio": "gone.wav", "text": "a"}] * 9
    trainer = build(
        "ctc", tmp_path, rows, budget={"max_batch_seconds": 1}, collating={"on_error": "skip"}
    )
    with pytest.warns(CollationWarning, match="9 rows"):
        assert sum(len(batch["labels"]) for batch in trainer.get_train_dataloader()) == 3


def test_inside_sft_trainer_only_answers_are_learnt_or_we_say_why_not(tmp_path):
    import trl

    def first_batch(**settings):
        trainer = type("Mixed", (BatchingMixin, trl.SFTTrainer), {})(
            tiny(CHAT, "CausalLM").float(),
            arguments(tmp_path, trl.SFTConfig, bf16=False, **settings),
            CausalLMCollator(processor(CHAT)),
            datasets.Dataset.from_list([{"messages": [user("Hi"), assistant("Yes.")]}]),
            processing_class=processor(CHAT),
        )
        return next(iter(trainer.get_train_dataloader()))

    raw = first_batch(dataset_kwargs={"skip_prepare_dataset": True})
    assert learnt(raw, processor(CHAT)) == ["Yes.<|im_end|>\n"]
    assert warned(first_batch) == [("column-unused", "messages", [0])]
    packed = warned(first_batch, packing=True, packing_strategy="wrapped")
    assert packed == [("setting-not-honoured", None, [])]
