"""What each row looks like. Rows that are sound apart can share a batch if their forms agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

# "sizes" are those that are not padded. The whole "shape" counts where nobody has said which axis
# is time.
Aspect = Literal["presence", "kind", "label", "vector", "alignment", "sizes", "shape"]


class Fact(NamedTuple):
    """One thing that is true of a row's column. Two corpora may give one role different names.

    `seen_by` tells collators apart, where the user's code sends different rows to each.
    """

    role: str
    aspect: Aspect
    name: str | None
    value: Any
    seen_by: str = ""


Form = frozenset[Fact]


class Forms:
    """The facts about one call's rows.

    Attributes:
        present: The columns that were read, and whether they had values.
        roles: What a column is for, if it could have had another name.
        doubtful: The rows that a batch of their own could read differently.
    """

    def __init__(self) -> None:
        self.present: dict[Any, bool] = {}
        self.roles: dict[Any, str] = {}
        self.doubtful: set[int] = set()
        self._of_all: set[Fact] = set()
        self._of_row: defaultdict[int, set[Fact]] = defaultdict(set)

    def note(self, name: str | None, aspect: Aspect, value: Any, by_name: bool = False) -> None:
        """Say what is true of every row. `by_name`: other columns of its role may differ."""
        fact = self._fact(name, aspect, value)
        self._of_all.add(fact._replace(role=str(name)) if by_name else fact)

    def note_each(self, name: str | None, aspect: Aspect, values: Sequence[Any]) -> None:
        """Say what is true of each row. None is for one that goes with any other."""
        facts = {value: self._fact(name, aspect, value) for value in set(values) - {None}}
        if len(facts) == 1:
            self._of_all.update(facts.values())
            return
        for row, value in enumerate(values):
            if value is not None:
                self._of_row[row].add(facts[value])

    def adopt(self, other: Forms, owners: Sequence[int], seen_by: str = "") -> None:
        """Take over the facts about rows that were made of these. `owners` names the source."""
        shared = other.shared()
        for row, owner in enumerate(owners):
            facts = shared | other._of_row[row]
            self._of_row[owner] |= {fact._replace(seen_by=seen_by) for fact in facts}

    def forget(self, is_harmless: Callable[[Fact], bool]) -> None:
        """Drop the facts that make no difference to someone else's collator."""
        self._of_all, self.present = set(self.shared()), {}
        for facts in (self._of_all, *self._of_row.values()):
            facts -= {fact for fact in facts if is_harmless(fact)}

    def shared(self) -> Form:
        presence = (self._fact(name, "presence", has) for name, has in self.present.items())
        return frozenset((*presence, *self._of_all))

    def of_rows(self, rows: Iterable[int]) -> dict[Form, list[int]]:
        """These rows, grouped by their forms."""
        shared = self.shared()
        if not self._of_row:
            return {shared: list(rows)}
        groups: dict[Form, list[int]] = {}
        for row in rows:
            groups.setdefault(shared | self._of_row[row], []).append(row)
        return groups

    def _fact(self, name: Any, aspect: Aspect, value: Any) -> Fact:
        role = self.roles.get(name, str(name))
        return Fact(role, aspect, None if name is None else str(name), value)
