"""What holds for every task."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
import transformers
from datasets.fingerprint import Hasher
from hypothesis import given, settings
from hypothesis import strategies as st

from collators import AutoCollator, CollationError, check_batch, diagnose
from collators.data import FeatureStore, read
from collators.tasks.auto import TASKS as OURS
from tests.strategies import KEYS, junk
from tests.support import BERT, GPT2, T5, arguments, assert_same, processor, refused, tiny
from tests.tasks.samples import TASKS, options_for

each_task = pytest.mark.parametrize("task", OURS)
# What plain Trainer needs for these models, whatever the collator. Ours needs none of it.
FOR_PLAIN_TRAINER = {
    "speech-pretraining": {"label_names": ["mask_time_indices"]},
    "text-to-speech": {"label_names": ["labels"], "per_device_eval_batch_size": 3},
    "transducer": {"per_device_eval_batch_size": 3},
}


@cache
def collator(task):
    name, head, _ = TASKS[task]
    return AutoCollator.from_model(
        tiny(name, head), processor(name), task, **options_for(task)
    ).for_evaluation()


@pytest.mark.parametrize("task", [task for task in OURS if task != "preference"])
def test_it_trains_evaluates_and_predicts_in_plain_trainer(task, tmp_path):
    name, head, rows = TASKS[task]
    model = tiny(name, head)
    settings_ = {"per_device_eval_batch_size": 2} | FOR_PLAIN_TRAINER.get(task, {})
    args = arguments(tmp_path, max_steps=2, remove_unused_columns=False, **settings_)
    collate = AutoCollator.from_model(model, processor(name), **options_for(task))
    trainer = transformers.Trainer(model, args, data_collator=collate, train_dataset=rows)
    assert trainer.train().training_loss > 0
    assert np.isfinite(trainer.evaluate(rows)["eval_loss"])
    predictions = trainer.predict(rows).predictions
    assert len(predictions[0] if isinstance(predictions, tuple) else predictions) == 3


@each_task
def test_a_store_gives_the_batch_that_raw_rows_give(task, tmp_path):
    collate, rows = collator(task), TASKS[task][2]
    store = FeatureStore.write(tmp_path / "store", rows, collator=collate)
    assert_same(collate(store[:]), collate(rows))


@each_task
def test_nothing_is_mutated_and_a_copy_behaves_the_same(task):
    collate, (name, _, rows) = collator(task), TASKS[task]
    before = pickle.dumps(rows), Hasher.hash(processor(name)), Hasher.hash(collate)
    batch = collate(rows)
    assert (pickle.dumps(rows), Hasher.hash(processor(name)), Hasher.hash(collate)) == before
    assert_same(pickle.loads(pickle.dumps(collate))(rows), batch)


@each_task
def test_our_own_batches_pass_check_batch(task):
    name, head, rows = TASKS[task]
    for settings_ in (None, tiny(name, head).config):
        assert check_batch(collator(task)(rows), processor(name), settings_) == []


@each_task
@pytest.mark.parametrize("at", [0, 2])
def test_a_none_in_any_column_is_reported_for_its_row(task, at):
    for key in set(TASKS[task][2][0]) - {"language"}:
        rows = copy.deepcopy(TASKS[task][2])
        rows[at][key] = None
        assert refused(collator(task), rows) == [("missing-value", key, [at])]


@each_task
@pytest.mark.filterwarnings("ignore::collators.CollationWarning")
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), value=junk, prepared=st.booleans(), everywhere=st.booleans())
def test_junk_gives_a_batch_or_our_error(task, data, value, prepared, everywhere):
    collate, rows = collator(task), TASKS[task][2]
    rows = collate.prepare(rows) if prepared else rows
    key = data.draw(st.sampled_from(list(rows[0])) | st.sampled_from(KEYS))
    rows = [row | {key: value} if everywhere or n == 1 else row for n, row in enumerate(rows)]
    try:
        assert collate(rows)
    except CollationError as error:
        assert all(each.code != "step-failed" for each in error.diagnostics), error  # noqa: PT017


def test_the_task_is_asked_for_where_the_checkpoint_does_not_settle_it(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(CollationError, match="pass task="):
        AutoCollator.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("path", "name", "task"),
    [
        ("xquad_en_ro/val.source", T5, "seq2seq"),
        ("xquad/xquad.en.first6.json", BERT, "question-answering"),
        ("wnut17/dev300.conll", BERT, "token-classification"),
        ("xquad_en_ro/val.source", GPT2, "causal-lm"),
        ("xquad_en_ro/val.source", BERT, "masked-lm"),
    ],
)
def test_real_text_raises_no_false_alarm(real_data, path, name, task):
    rows, options = read(real_data / "text" / path), {}
    if task == "token-classification":
        options["label_names"] = sorted({tag for row in rows for tag in row["tags"]})
    elif task.endswith("-lm"):
        options["text_column"] = "source"
    report = diagnose(rows, AutoCollator.from_pretrained(name, task, **options))
    assert (report.diagnostics, report.checked) == ([], len(rows))
