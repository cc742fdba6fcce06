import pytest

from collators import AutoCollator, diagnose
from collators.extend import Task, TextInput
from tests.support import BERT, assert_same, processor, refused, summary, warned
from tests.tasks.samples import TASKS, options_for

each_task = pytest.mark.parametrize("task", TASKS)
ABOUT_THE_ROW = {
    "id": "a1", "speaker": "Ann", "up_votes": 2, "down_votes": 0, "url": "https://example.org/a",
    "title": "The seven ways in which a river can freeze", "weight": 1.0, "system": None,
    "created_at": "Wed Oct 10 20:19:24 +0000 2018", "timezone": "Eastern Time (US & Canada)",
    "query": "NO_QUERY",
}  # fmt: skip
OTHER_NAMES = {
    "ctc": {"audio": "speech", "text": "sentence"},
    "speech-seq2seq": {"text": "transcription"},
    "audio-classification": {"label": "labels"},
    "classification": {"text": "sentence", "label": "labels"},
    "token-classification": {"tokens": "words", "tags": "ner_tags"},
    "multiple-choice": {"choices": "options"},
    "seq2seq": {"source": "document", "target": "summary"},
    "causal-lm": {"text": "content"},
}


def collator(task, **options):
    if TASKS[task][0] is None:
        pytest.skip("this release of transformers lacks the model")
    return AutoCollator.from_pretrained(
        TASKS[task][0], task, **options_for(task) | options
    ).for_evaluation()


def with_columns(task, **columns):
    first, second, third = TASKS[task][2]
    return [first, second | columns, third]


@each_task
def test_columns_that_describe_a_row_draw_no_word(task):
    assert warned(collator(task), with_columns(task, **ABOUT_THE_ROW)) == []


@each_task
def test_a_weight_is_reported_unless_it_is_passed_on(task):
    rows = [row | {"sample_weight": 1} for row in TASKS[task][2]]
    rows[1]["sample_weight"] = 0.5
    expected = [("column-unused", "sample_weight", [1])]
    assert warned(collator(task), rows) == expected
    assert summary(diagnose(rows, collator(task)).diagnostics) == expected
    assert 0.5 in collator(task, keep=["sample_weight"])(rows)["sample_weight"]


@pytest.mark.parametrize(
    ("task", "column"),
    [
        ("classification", "text_b_extra_paragraph"),
        ("classification", "context"),
        ("seq2seq", "instruction"),
        ("causal-lm", "system_prompt"),
        ("multiple-choice", "sentence_3"),
        ("masked-lm", "text2"),
        ("preference", "system"),
    ],
)
def test_text_that_is_left_out_is_reported(task, column):
    rows = with_columns(task, **{column: "You must answer in one short word."})
    assert warned(collator(task), rows) == [("column-unused", column, [1])]


def test_text_that_is_already_in_what_was_read_is_not_left_out():
    row = {"instruction": "Add these.", "input": "1 and 2", "text": "Add these.\n1 and 2\n3"}
    assert warned(collator("causal-lm"), [row]) == []


@pytest.mark.parametrize(
    ("task", "row", "options", "column"),
    [
        ("causal-lm", {"text": "2 + 2?", "answer": "4"}, {}, "answer"),
        ("causal-lm", {"prompt": "Hi", "completion": " Go.", "label": False}, {}, "label"),
        ("causal-lm", {"text": "a b", "labels": [-100, 5]}, {}, "labels"),
        (
            "causal-lm",
            {"instruction": "Add.", "input": "1, 2", "output": " 3"},
            {"text_column": ("instruction", "output")},
            "input",
        ),
        (
            "classification",
            {"text": "cold", "context": "It is cold in winter.", "label": 0},
            {},
            "context",
        ),
        (
            "seq2seq",
            {"input_ids": [5, 1], "labels": [1], "global_attention_mask": [1, 0]},
            {},
            "global_attention_mask",
        ),
    ],
)
def test_what_decides_the_lesson_is_reported(task, row, options, column):
    assert warned(collator(task, **options), [row]) == [("column-unused", column, [0])]


@pytest.mark.parametrize(
    ("task", "gaps"),
    [
        ("classification", ["text_pair", "input_ids"]),
        ("seq2seq", ["translation", "instruction", "label"]),
    ],
)
def test_columns_that_a_join_left_empty_do_not_count(task, gaps):
    rows = TASKS[task][2]
    assert_same(collator(task)([row | dict.fromkeys(gaps) for row in rows]), collator(task)(rows))


def test_a_gap_is_not_filled_from_a_column_of_another_meaning():
    rows = [
        {"text": "a", "summary": "b", "label": None},
        {"text": "a", "summary": None, "label": "c"},
    ]
    assert refused(collator("seq2seq"), rows) == [("missing-value", "summary", [1])]
    rows = [{"tokens": ["a"], "ner_tags": [1]}, {"tokens": ["a"], "pos_tags": [1]}]
    assert refused(collator("token-classification"), rows) == [("ambiguous-column", None, [0, 1])]


def test_a_third_named_text_is_refused():
    collate = collator("classification", text_column=("a", "b", "c"))
    assert refused(collate, [dict.fromkeys("abc", "x")]) == [("bad-option", None, [0])]


@pytest.mark.parametrize("task", OTHER_NAMES)
@pytest.mark.parametrize("is_joined", [False, True])
def test_rows_of_different_corpora_share_a_batch(task, is_joined):
    rows, names = TASKS[task][2], OTHER_NAMES[task]
    mixed = [rows[0], {names.get(key, key): value for key, value in rows[1].items()}, rows[2]]
    if is_joined:  # As datasets fills the columns of the other corpus.
        mixed = [dict.fromkeys([*rows[0], *mixed[1]]) | row for row in mixed]
    assert_same(collator(task)(mixed), collator(task)(rows))
    assert diagnose(mixed, collator(task)).diagnostics == []


def test_a_users_task_is_accounted_for_too():
    class Texts(Task):
        def __init__(self):
            super().__init__(processor(BERT))
            self.text = TextInput(processor(BERT))

        def read(self, draft):
            return (self.text.read(draft),)

    rows = [{"text": "a", "loss_mask": [0]}]
    assert warned(Texts(), rows) == [("column-unused", "loss_mask", [0])]
