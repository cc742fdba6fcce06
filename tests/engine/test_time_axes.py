import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import Collator, Padded, pad, unpad
from tests.strategies import sides
from tests.support import refused, warned

widths = st.sampled_from(
    [{}, {"pad_to_multiple_of": 4}, {"buckets": (5, 9)}, {"max_length": 3, "truncation": True}]
)


@st.composite
def sequences(draw):
    """Arrays of any rank, and their time axis. Often there is one, or all are equally long."""
    others = draw(st.lists(st.integers(1, 3), max_size=3))
    axis = draw(st.integers(0, len(others)))
    lengths = draw(st.lists(st.integers(1, 7), min_size=1, max_size=4))
    if draw(st.booleans()):
        lengths = lengths[:1] * len(lengths)
    random = np.random.default_rng(0).random
    arrays = [1 + random((*others[:axis], length, *others[axis:])) for length in lengths]
    return arrays, draw(st.sampled_from([axis, axis - len(others) - 1]))


def listed(arrays):
    return [array.tolist() for array in arrays]


@given(sequences(), widths, sides, st.booleans())
def test_a_row_is_the_same_alone_and_in_any_company(drawn, width, side, as_tuples):
    arrays, axis = drawn
    collate = Collator(axis=axis, return_lengths=True, padding_side=side, **width)
    rows = [(each, 1) if as_tuples else {0: each, 1: 1} for each in arrays]
    cut = [
        each.take(range(min(each.shape[axis], width.get("max_length", 9))), axis) for each in arrays
    ]
    for batch, expected in [
        (rows, cut),
        *(([row], [one]) for row, one in zip(rows, cut, strict=True)),
    ]:
        padded, labels = collate(batch)[0], collate(batch)[1]
        assert (type(padded), labels.tolist()) == (Padded, [1] * len(batch))
        assert padded.lengths.tolist() == [each.shape[axis] for each in expected]
        assert listed(unpad(padded)) == listed(expected)
        assert padded.mask.shape[1] % width.get("pad_to_multiple_of", 1) == 0


@given(sequences())
def test_without_the_axis_a_batch_is_right_or_comes_with_a_warning(drawn):
    arrays, axis = drawn
    batches, named = [], Collator(axis=axis, pad_to_multiple_of=4)(arrays)
    for collate in (Collator(pad_to_multiple_of=4), lambda rows: pad(rows, multiple_of=4).values):
        codes = [code for code, *_ in warned(lambda: batches.append(collate(arrays)))]  # noqa: B023
        is_told = arrays[0].ndim == 1 or len({each.shape for each in arrays}) > 1
        assert codes == ([] if is_told else ["time-axis-unknown"])
        assert codes or batches[-1].tolist() == named.tolist()


def test_a_lone_clip_keeps_its_channel():
    collate = Collator(pad_to_multiple_of=320, ignore=["time-axis-unknown"])
    assert collate([np.ones((1, 9000))]).shape == (1, 1, 9280)


def test_rows_that_no_width_changes_draw_no_warning():
    assert Collator()([np.ones((3, 8, 8))] * 2).shape == (2, 3, 8, 8)
    assert Collator(max_length=8)([np.ones((3, 8))]).shape == (1, 3, 8)


@pytest.mark.parametrize(
    "width", [{"pad_to_multiple_of": 8}, {"max_length": 4, "truncation": True}]
)
@pytest.mark.parametrize("lengths", [[3], [3, 3], [3, 2]])
def test_a_fixed_size_vector_is_never_resized_in_silence(width, lengths):
    collate = Collator(**width)
    rows = [{"input_ids": [5] * n, "speaker": np.ones(6), "labels": [0, 1] * 3} for n in lengths]
    assert ("maybe-fixed-size", "speaker", []) in warned(collate, rows)
    batch = collate(rows)
    assert batch["speaker"].shape == batch["labels"].shape == (len(rows), 6)
    rows = [([5] * n, np.ones(6)) for n in lengths]
    assert ("maybe-fixed-size", "1", []) in warned(Collator(**width), rows)


def test_values_as_long_as_the_ids_follow_them():
    row = {"input_ids": [5, 6, 7], "weights": [0.5] * 3, "labels": [0, 1, 1]}
    batch = Collator(pad_to_multiple_of=4)([row])
    assert (batch["weights"].shape, batch["labels"].tolist()) == ((1, 4), [[0, 1, 1, -100]])


def test_rows_must_agree_on_the_axes_that_are_not_named():
    rows = [np.ones((1, 5)), np.ones((2, 4)), np.ones((1, 3))]
    assert refused(Collator(axis=-1), rows) == [("wrong-size", None, [1])]
    assert refused(Collator(axis=2), rows)[0][0] == "bad-option"
