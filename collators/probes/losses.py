"""Which loss an audio model takes."""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from collators.audio.probe import Output
from collators.probes.subject import Subject
from collators.probes.witness import Witness


def only_classifies(kind: type, config: Any, features: Output) -> bool:
    """Whether this class of model takes cross-entropy even when it is told to give scores.

    Only a miniature can be told that. A model whose miniature does not run is trusted.
    """
    for_scores = copy.deepcopy(config)
    for_scores.num_labels, for_scores.problem_type = 1, "regression"
    return bool(Subject(None, for_scores, kind).ask(_calls_cross_entropy, features))


def _calls_cross_entropy(witness: Witness, features: Output) -> bool:
    import torch

    called: set[str] = set()

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            called.add(getattr(function, "__name__", ""))
            return function(*args, **kwargs or {})

    # Cross-entropy fails on scores, but has been called by then.
    with suppress(RuntimeError), Recorder():
        witness({features.key: np.zeros((1, *features.shape)), "labels": np.zeros(1)})
    return "cross_entropy" in called


def shifts_labels_twice(witness: Witness, features: Output) -> bool:
    """Whether the loss moves the labels, though the decoder's inputs lag behind them already."""
    import torch
    from torch.nn.functional import cross_entropy

    labels = np.array([[5, 9, 7, 8, 6]])
    output = witness({features.key: np.zeros((1, *features.shape)), "labels": labels})
    logits, targets = output.logits[0].float().cpu(), torch.from_numpy(labels[0])
    as_given, moved = cross_entropy(logits, targets), cross_entropy(logits[:-1], targets[1:])
    loss = float(output.loss)
    return abs(loss - float(moved)) < 0.01 * abs(loss - float(as_given))
