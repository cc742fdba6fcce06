import pytest

from collators import AutoCollator
from tests.support import BERT, processor, tiny, warned
from tests.tasks.samples import TASKS


@pytest.mark.parametrize(
    ("task", "head", "column"),
    [
        ("classification", "TokenClassification", "label"),
        ("token-classification", "SequenceClassification", "tags"),
        ("causal-lm", "MaskedLM", "text"),
    ],
)
def test_the_head_of_another_task_is_reported(task, head, column):
    collate = AutoCollator.from_model(tiny(BERT, head), processor(BERT), task)
    assert warned(collate, TASKS[task][2]) == [("loss-mismatch", column, [])]
