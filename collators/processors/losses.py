"""Which loss a classification head takes."""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import Any

from collators.audio.probe import Output, repeatable
from collators.protocols import Config, base_model

_answers: dict[type, bool] = {}


def stock_class(model: Any) -> type | None:
    """The model's class, if it is one of transformers' own. A subclass may have any loss."""
    kind = type(base_model(model))
    return (
        kind if hasattr(model, "forward") and kind.__module__.startswith("transformers.") else None
    )


def only_classifies(kind: type, config: Config, features: Output) -> bool:
    """Whether this class of model takes cross-entropy even when it is told to give scores.

    A copy without weights is run on the meta device, once for each class.
    """
    if kind not in _answers:
        _answers[kind] = "cross_entropy" in _functions_called(kind, config, features)
    return _answers[kind]


def _functions_called(kind: type, config: Any, features: Output) -> set[str]:
    import torch

    called: set[str] = set()

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            called.add(getattr(function, "__name__", ""))
            return function(*args, **kwargs or {})

    config = copy.deepcopy(config)
    config.num_labels, config.problem_type = 1, "regression"
    # A model that cannot run without weights gives no answer, and is trusted.
    with suppress(RuntimeError, ValueError, TypeError), repeatable(), torch.device("meta"):
        model = kind(config).eval()
        with Recorder():
            model(**{features.key: torch.zeros(2, *features.shape)}, labels=torch.zeros(2))
    return called
