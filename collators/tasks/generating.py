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
        """A copy of this collator whose batches go straight into `model.generate`.

        Its batches hold each row's input without the answer. For a causal model they are padded on
        the left, and truncation removes the start of a prompt.
        """
        other = self.for_evaluation()
        other.with_answers = self.with_answers or self
        return other
