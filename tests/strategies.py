import numpy as np
import torch
from hypothesis import strategies as st


def token_rows(low=-(2**40), high=2**40, shortest=0, rows=1):
    row = st.lists(st.integers(low, high), min_size=shortest, max_size=12)
    return st.lists(row, min_size=rows, max_size=7)


sides = st.sampled_from(["left", "right"])
containers = st.sampled_from(
    [list, lambda row: np.array(row, np.int64), lambda row: torch.tensor(row, dtype=torch.int64)]
)
_leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=4),
    st.binary(max_size=4),
    st.sampled_from(
        [np.zeros((2, 3)), np.array(["a"]), np.array(1), torch.ones(2), torch.ones(()), {1}, 1j]
    ),
)
KEYS = ["input_ids", "labels", "label", "attention_mask", "audio", "text", "input_values", "x"]
junk = st.recursive(
    _leaves,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=12,
)
