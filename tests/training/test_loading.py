"""Whatever the user set is honoured or named, and a refusal names the dataset's row."""

import functools

import datasets
import pytest
import torch
import transformers

from collators import AutoCollator, CausalLMCollator, CollationError, Collator, Field, explained
from collators.data import mix, read
from collators.training import Trainer
from collators.training.datasets import view_for
from tests.streams import Unsplit
from tests.support import BERT, GPT2, WAV2VEC2, arguments, clip, processor, tiny, warned

is_v5 = pytest.mark.skipif(transformers.__version__ < "5", reason="the setting is new in version 5")
SIZES = [2 + n * 7 % 19 for n in range(24)]
TEXTS = [{"text": " a" * size, "id": n} for n, size in enumerate(SIZES)]


def causal(folder, rows=TEXTS, budget=None, collate=None, **settings):
    collate = collate or CausalLMCollator(processor(GPT2), keep=["id"], add_eos=False)
    args = arguments(folder, **{"per_device_train_batch_size": 2} | settings)
    return Trainer(tiny(GPT2, "CausalLM"), args, collate, rows, max_batch_tokens=budget)


def order(trainer):
    return [batch["id"].tolist() for batch in trainer.get_train_dataloader()]


@is_v5
def test_a_budget_keeps_a_sequential_order(tmp_path):
    batches = order(causal(tmp_path, budget=40, train_sampling_strategy="sequential"))
    assert [row for batch in batches for row in batch] == list(range(24))
    assert max(len(batch) * max(SIZES[row] for row in batch) for batch in batches) <= 40
    assert len(batches) < 13


@is_v5
@pytest.mark.parametrize("strategy", ["group_by_length", "batch_rebalance"])
def test_raw_rows_can_be_sampled_by_length(strategy, tmp_path):
    def padding(batches):
        return sum(len(batch) * max(SIZES[row] for row in batch) for batch in batches) - sum(SIZES)

    settings = {"gradient_accumulation_steps": 3}
    batches = order(causal(tmp_path, train_sampling_strategy=strategy, **settings))
    assert sorted(row for batch in batches for row in batch) == list(range(24))
    assert padding(batches) < padding(order(causal(tmp_path, **settings)))


def test_what_cannot_be_honoured_is_named(tmp_path):
    trainer = causal(tmp_path, accelerator_config={"dispatch_batches": True})
    assert warned(order, trainer) == [("setting-not-honoured", None, [])]

    class Sampling(Trainer):
        def _get_train_sampler(self, dataset=None):
            return range(3)

    trainer = causal(tmp_path, budget=40)
    trainer.__class__ = Sampling
    assert warned(order, trainer) == [("setting-not-honoured", None, [])]


def test_later_edits_to_the_arguments_and_the_collator_count(tmp_path):
    args = arguments(tmp_path)
    stock = transformers.DataCollatorWithPadding(processor(BERT))
    trainer = Trainer(tiny(GPT2, "CausalLM"), args, stock)
    args.per_device_eval_batch_size = 3
    trainer.data_collator = CausalLMCollator(processor(GPT2), padding="max_length", max_length=30)
    assert next(iter(trainer.get_test_dataloader(TEXTS)))["input_ids"].shape == (3, 30)


@pytest.mark.parametrize("wrap", [functools.partial, explained, lambda c: lambda rows: c(rows)])
def test_a_wrapper_is_called_in_evaluation_and_nothing_is_augmented(wrap, tmp_path):
    model, rows = tiny(WAV2VEC2, "CTC"), [{"audio": clip(), "text": "a"}]
    ours = AutoCollator.from_model(model, processor(WAV2VEC2), augment=lambda clip: clip[:8000])

    @functools.wraps(wrapped := wrap(ours), updated=())
    def marking(rows):
        return wrapped(rows) | {"was_here": torch.ones(1)}

    trainer = Trainer(model, arguments(tmp_path, remove_unused_columns=False), marking, rows)
    (training,), (testing,) = trainer.get_train_dataloader(), trainer.get_eval_dataloader(rows)
    assert (training["input_values"].shape[1], testing["input_values"].shape[1]) == (8000, 16000)
    assert "was_here" in testing


def test_a_datasets_format_and_cast_are_kept(tmp_path):
    table = datasets.Dataset.from_dict({"x": [[0.1, 0.2]]})
    trainer = causal(tmp_path, table.with_format("torch"), collate=Collator())
    assert next(iter(trainer.get_train_dataloader()))["x"].dtype == torch.float32
    collate = AutoCollator.from_pretrained(WAV2VEC2)
    table = datasets.Dataset.from_dict({"audio": [{"path": "a.wav", "bytes": None}]})
    cast = table.cast_column("audio", datasets.Audio(8000))
    assert view_for(cast, collate, collate)[0]["audio"].cast.rate == 8000
    own = Collator({"audio": Field(("time",), transform=lambda audio: audio["array"])})
    assert view_for(cast, own, own) is cast


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("wrap", [lambda collate: collate, explained])
def test_a_refusal_names_the_datasets_row_and_line(tmp_path, wrap, workers):
    lines = "".join(f"a b,{99 if n == 12 else 0}\n" for n in range(14))
    (tmp_path / "rows.csv").write_text("text,label\n" + lines)
    model, rows = tiny(BERT, "SequenceClassification"), read(tmp_path / "rows.csv")
    collate = wrap(AutoCollator.from_model(model, processor(BERT)))
    trainer = Trainer(model, arguments(tmp_path, dataloader_num_workers=workers), collate, rows)
    for run in (trainer.train, lambda: trainer.predict(rows)):
        with pytest.raises(CollationError, match=r"row 12 \(.*rows\.csv.*14\): found 99"):
            run()


def test_behind_code_that_makes_new_rows_it_names_the_batchs_rows(tmp_path):
    ours = CausalLMCollator(processor(GPT2))
    trainer = causal(
        tmp_path,
        collate=lambda rows: ours([{"text": row["text"]} for row in rows]),
        per_device_eval_batch_size=2,
        remove_unused_columns=False,
    )
    with pytest.raises(CollationError, match=r"(?s)row 1: .*In the dataset: 2, 3"):
        trainer.evaluate([*TEXTS[:3], {"text": 7}])


@pytest.mark.parametrize("form", ["list", "stream"])
@pytest.mark.parametrize("budget", [None, 4])
def test_a_batch_without_a_good_row_ends_no_run(form, budget, tmp_path):
    rows = [{"input_ids": ids} for ids in ([-1] * 4, [-1] * 4, [5, 6], [5, 6, 7])]
    table = datasets.Dataset.from_list(rows)
    collate = CausalLMCollator(processor(GPT2), on_error="skip")
    given = rows if form == "list" else table.to_iterable_dataset()
    trainer = causal(tmp_path, given, budget, collate, per_device_train_batch_size=1, max_steps=4)
    assert [code for code, _, _ in warned(trainer.train)].count("rows-skipped") == 2
    assert trainer.state.global_step == 4
    assert all(each.isfinite().all() for each in trainer.model.parameters())


def test_but_a_dataset_without_one_does(tmp_path):
    collate = CausalLMCollator(processor(GPT2), on_error="skip")
    with pytest.raises(CollationError, match="missing-column"):
        causal(tmp_path, [{"body": "a"}] * 4, collate=collate).train()


@pytest.mark.parametrize("kind", [datasets.Dataset.from_list, Unsplit])
@pytest.mark.parametrize("budget", [None, 40])
def test_a_mix_keeps_its_shares_and_a_refusal_names_the_corpus(kind, budget, tmp_path):
    mixed = mix([kind(TEXTS[:20]), TEXTS[20:]], weights=[1, 1])
    batches = order(causal(tmp_path, mixed, budget, max_steps=99))
    assert sum(row < 20 for batch in batches for row in batch) == 20
    assert sum(row >= 20 for batch in batches for row in batch) in (19, 20)
    bad = {"text": " a" * 50 if budget else None, "id": 0}
    trainer = causal(tmp_path, mix([kind(TEXTS), [TEXTS[0], bad]]), budget, max_steps=99)
    with pytest.raises(CollationError, match="corpus 1, its row 1"):
        order(trainer)


@is_v5
@pytest.mark.parametrize("budget", [None, 40])
def test_a_stream_resumes_within_a_later_epoch(budget, tmp_path):
    def run(**options):
        seen, collate = [], CausalLMCollator(processor(GPT2))
        mixed = mix([Unsplit(TEXTS[:4]), TEXTS[4:7]])
        settings = {"max_steps": 8, "save_strategy": "steps", "save_steps": 5}
        trainer = causal(tmp_path, mixed, budget, collate, **settings)
        trainer.model.register_forward_pre_hook(
            lambda _, __, batch: seen.append(batch["input_ids"].tolist()), with_kwargs=True
        )
        trainer.train(**options)
        return seen

    assert run()[5:] == run(resume_from_checkpoint=str(tmp_path / "checkpoint-5"))
