import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from collators import CollationError, Collator, pad, unpad
from tests.strategies import containers, junk, sides, token_rows
from tests.support import refused


@given(token_rows(), containers, sides, st.none() | st.integers(1, 9), st.integers(-100, 9))
def test_rows_keep_their_values_whatever_holds_them(rows, contain, side, multiple, value):
    held = [contain(row) for row in rows]
    before = copy.deepcopy(held)
    out = pad(held, value, side=side, multiple_of=multiple)
    width = -(-max(map(len, rows)) // (multiple or 1)) * (multiple or 1)
    margins = [[value] * (width - len(row)) for row in rows]
    pairs = zip(rows, margins, strict=True)
    assert out.values.tolist() == [r + m if side == "right" else m + r for r, m in pairs]
    assert out.mask.sum(1).tolist() == out.lengths.tolist() == list(map(len, rows))
    assert [row.tolist() for row in unpad(out)] == rows
    assert torch.is_tensor(out.values) == torch.is_tensor(held[0])
    assert list(map(list, held)) == list(map(list, before))


@given(st.lists(st.tuples(*[st.integers(1, 4)] * 3), min_size=1, max_size=4), sides)
def test_several_axes_at_once(shapes, side):
    rows = [np.random.default_rng(0).random(shape) + 1 for shape in shapes]
    out = pad(rows, axis=(0, 1, 2), side=side)
    assert out.values.shape == (len(rows), *np.max(shapes, axis=0))
    assert ((out.values != 0) == out.mask).all()
    assert [row.tolist() for row in unpad(out)] == [row.tolist() for row in rows]


@given(st.lists(junk, max_size=4))
def test_junk_is_padded_or_refused(rows):
    try:
        assert len(pad(rows).values) == len(rows)
    except CollationError as error:
        assert error.diagnostics  # noqa: PT017


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"length": 4}, [[1, 2, 3, 0], [4, 0, 0, 0]]),
        ({"buckets": (8, 2, 4)}, [[1, 2, 3, 0], [4, 0, 0, 0]]),
        ({"buckets": (3, 8)}, [[1, 2, 3], [4, 0, 0]]),
        ({"length": 3}, [[1, 2, 3], [4, 0, 0]]),
        ({"length": 2, "truncate": True}, [[1, 2], [4, 0]]),
        ({"length": 2, "truncate": "left"}, [[2, 3], [4, 0]]),
    ],
)
def test_widths(options, expected):
    assert pad([[1, 2, 3], [4]], **options).values.tolist() == expected


def test_the_last_axis_of_features():
    out = pad([np.ones((80, 3)), np.ones((80, 5))], axis=-1)
    assert (out.values.shape, out.lengths.tolist()) == ((2, 80, 5), [3, 5])


def test_lists_of_lists():
    out = pad([[[1, 2], [3]], [[4]]])
    assert out.values.tolist() == [[[1, 2], [3, 0]], [[4, 0], [0, 0]]]
    assert out.mask.tolist() == (out.values != 0).tolist()


def test_rows_too_wide_to_be_padded_at_once():
    out = pad([np.ones(9000, np.int16), np.ones(5, np.int16)], -1, side="left")
    assert out.values[1, -6:].tolist() == [-1, 1, 1, 1, 1, 1]
    assert out.mask.sum(1).tolist() == [9000, 5]


def test_bfloat16_and_autograd_are_kept():
    rows = [torch.ones(size, dtype=torch.bfloat16, requires_grad=True) for size in (3, 1)]
    out = pad(rows)
    out.values.sum().backward()
    assert out.values.dtype == torch.bfloat16
    assert rows[1].grad.tolist() == [1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_device_is_kept():
    rows = [torch.ones(size, device="cuda") for size in (3, 1, 2)]
    out = pad(rows)
    assert {out.values.device, out.mask.device, out.lengths.device} == {rows[0].device}
    assert refused(pad, [*rows, torch.ones(1)]) == [("mixed-devices", None, [3])]


@pytest.mark.parametrize(
    ("odd", "options", "code"),
    [
        ([1.7], {"dtype": "int64"}, "lossy-cast"),
        ([300], {"dtype": "uint8"}, "lossy-cast"),
        ([-1], {"dtype": "uint64"}, "lossy-cast"),
        ([2**24 + 1], {"dtype": "float32"}, "lossy-cast"),
        ([1e300], {"dtype": "float32"}, "lossy-cast"),
        ([2**70], {}, "lossy-cast"),
        (["5"], {}, "not-a-number"),
        ([1, None], {}, "missing-value"),
        (7, {}, "wrong-rank"),
        ([1, 2, 3], {"length": 2}, "too-long"),
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_the_odd_row_is_named(odd, options, code, place):
    rows = [[1, 2], [3]]
    rows.insert(place, odd)
    assert refused(pad, rows, **options) == [(code, None, [place])]


def test_a_pad_value_that_does_not_fit():
    assert refused(pad, [np.ones(2, np.uint8)], -100)[0][0] == "lossy-cast"


def test_limits_refuse_before_allocating():
    circular = []
    circular.append(circular)
    assert refused(pad, [circular])[0][0] == "too-deep"
    assert refused(pad, [[1]], length=10**9)[0][0] == "too-large"
    ten_hours = np.broadcast_to(np.float32(0), 36_000 * 16_000)
    assert refused(pad, [np.zeros(5, np.float32), ten_hours])[0][0] == "too-large"


@pytest.mark.parametrize(
    "dtype", [*"?bhilqBHILQefdgFDGSUO", "M8[s]", "m8[s]", ">f4", ">i2", "i4,i4"]
)
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[0::-1], np.s_[::2]])
def test_an_array_of_any_dtype_and_stride_gives_its_values_or_our_error(dtype, view):
    rows = [np.array([1, 0, 1], dtype)[view], np.array([1], dtype)[view]]
    if np.dtype(dtype).kind not in "biufcO":
        assert refused(Collator(), rows) == [("not-a-number", None, [0, 1])]
        return
    for padded in (pad(rows), Collator(return_lengths=True)(rows)):
        assert [row.tolist() for row in unpad(padded)] == [row.tolist() for row in rows]


def test_a_masked_number_is_a_missing_one():
    rows = [np.ma.masked_array([1, 2]), np.ma.masked_array([1, 2], [0, 1]), [1, np.ma.masked]]
    assert refused(pad, rows) == [("missing-value", None, [1, 2])]
