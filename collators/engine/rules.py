"""Rules that users write: a catalogue entry with its check."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from collators.diagnostics.catalogue import CATALOGUE
from collators.diagnostics.codes import Entry, Severity
from collators.diagnostics.errors import check_choice, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.engine.parts import Part
from collators.padding.arrays import has_axes, on_host

Check = TypeVar("Check", bound=Callable[..., Any])


class Flag:
    """The second argument of a rule, which the rule calls to report rows."""

    def __init__(self, entry: Entry, findings: Findings) -> None:
        self._entry = entry
        self._findings = findings

    def __call__(self, part: Part, where: Any, detail: str | Callable[[int], str] = "") -> None:
        """Report the rows where `where` is true, under the name of the part's column.

        Args:
            part: The clips, tokens or values that are at fault.
            where: True or False for each of the part's entries.
            detail: What was seen, or a function from an entry's index to that. By default, the
                entry's length.
        """
        if not isinstance(part, Part):
            raise TypeError(f"flag takes one of the parts first, not {brief(part)}")
        flagged, lengths = on_host(where), part.lengths
        if flagged.shape != lengths.shape or flagged.dtype != bool:
            raise ValueError(
                f"flag takes {count(len(lengths), 'boolean')}, one for each entry of the part; "
                f"{self._entry.code} gave {flagged.dtype} of shape {flagged.shape}"
            )
        for index in flagged.nonzero()[0].tolist():
            seen = detail(index) if callable(detail) else detail
            row = index if part.owners is None else part.owners[index]
            seen = seen or f"its length is {lengths[index]:,}"
            self._findings.add(self._entry, part.name, row, str(seen))


class Rule(NamedTuple):
    entry: Entry
    check: Callable[[Any, Flag], Any]

    def apply(self, parts: Any, findings: Findings) -> None:
        if has_axes(self.check(parts, Flag(self.entry, findings))):
            raise TypeError(f"{self.entry.code} returned an array; a rule reports by calling flag")


def rule(
    code: str, severity: Severity, headline: str, *, cause: str, fix: str
) -> Callable[[Check], Check]:
    """A decorator that turns a function of `(parts, flag)` into a rule for `rules=`.

    The function is given what the collator has read, and reports rows by calling `flag`. It sees
    only the rows that have no error so far. An exception in it is raised, and no row is blamed.

    Args:
        code: Its name in messages and in `ignore=`. A prefix of your own, as in
            `"acme/too-fast"`, keeps it apart from every code of this package.
        severity: `"error"` refuses the rows, and `"warning"` lets them through.
        headline: What is wrong. `{field}` stands for the column's name.
        cause: Why it happens, or why it matters.
        fix: What to do about it.
    """
    if not isinstance(code, str) or not re.fullmatch(r"[\w./-]+", code) or code in CATALOGUE:
        fix = 'give it a new name with a prefix of your own, such as "acme/too-fast"'
        raise refusal("bad-option", f"{brief(code)} cannot be a rule's code", fix=fix)
    check_choice("severity", severity, ("error", "warning"))
    entry = Entry(code, severity, headline, cause, fix)

    def mark(check: Check) -> Check:
        # The function itself is marked and returned, so that pickle finds it under its own name.
        marked: Any = check
        if not inspect.isfunction(check) or hasattr(check, "rule_entry"):
            marked = partial(check)
        marked.rule_entry = entry
        return marked  # type: ignore[no-any-return]

    return mark


def rules_of(given: Any) -> tuple[Rule, ...]:
    """None, one marked function or several, as rules."""
    if given is None:
        return ()
    checks: Iterable[Any] = given if isinstance(given, Iterable) else [given]
    rules: dict[str, Rule] = {}
    for check in checks:
        if not hasattr(check, "rule_entry"):
            detail = f"rules has {brief(check)}, which is no rule"
            raise refusal("bad-option", detail, fix="decorate it with collators.extend.rule")
        found = Rule(check.rule_entry, check)
        if rules.setdefault(found.entry.code, found) != found:
            raise refusal("bad-option", f"two rules have the code {found.entry.code!r}")
    return tuple(rules.values())
