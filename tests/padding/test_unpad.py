import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from collators import lengths_to_mask, mask_to_lengths, trim, unpad
from tests.strategies import sides
from tests.support import refused


@given(st.lists(st.integers(0, 9), min_size=1), sides)
def test_masks_and_lengths_convert_both_ways(lengths, side):
    mask = lengths_to_mask(torch.tensor(lengths), 9, side=side)
    assert mask_to_lengths(mask).tolist() == lengths
    assert mask[:, 0 if side == "right" else -1].tolist() == [n > 0 for n in lengths]


def test_a_models_output_is_unpadded_by_lengths():
    rows = unpad(torch.arange(12).reshape(2, 3, 2), lengths=[1, 2], side="left")
    assert [row.tolist() for row in rows] == [[[4, 5]], [[8, 9], [10, 11]]]


def test_trim_follows_the_mask_and_not_the_values():
    values, mask = trim(np.array([[9, 0, 5, 9], [9, 0, 9, 9]]), [[0, 1, 1, 0], [0, 1, 0, 0]])
    assert (values.tolist(), mask.tolist()) == ([[0, 5], [0, 9]], [[1, 1], [1, 0]])


def test_a_mask_that_does_not_fit_is_refused():
    assert refused(unpad, np.ones((2, 3)), np.ones((2, 4)))[0][0] == "misaligned"
    assert refused(unpad, np.ones((1, 2)), [[1, 2]])[0][0] == "bad-mask"
    assert refused(lengths_to_mask, [5], 4)[0][0] == "bad-option"
