"""Decoder inputs: the labels, one step later."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from collators.conventions import IGNORE
from collators.padding.arrays import Array


@dataclass(frozen=True)
class Shift:
    """A `start` of None moves each row's last token to the front, as mBART does.

    >>> Shift(start=0, pad=1)(np.array([[5, 2, -100]]))
    array([[0, 5, 2]])
    """

    start: int | None
    pad: int

    def __call__(self, labels: Array) -> Array:
        real = labels != IGNORE
        inputs = np.empty_like(labels)
        inputs[:, 1:] = np.where(real[:, :-1], labels[:, :-1], self.pad)
        if self.start is None:
            last = labels[np.arange(len(labels)), ~real[:, ::-1].argmax(axis=1)]
            inputs[:, 0] = np.where(last == IGNORE, self.pad, last)
        else:
            inputs[:, 0] = self.start
        return inputs
