"""The base of the tasks whose models are evaluated by generating."""

from __future__ import annotations

from typing import TYPE_CHECKING

from collators.engine.task import Parts, Task

if TYPE_CHECKING:
    from typing_extensions import Self


class Generative(Task[Parts]):
    #: In a copy for generation: the collator that it was made from.
    with_answers: Task[Parts] | None = None

    def for_generation(self) -> Self:
        """A copy whose batches go straight into `model.generate`: they have no answer in them.

        A causal model's prompts are padded on the left, and a long one is cut there.
        """
        other = self.for_evaluation()
        other.with_answers = self.with_answers or self
        return other
