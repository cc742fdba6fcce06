import numpy as np
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from collators import pad
from collators.diagnostics.findings import Findings
from collators.padding.columns import read_column, read_plainly
from tests.strategies import containers, junk, sides, token_rows

odd_rows = junk | st.sampled_from(
    [[1, 2.5], [1, True], [True], [1, "5"], np.array([1], np.int8), np.array([2**63], np.uint64),
     np.ones((1, 2), int), torch.ones(2, dtype=torch.int32), torch.ones(1, 2, dtype=torch.int64),
     np.ma.masked_array([1, 2], [0, 1]), [1, np.array([2])], [1, torch.tensor(2.5)],
     np.arange(3)[::-1], np.array([1], ">i8"), np.array([1], np.ulonglong),
     [1, np.ma.masked_array(2, True)]]
)  # fmt: skip


@given(token_rows(), containers, st.lists(odd_rows, max_size=1), st.sampled_from([None, "int64"]))
@example([[1]], np.array, [np.array([1.5])], None)
@example([[1]], np.array, [np.array([2**63], np.uint64)], "int64")
@example([[1]], torch.tensor, [torch.tensor([1.5])], "int64")
def test_the_fast_path_equals_the_plain_one(rows, contain, odd, dtype):
    values = [*map(contain, rows), *odd]

    def outcome(read):
        findings = Findings()
        column = read("x", values, findings, dtype=dtype and np.dtype(dtype))
        return findings.diagnostics(), column.dtype, [row.tolist() for row in column.rows]

    assert repr(outcome(read_column)) == repr(outcome(read_plainly))


alike_rows = st.sampled_from(
    [1, 2**63, 1.5, float("nan"), True, np.int8(1), np.float32("inf"), np.timedelta64(1, "s"),
     np.ones((2, 3), np.float32), np.ones((1, 3), np.float32), np.ones((0, 3), np.float32),
     np.full((1, 3), np.nan, np.float32), np.ones((3, 2), np.float32).T, np.ones(2, ">f4"),
     np.ones(2), np.ones(2, bool), np.array(2.0), np.array(["a"]), torch.ones(2, 3), torch.ones(()),
     torch.ones(2, requires_grad=True), torch.ones(2, dtype=torch.bfloat16), torch.ones(0)]
)  # fmt: skip


@given(
    alike_rows,
    st.lists(alike_rows, max_size=1),
    st.sampled_from([None, np.dtype("float32"), np.dtype("int64")]),
    st.sampled_from([None, 0, 1, 2]),
    st.booleans(),
)
@settings(max_examples=500)
def test_numbers_and_arrays_of_one_kind_are_read_as_the_plain_way_reads_them(
    usual, odd, dtype, rank, finite
):
    def outcome(read):
        findings = Findings()
        column = read("x", [usual, usual, *odd], findings, dtype=dtype, rank=rank, finite=finite)
        rows = [(row.shape, row.tolist()) for row in column.rows]
        return findings.diagnostics(), column.dtype, rows

    assert repr(outcome(read_column)) == repr(outcome(read_plainly))


@given(token_rows(), containers, sides, st.sampled_from([None, 1, 4]), st.sampled_from([0, -100]))
def test_pad_gives_the_same_by_its_short_way_and_its_long_one(rows, contain, side, multiple, value):
    rows = list(map(contain, rows))
    short = pad(rows, value, side=side, multiple_of=multiple)
    long = pad(rows, value, side=side, multiple_of=multiple, axis=0)
    assert repr(short) == repr(long)
