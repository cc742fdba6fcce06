"""Whether a model's head is one that a task's labels are for."""

from __future__ import annotations

from typing import Any

from collators.detection import stated_task
from collators.engine.draft import Draft
from collators.protocols import base_model, stock_class


class Head:
    """Only a loaded model of transformers' own is judged. A config may be for a head to come."""

    def __init__(self, model: Any, task: str) -> None:
        self._misfit = None
        if (kind := stock_class(model)) and stated_task(base_model(model)) not in (None, task):
            self._misfit = f"they are for {task}, and the model is a {kind.__name__}"

    def check(self, draft: Draft, labels: str | None) -> None:
        if self._misfit:
            fix = "load the model with this task's head, or let AutoCollator.from_model choose"
            draft.findings.add("loss-mismatch", labels, None, self._misfit, fix)
