import copy
import dataclasses
import pickle
from collections import namedtuple

import numpy as np
import pytest
import torch
from datasets.fingerprint import Hasher
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, default_collate

from collators import Axis, CollationError, Collator, Field
from tests.strategies import containers, junk, token_rows
from tests.support import assert_same, python, refused, warned

Pair = namedtuple("Pair", "x y")


@dataclasses.dataclass
class Example:
    x: list
    name: str


def test_it_equals_default_collate_where_nothing_is_ragged():
    rows = [{"a": torch.ones(2, 3) * n, "b": n, "c": n / 2, "d": np.arange(2)} for n in range(3)]
    assert_same(Collator()(rows), default_collate(rows))


def test_structures_keep_their_form():
    assert Collator()([Pair([1], 1), Pair([2, 3], 0)]).x.tolist() == [[1, 0], [2, 3]]
    assert Collator()([Example([1], "a"), Example([2, 3], "b")]).name == ["a", "b"]
    x, y = Collator()([(torch.ones(1), 1), (torch.ones(2), 0)])
    assert (x.shape, y.tolist()) == ((2, 2), [1, 0])
    nested = Collator()([{"a": {"b": [1]}}, {"a": {"b": [2, 3]}}])
    assert nested["a"]["b"].tolist() == [[1, 0], [2, 3]]


def test_columns_collate_as_rows_do_and_labels_pad_with_minus_100():
    batch = Collator(return_tensors="np")({"x": [[1], [2, 3]], "labels": [[4], [5, 6]]})
    assert batch["labels"].tolist() == [[4, -100], [5, 6]]
    assert isinstance(batch["x"], np.ndarray)


@given(token_rows(rows=3, shortest=1), containers, st.data())
def test_a_fault_is_reported_for_exactly_its_row(rows, contain, data):
    rows = [{"x": contain(row), "y": 1} for row in rows]
    at = data.draw(st.integers(0, len(rows) - 1))
    values = [None, [1, None], "text", ["5"], [float("nan")], [[1, 2], [3, 4]], 3]
    faults = [None, {"y": 1}, *({"x": value, "y": 1} for value in values)]
    rows[at] = data.draw(st.sampled_from(faults))
    assert {row for _, _, found in refused(Collator(), rows) for row in found} == {at}


@pytest.mark.filterwarnings("ignore::collators.CollationWarning")
@given(junk)
def test_junk_gives_a_batch_or_our_error(batch):
    try:
        Collator()(batch)
    except CollationError as error:
        assert all(each.code != "step-failed" for each in error.diagnostics)  # noqa: PT017


def test_all_problems_come_at_once_and_name_their_rows():
    rows = [{"id": "a", "x": [None]}, {"id": "b", "x": [1]}, {"id": "c", "x": [np.inf]}]
    with pytest.raises(CollationError, match=r"(?s)2 problems.*row 0 \(a\).*row 2 \(c\)"):
        Collator()(rows)


def test_skipping_says_which_rows_and_keeps_the_rest():
    collate, rows = Collator(on_error="skip"), [{"x": [1]}, None, {"x": [2]}]
    assert warned(collate, rows)[0] == ("rows-skipped", None, [1])
    assert Collator(on_error="skip", ignore=["rows-skipped"])(rows)["x"].tolist() == [[1], [2]]
    assert refused(collate, [None])[0][0] == "bad-row"


def test_a_warning_comes_once_and_can_be_ignored():
    collate, rows = Collator(), [np.ones((2, 3)), np.ones((3, 2))]
    assert warned(collate, rows) == [("several-ragged-axes", None, [])]
    assert warned(collate, rows) == warned(Collator(ignore=["several-ragged-axes"]), rows) == []


def frames_collator():
    fields = {
        "features": Field(("frames", 2), dtype="float32", mask="mask", lengths="lengths"),
        "tags": Field(("frames",), pad_value=-100),
        "speaker": Field(()),
    }
    return Collator(fields, axes={"frames": Axis(buckets=(4, 8))})


def frames(size, tags=None, bins=2):
    return {"features": np.ones((size, bins)), "tags": [1] * (tags or size), "speaker": 7, "x": "a"}


def test_a_schema():
    batch = frames_collator()([frames(1), frames(3)])
    assert list(batch) == ["features", "mask", "lengths", "tags", "speaker"]
    assert (batch["features"].shape, batch["features"].dtype) == ((2, 4, 2), torch.float32)
    assert batch["tags"].tolist() == [[1, -100, -100, -100], [1, 1, 1, -100]]
    assert batch["mask"].sum(1).tolist() == batch["lengths"].tolist() == [1, 3]
    assert refused(frames_collator(), [frames(2, tags=3), frames(2, bins=3), frames(2)]) == [
        ("wrong-size", "features", [1]),
        ("misaligned", "tags", [0]),
    ]


def test_it_pickles_copies_and_hashes_the_same_after_use():
    collate, rows = frames_collator(), [frames(1)]
    before = Hasher.hash(collate)
    for other in (pickle.loads(pickle.dumps(collate)), copy.deepcopy(collate)):
        assert_same(other(rows), collate(rows))
    assert Hasher.hash(collate) == Hasher.hash(frames_collator()) == before


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_batches_and_messages_arrive_from_a_worker(start):
    script = f"""
import sys
from torch.utils.data import DataLoader
from collators import CollationError, Collator
rows = [{{"x": [1]}}, None, {{"x": [2]}}, {{"x": [3, 4]}}, {{"x": [None]}}, {{"x": ["a"]}}]
loader = DataLoader(rows, 2, collate_fn=Collator(on_error="skip"), num_workers=1,
                    multiprocessing_context="{start}")
try:
    for batch in loader:
        print(type(batch).__name__, batch["x"].tolist())
except CollationError as error:
    print(error)
"""
    done = python("-c", script)
    assert "dict [[1]]\ndict [[2, 0], [3, 4]]" in done.stdout
    assert 'error[missing-value]: "x" holds None in 1 row\n  row 0: found None' in done.stdout
    assert "warning[rows-skipped]" in done.stderr


def jitter(row, rng):
    return rng.random(1)


def test_randomness_differs_by_worker_and_epoch_and_follows_the_seed():
    collate = Collator({"x": Field((1,), transform=jitter)}, seed=0)

    def draws():
        torch.manual_seed(0)
        loader = DataLoader([{"x": [0.0]}] * 2, collate_fn=collate, num_workers=2)
        return [batch["x"].item() for _ in range(2) for batch in loader]

    assert len(set(first := draws())) == 4
    assert draws() == first
    assert collate.for_evaluation()([{"x": [5.0]}])["x"].item() == 5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_batches_can_be_pinned():
    loader = DataLoader([{"x": [1]}], collate_fn=Collator(), num_workers=1, pin_memory=True)
    assert next(iter(loader))["x"].is_pinned()


def test_a_label_vector_keeps_its_size_and_an_empty_row_decides_no_dtype():
    rows = [{"label": [0, 0, 1], "ids": torch.tensor(ids)} for ids in ([5, 6], [])]
    batch = Collator(pad_to_multiple_of=8)(rows)
    assert (batch["label"].shape, batch["ids"].shape, batch["ids"].dtype) == (
        (2, 3),
        (2, 8),
        torch.int64,
    )
