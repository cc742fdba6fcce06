import pytest
import transformers

from collators import AutoCollator
from collators.detection import likely_task, stated_task
from collators.engine.rows import rows_from
from tests.support import BERT, config, processor, tiny
from tests.tasks.samples import TASKS, options_for


@pytest.mark.parametrize(
    "task", [task for task in TASKS if task not in ("preference", "audio-chat")]
)
def test_a_model_and_a_batch_tell_the_same_task(task):
    name, head, rows = TASKS[task]
    model = tiny(name, head)
    assert stated_task(model) == likely_task(model=model) == task
    batch = AutoCollator.from_model(model, processor(name), **options_for(task))(rows)
    batch.pop("return_loss", None)
    padded = rows_from(batch)
    # The checkpoint's config names the head that it was published with.
    for settings in (None, config(name)):
        assert likely_task(config=settings, processor=processor(name), rows=padded) == task


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("ForLanguageModeling", "masked-lm"),
        ("ForTokenClassification", "token-classification"),
        ("ForSeq2Seq", "seq2seq"),
        ("WithPadding", None),
    ],
)
def test_a_stock_collator_tells_its_task_if_it_has_one(name, task):
    stock = getattr(transformers, f"DataCollator{name}")(processor(BERT))
    assert likely_task(collator=stock, processor=processor(BERT)) == task
