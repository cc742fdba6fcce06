import numpy as np
import torch

from collators import trim, unpad
from tests.support import refused


def test_a_models_output_is_unpadded_by_lengths():
    rows = unpad(torch.arange(12).reshape(2, 3, 2), lengths=[1, 2], side="left")
    assert [row.tolist() for row in rows] == [[[4, 5]], [[8, 9], [10, 11]]]


def test_trim_follows_the_mask_and_not_the_values():
    values, mask = trim(np.array([[9, 0, 5, 9], [9, 0, 9, 9]]), [[0, 1, 1, 0], [0, 1, 0, 0]])
    assert (values.tolist(), mask.tolist()) == ([[0, 5], [0, 9]], [[1, 1], [1, 0]])


def test_a_mask_that_does_not_fit_is_refused():
    assert refused(unpad, np.ones((2, 3)), np.ones((2, 4)))[0][0] == "misaligned"
    assert refused(unpad, np.ones((1, 2)), [[1, 2]])[0][0] == "bad-mask"
