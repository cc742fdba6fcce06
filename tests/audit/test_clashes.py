"""If `diagnose` passes some rows, no batch of them is refused."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import collators
from collators import Collator, Field, diagnose
from collators.audio import Gain, Noise, SpecAugment, Speed
from tests.support import BERT, CHAT, GPT2, T5, WAV2VEC2, WHISPER, clip, config, processor, summary

pytestmark = pytest.mark.filterwarnings("ignore::collators.CollationWarning")


def task(kind, name, **options):
    return lambda: getattr(collators, f"{kind}Collator")(processor(name), config(name), **options)


def one_of(**columns):
    """Rows with one of the values of each column. `...` leaves the column out."""
    drawn = st.fixed_dictionaries({key: st.sampled_from(each) for key, each in columns.items()})
    return drawn.map(lambda row: {key: value for key, value in row.items() if value is not ...})


CHAT_ROW = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
ARRAYS = [np.ones(shape) for shape in ((2, 3), (3, 3), (2, 5), (5, 3), (5, 5), (3,), (6,), (0,))]
ODD = [*ARRAYS, 1, 0.5, [], [1, 2], "a", None, ..., {"a": 1}, {"b": [1]}, (1, "a"), ["a"], True]
LABELS = [0, 1, 2.0, 0.5, "1", [0, 1], [1.0, 0.0, 1.0], [1.5, 2.0], [1, 3], [1], None, ..., -100]
# Each is near a limit: the shortest input, the frames that its text needs, or max_length.
CLIPS = [clip(seconds) for seconds in (0.026, 0.2, 0.21, 0.23, 0.46, 0.49, 0.5, 0.52)]
AUGMENT = [Speed(), Gain(), Noise()]
ANSWER = {"text": ["b"], "answer_start": [2]}

SETUPS = {
    "plain": (Collator, one_of(x=ODD, labels=[..., ..., None, 1, [1]])),
    "plain, limited": (lambda: Collator(max_length=4), one_of(x=ARRAYS)),
    "plain, cutting": (lambda: Collator(max_length=4, truncation=True), one_of(x=ARRAYS)),
    "plain, with an axis": (lambda: Collator(axis=-1, max_length=5), one_of(x=ARRAYS)),
    "plain, aligned": (
        Collator,
        one_of(input_ids=[[5], [5, 6]], attention_mask=[[1], [1, 1], ...], labels=[[5], [5, 6], 1]),
    ),
    "schema": (lambda: Collator({"x": Field(("time", 3))}, keep=["y"]), one_of(x=ARRAYS, y=ODD)),
    "schema, stretched": (
        lambda: Collator({"x": Field(("time",), transform=Speed())}, max_length=8000),
        one_of(x=[each["array"] for each in CLIPS]),
    ),
    "ctc": (
        task("CTC", WAV2VEC2, augment=AUGMENT, max_length=8000),
        one_of(audio=CLIPS, text=["a", "abcdefghij", None, ...], sentence=[..., ..., ..., "b"]),
    ),
    "ctc, only faster": (
        task("CTC", WAV2VEC2, augment=Speed((1.1, 1.2)), max_length=8000),
        one_of(audio=CLIPS, labels=["a", "abcdefghi", [5, 6]]),
    ),
    "whisper": (
        task("SpeechSeq2Seq", WHISPER, augment=[Speed(), SpecAugment()], language="en"),
        one_of(audio=[clip(0.03), clip(29.5)], text=["a", None, ...], language=["de", None, ...]),
    ),
    "audio classes": (
        task("AudioClassification", WAV2VEC2, augment=AUGMENT, crop_seconds=0.3),
        one_of(audio=CLIPS, label=LABELS),
    ),
    "classes": (
        task("Classification", BERT),
        one_of(text=["a", ...], sentence=[..., ..., "b"], label=LABELS, labels=[..., ..., 1]),
    ),
    "classes, raw or prepared": (
        task("Classification", BERT),
        one_of(
            text=["a", ...],
            input_ids=[[101, 5, 102], ...],
            attention_mask=[[1, 1, 1], ...],
            premise=[..., "a"],
            hypothesis=[..., "b"],
        ),
    ),
    "tags": (
        task("TokenClassification", BERT),
        one_of(tokens=[["a", "b"], ["a"]], tags=[[0, 1], [0], None, ...], ner_tags=[..., [1]]),
    ),
    "answers": (
        task("QuestionAnswering", BERT),
        one_of(question=["a"], context=["a b"], answers=[ANSWER, {"text": []}, None, ...]),
    ),
    "choices": (
        task("MultipleChoice", BERT),
        one_of(question=["a"], choices=[["a", "b"], ["a", "b", "c"]], label=[0, 2, None, ...]),
    ),
    "seq2seq": (
        task("Seq2Seq", T5),
        one_of(
            source=["a", ...], text=[..., "b"], target=["a", [5, 1], None, ...], summary=[..., "b"]
        ),
    ),
    "seq2seq, of one decoder": (
        lambda: collators.Seq2SeqCollator(processor(GPT2), padding_side="left"),
        one_of(input_ids=[[5, 6, 7]], labels=[[-100, 6, 7], [-100, 6, 50256], [8, 9]]),
    ),
    "causal": (
        task("CausalLM", CHAT),
        one_of(text=["a b", ...], messages=[CHAT_ROW, ...], prompt=["a", ...], completion=[" b"]),
    ),
    "causal, prepared": (
        task("CausalLM", GPT2, padding_free=True),
        one_of(
            input_ids=[[5, 6, 7]],
            labels=[[-100, 6, 7], None, ...],
            completion_mask=[[0, 1, 1], ...],
            position_ids=[[0, 1, 2], ...],
            seq_lengths=[[3], ...],
        ),
    ),
    "masked": (
        task("MaskedLM", BERT, whole_word_mask=True),
        one_of(
            input_ids=[[101, 2000, 102]],
            labels=[[-100, 2000, -100], ...],
            word_ids=[[None, 0, None], ...],
        ),
    ),
    "preference": (
        task("Preference", GPT2),
        one_of(prompt=["a", ...], chosen=["a b"], rejected=["a c"], margin=[1.0, None, ...]),
    ),
}


@cache
def collator(setup):
    return SETUPS[setup][0]()


@pytest.mark.parametrize("setup", SETUPS)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_rows_that_pass_can_be_batched_in_any_grouping_and_draw(setup, data):
    collate, rows = collator(setup), data.draw(st.lists(SETUPS[setup][1], min_size=2, max_size=6))
    # Few random datasets pass whole, so the rows that are named are dropped until one does.
    while rows and not (report := diagnose(rows, collate)).ok:
        rows = [rows[at] for at in report.valid_rows if len(report.valid_rows) < len(rows)]
    for _ in range(6 if rows else 0):
        assert len(collate(data.draw(st.lists(st.sampled_from(rows), min_size=1, max_size=4))))


@pytest.mark.parametrize(
    ("usual", "odd", "code"),
    [
        ({"x": np.ones((2, 80))}, {"x": np.ones((3, 64))}, "wrong-size"),
        ({"x": [1]}, {"x": 1}, "bad-row"),
        ({"x": 1, "y": 1}, {"x": 1}, "missing-key"),
    ],
)
def test_rows_that_are_far_apart_are_compared(usual, odd, code):
    longer = {
        key: np.repeat(value, 2, 0) if np.ndim(value) else value for key, value in usual.items()
    }
    rows = [usual, longer] * 1024 + [odd] * 1024
    ((found, _, named),) = summary(diagnose(rows, Collator()).diagnostics)
    assert (found, named) == (code, list(range(2048, 3072)))


def test_rows_that_go_to_different_collators_are_not_compared():
    numbers, texts = Collator(), collator("classes")

    def route(rows):
        parts = [[row for row in rows if key in row] for key in ("x", "text")]
        return [each(part) for each, part in zip((numbers, texts), parts, strict=True) if part]

    assert diagnose([{"x": 1}, {"text": "a", "label": 0}, {"x": 2}], route).diagnostics == []
