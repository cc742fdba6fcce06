import pickle
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from collators import Collator, Field, diagnose, unpad
from tests.strategies import containers, token_rows
from tests.support import refused, summary, warned

SCHEMA = (Field(("frames", 2), dtype="float32"), Field(("frames",), pad_value=-100), None)
ROWS = [(np.ones((n, 2)), [7] * n, f"clip{n}") for n in (2, 1, 3)]


@given(token_rows(), token_rows(), containers, st.booleans())
def test_tuples_come_back_whole(sources, targets, contain, has_schema):
    pairs = list(zip(sources, targets, strict=False))
    schema = (Field(("source",)), Field(("target",))) if has_schema else None
    batch = Collator(schema, return_lengths=True)([(contain(a), contain(b)) for a, b in pairs])
    assert type(batch) is tuple
    columns = [[row.tolist() for row in unpad(padded)] for padded in batch]
    assert list(zip(*columns, strict=True)) == pairs


def test_each_item_follows_its_field():
    features, labels, names = pickle.loads(pickle.dumps(Collator(SCHEMA)))(ROWS)
    assert (features.shape, features.dtype) == ((3, 3, 2), torch.float32)
    assert labels.tolist() == [[7, 7, -100], [7, -100, -100], [7, 7, 7]]
    assert names == ["clip2", "clip1", "clip3"]


def test_a_named_tuple_keeps_its_names():
    class Row(NamedTuple):
        features: np.ndarray
        labels: list
        name: str

    assert Collator(SCHEMA)([Row(*row) for row in ROWS]).labels.shape == (3, 3)


def test_prepared_rows_give_the_same_tuple():
    collate = Collator(SCHEMA)
    assert repr(collate(collate.prepare(ROWS))) == repr(collate(ROWS))


def test_bad_rows_are_named_by_a_call_by_diagnose_and_when_skipped():
    rows = [ROWS[0][:2], ROWS[1], (np.ones((2, 2)), [7], "short")]
    faults = [("bad-row", None, [0]), ("misaligned", "1", [2])]
    assert refused(Collator(SCHEMA), rows) == faults
    assert summary(diagnose(rows, Collator(SCHEMA)).diagnostics) == faults
    assert warned(Collator(SCHEMA, on_error="skip"), rows)[0] == ("rows-skipped", None, [0, 2])
    assert Collator(SCHEMA, on_error="skip", ignore=["rows-skipped"])(rows)[2] == ["clip1"]


@pytest.mark.parametrize(
    "options",
    [
        {"fields": (Field(("time",), mask="mask"),)},
        {"fields": ("float32",)},
        {"fields": SCHEMA, "keep": ["id"]},
        {"fields": SCHEMA, "axis": 0},
    ],
)
def test_options_that_a_tuple_cannot_follow_are_refused(options):
    assert refused(Collator, **options)[0][0] == "bad-option"
