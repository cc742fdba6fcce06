import numpy as np
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from collators.diagnostics.findings import Findings
from collators.padding.columns import read_column, read_plainly
from tests.strategies import containers, junk, token_rows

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
