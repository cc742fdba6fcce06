import numpy as np
import pytest

from collators import CTCCollator
from tests.support import WAV2VEC2, assert_same, clip, processor, warned


def ctc(*rows, **options):
    return CTCCollator(processor(WAV2VEC2), **options)([{"audio": clip()} | row for row in rows])


@pytest.mark.parametrize("column", ["label", "labels"])
def test_classes_do_not_become_transcripts_in_silence(column):
    rows = [{column: name} for name in ("dog", "cat", "a man who speaks")]
    assert warned(ctc, *rows) == [("transcript-guessed", column, [0, 1, 2])]
    assert warned(ctc, *rows, text_column=column) == warned(ctc, rows[2]) == []


def test_a_text_that_labels_push_aside_is_reported():
    assert warned(ctc, {"text": "hello", "labels": "happy"}) == [("column-unused", "text", [0])]
    assert warned(ctc, {"text": "Hello!", "labels": "hello"}) == []


@pytest.mark.parametrize("gap", [None, np.nan, ""])
def test_the_gaps_of_joined_tables_are_passed_over(gap):
    rows = [
        {"text": "a", "sentence": gap, "labels": None},
        {"text": gap, "sentence": "b", "labels": None},
    ]
    assert_same(ctc(*rows), ctc({"text": "a"}, {"text": "b"}))


def test_the_unknown_tokens_string_is_an_unknown_token():
    assert warned(ctc, {"text": "a <unk> b"}) == [("unknown-characters", "text", [0])]
