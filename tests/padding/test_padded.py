import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from collators import Collator, Padded, pad
from tests.support import refused

ROWS = [torch.arange(2.0 * n).reshape(2, n) for n in (3, 1, 2)]


def test_it_unpacks():
    values, mask, lengths = pad([[5, 6], [7]])
    assert values.tolist() == [[5, 6], [7, 0]]
    assert (mask.tolist(), lengths.tolist()) == ([[True, True], [True, False]], [2, 1])


def test_all_of_it_moves_and_only_the_values_are_cast():
    moved = pad([np.ones(2), np.ones(1)]).to("meta", torch.float16)
    assert [each.is_meta for each in moved] == [True] * 3
    assert [each.dtype for each in moved] == [torch.float16, torch.bool, torch.int64]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_it_crosses_a_workers_pipe(start):
    rows = [{"x": row, "y": 1} for row in ROWS]
    collate = Collator(return_lengths=True)
    options = {"num_workers": 1, "multiprocessing_context": start}
    (batch,) = DataLoader(rows, 3, collate_fn=collate, **options)
    assert (type(batch["x"]), batch["x"].axes) == (Padded, (1,))
    torch.testing.assert_close(list(batch["x"]), list(collate(rows)["x"]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_loader_pins_it():
    (batch,) = DataLoader(ROWS, 3, collate_fn=Collator(return_lengths=True), pin_memory=True)
    assert all(each.is_pinned() for each in batch)
    assert all(each.is_cuda for each in batch.to("cuda", non_blocking=True))


def test_time_first_is_what_pad_sequence_gives():
    expected = torch.nn.utils.rnn.pad_sequence([row.T for row in ROWS])
    assert torch.equal(pad(ROWS).time_first(), expected)
    assert pad([row.numpy() for row in ROWS]).time_first().tolist() == expected.tolist()


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_jagged_tensor_has_no_padding(side):
    jagged = pad(ROWS, side=side, multiple_of=4).jagged()
    assert jagged.layout == torch.jagged
    assert [row.tolist() for row in jagged.unbind()] == [row.T.tolist() for row in ROWS]


def test_two_padded_axes_have_no_time():
    images = pad([np.ones((1, 2)), np.ones((2, 1))])
    assert refused(images.time_first)[0][0] == refused(images.jagged)[0][0] == "bad-option"
