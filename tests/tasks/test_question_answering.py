import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import QuestionAnsweringCollator
from tests.support import BERT, processor, refused, warned

WORDS = [f"w{number}x" for number in range(20)]
CONTEXT = " ".join(WORDS)


def row(text, start=None):
    answers = {"text": [text], "answer_start": [CONTEXT.index(text) if start is None else start]}
    return {"question": "which?", "context": CONTEXT, "answers": answers}


@pytest.mark.parametrize("side", ["right", "left"])
@given(word=st.sampled_from(WORDS), limit=st.integers(16, 80))
def test_a_window_points_at_the_answer_or_at_the_classification_token(side, word, limit):
    tokenizer = processor(BERT)
    options = {"padding_side": side, "ignore": ["left-padding-encoder"]}
    batch = QuestionAnsweringCollator(tokenizer, max_length=limit, stride=6, **options)([row(word)])
    spans = zip(batch["input_ids"], batch["start_positions"], batch["end_positions"], strict=True)
    found = {tokenizer.decode(ids[start : end + 1]) for ids, start, end in spans}
    assert found - {"[CLS]"} == {word}
    assert batch["input_ids"].shape[1] <= limit


def test_offsets_lead_back_to_the_context():
    batch = QuestionAnsweringCollator(processor(BERT), keep=["offset_mapping"])([row("w3x w4x")])
    offsets = batch["offset_mapping"][0]
    start, end = offsets[batch["start_positions"][0], 0], offsets[batch["end_positions"][0], 1]
    assert CONTEXT[start:end] == "w3x w4x"


def test_an_answer_that_is_not_where_it_says():
    collate = QuestionAnsweringCollator(processor(BERT))
    assert refused(collate, [row("w1x"), row("w1x", 5)]) == [("bad-answer", "answers", [1])]


def test_answers_that_would_be_lost_are_reported():
    collate = QuestionAnsweringCollator(processor(BERT), max_length=12, stride=1)
    assert warned(collate, [row("w3x w4x w5x")]) == [("nothing-to-learn", "answers", [0])]
    flat = {"question": "a", "context": "b", "answer_text": "b", "answer_start": 0}
    assert warned(collate, [flat]) == [("labels-not-found", None, [])]
