from functools import partial

import datasets
import numpy as np
import pytest
from hypothesis import given

from collators import Collator, Field
from collators.data import FeatureStore
from tests.strategies import token_rows
from tests.support import assert_same, refused, warned


def double(value):
    return 2 * np.asarray(value)


def shift(value, rng):
    return np.asarray(value) + rng.integers(1, 9)


def sequence(**options):
    return Field(("t",), **options)


SCHEMAS = [
    {"x": sequence(transform=double)},
    {"x": sequence(transform=lambda value: [each + 1 for each in value])},
    {"z": sequence(column="x")},
    {"z": sequence(column="x", transform=[double, shift])},
    {"x": sequence(column="y"), "y": sequence(column="x")},
    {"x": sequence(transform=double), "z": sequence(column="x")},
]


@pytest.mark.parametrize("fields", SCHEMAS)
@given(token_rows(-99, 99, shortest=1, rows=2))
def test_prepared_rows_give_the_raw_rows_batch(fields, values):
    rows = [{"x": each, "y": each[::-1]} for each in values]
    collate = Collator(fields).for_evaluation()
    prepared = collate.prepare(rows)
    for given_rows in (prepared, collate.prepare(prepared), [prepared[0], *rows[1:]]):
        assert_same(collate(given_rows), collate(rows))


@pytest.mark.parametrize("fields", SCHEMAS)
def test_so_do_a_store_and_a_dataset_of_them(fields, tmp_path):
    rows = [{"x": [1, 2], "y": [3, 4]}, {"x": [5], "y": [6]}]
    collate = Collator(fields).for_evaluation()
    store = FeatureStore.write(tmp_path / "store", rows, collator=collate)
    assert_same(collate(store[:]), collate(rows))
    assert_same(collate(datasets.Dataset.from_list(collate.prepare(rows))[:]), collate(rows))
    assert_same(Collator()(store[:]), collate(rows))


def test_only_an_augmentation_that_comes_last_can_follow_prepare():
    rows = [{"x": [1, 2]}]
    last, first = (
        lambda steps=steps: Collator({"x": sequence(transform=steps)}, seed=0)
        for steps in ([double, shift], [shift, double])
    )
    assert_same(last()(last().prepare(rows)), last()(rows))
    assert refused(first(), first().prepare(rows)) == [("bad-option", None, [0])]


class Times:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, value):
        return self.factor * np.asarray(value)


@pytest.mark.parametrize(
    "times", [Times, lambda n: partial(np.multiply, n), lambda n: lambda value: n * np.array(value)]
)
def test_another_transform_on_prepared_rows_is_reported(times):
    first, same, other = (Collator({"x": sequence(transform=times(n))}) for n in (2, 2, -1))
    prepared = first.prepare([{"x": [1]}])
    assert same(prepared)["x"].tolist() == [[2]]
    assert warned(other, prepared) == [("prepared-differently", "x", [0])]
    assert other(prepared)["x"].tolist() == [[-2]]


def test_a_raw_row_that_lacks_its_column_does_not_pass_for_prepared():
    collate = Collator({"y": sequence(column="x", transform=double)})
    assert refused(collate, [{"y": [7]}]) == [("missing-column", "x", [0])]
    assert refused(collate, [{"x": [1], "y": [7]}, {"y": [7]}]) == [("missing-key", "x", [1])]


@pytest.mark.parametrize(
    ("fields", "keep"),
    [
        ({"a": Field(("t",), mask="m"), "b": Field(("u",), mask="m")}, []),
        ({"a": sequence(mask="m", lengths="m")}, []),
        ({"a": sequence(mask="b"), "b": sequence()}, []),
        ({"a": sequence(lengths="n")}, ["n"]),
        ({"a": sequence(column="b")}, ["a"]),
        ({"a": sequence(transform=double)}, ["a"]),
    ],
)
def test_two_outputs_under_one_key_are_refused(fields, keep):
    assert refused(Collator, fields, keep=keep) == [("bad-option", None, [])]


def test_one_output_may_be_asked_for_twice():
    fields = {"a": sequence(mask="m", pad_value=9), "b": sequence(mask="m")}
    batch = Collator(fields, keep=["a"])([{"a": [1], "b": [1]}, {"a": [1, 2], "b": [1, 2]}])
    assert (batch["m"].tolist(), batch["a"].tolist()) == ([[1, 0], [1, 1]], [[1, 9], [1, 2]])
