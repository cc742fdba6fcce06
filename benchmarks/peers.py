"""The fastest ways that we know to pad rows without checking them."""

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

PAD_VALUES = {"labels": -100}


def by_pad_sequence(values, pad_value=0):
    tensors = [torch.as_tensor(each) for each in values]
    return pad_sequence(tensors, batch_first=True, padding_value=pad_value)


def by_numpy_loop(values, pad_value=0):
    first = np.asarray(values[0][:1])
    shape = (len(values), max(map(len, values)), *first.shape[1:])
    padded = np.full(shape, pad_value, first.dtype)
    for index, each in enumerate(values):
        padded[index, : len(each)] = each
    return torch.from_numpy(padded)


def collate_with(pad, rows):
    batch = {}
    for key, first in rows[0].items():
        values = [each[key] for each in rows]
        is_number = isinstance(first, int)
        batch[key] = torch.tensor(values) if is_number else pad(values, PAD_VALUES.get(key, 0))
    return batch


def with_pad_sequence(rows):
    return collate_with(by_pad_sequence, rows)


def with_numpy_loop(rows):
    return collate_with(by_numpy_loop, rows)


COLLATORS = {"the NumPy loop": with_numpy_loop, "`pad_sequence`": with_pad_sequence}
