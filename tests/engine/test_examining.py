"""Only a row's own fault is blamed on the row."""

import errno
import traceback
from collections import UserDict

import pytest
import torch

from collators import AutoCollator, CollationError, Collator, Field, diagnose, explained
from tests.support import BERT, CLIPS, WAV2VEC2, clip, processor, python, refused


def out_of_memory_in_torch():
    try:
        torch.empty(2**60, dtype=torch.int8)
    except RuntimeError as error:
        return error


@pytest.mark.parametrize(
    "error", [MemoryError(), OSError(errno.EMFILE, "Too many open files"), out_of_memory_in_torch()]
)
def test_a_shortage_is_raised_wherever_it_strikes(error):
    def fail(*arguments):
        raise error

    class Rows(list):
        __getitem__ = fail

    augmenting = AutoCollator.from_pretrained(WAV2VEC2, augment=fail, on_error="skip")
    transforming = Collator({"x": Field((), transform=fail)}, on_error="skip")
    for use in (
        lambda: augmenting([{"audio": clip()}]),
        lambda: transforming([{"x": 1}]),
        lambda: diagnose([{"x": 1}], transforming),
        lambda: diagnose([{"x": 1}], fail),
        lambda: diagnose(Rows([0])),
        lambda: explained(fail)([{"x": 1}]),
    ):
        with pytest.raises(type(error)) as caught:
            use()
        assert caught.value is error


def test_a_process_without_file_handles_does_not_skip_its_files():
    script = f"""
import os, resource, transformers
from collators import AudioClassificationCollator
collate = AudioClassificationCollator(transformers.Wav2Vec2FeatureExtractor(), on_error="skip")
rows = [{{"audio": "{CLIPS / "clip1.flac"}"}}]
collate(rows)
resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
try:
    collate(rows)
except OSError as error:
    print(error.errno)
"""
    assert python("-c", script).stdout == f"{errno.EMFILE}\n"


def faulty_step(value):
    return {1: value}[value]


def test_an_error_in_a_step_leads_to_its_line():
    collate, rows = Collator({"x": Field((), transform=faulty_step)}), [{"x": 1}, {"x": 2}]
    with pytest.raises(CollationError) as caught:
        collate(rows)
    assert "{1: value}[value]" in "".join(traceback.format_exception(caught.value))
    line = faulty_step.__code__.co_firstlineno + 1
    expected = f"row 1: KeyError: 2, in faulty_step (test_examining.py, line {line})"
    assert diagnose(rows, collate).diagnostics[0].details == (expected,)


def test_a_row_that_fails_to_give_its_value_is_at_fault():
    class Lazy(UserDict):
        def __getitem__(self, key):
            return 1 // self.data[key] if key == "label" else self.data[key]

    rows = [Lazy(text="a", label=label) for label in (0, 1)]
    for collate in (Collator(), AutoCollator.from_pretrained(BERT, "classification")):
        assert refused(collate, rows) == [("step-failed", "label", [0])]


def test_so_is_a_row_that_the_tokenizer_fails_on():
    class Choosy(type(processor(BERT))):
        def __call__(self, text=None, **options):
            if "bad" in text:
                raise ValueError("not that")
            return super().__call__(text, **options)

    collate = AutoCollator.from_model(None, Choosy.from_pretrained(BERT), "classification")
    assert refused(collate, [{"text": "good"}, {"text": "bad"}]) == [("step-failed", "text", [1])]
