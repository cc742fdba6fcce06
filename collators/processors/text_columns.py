"""Which columns hold a row's text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import listing
from collators.engine.draft import Draft
from collators.engine.spellings import Layout

Usual = Iterable[Sequence[str]]  # The names that a text may have, or the two of a pair.


def rows_by_layout(
    draft: Draft, named: Layout, usual: Usual, rarer: Usual = ()
) -> dict[Layout, list[int]]:
    """The columns that the user `named`, or else each row's usual ones, or else its rarer ones."""
    layouts = list(map(tuple, usual))
    if named:
        fewest, most = min(map(len, layouts)), max(2, *map(len, layouts))
        if not fewest <= len(named) <= most:
            takes = most if fewest == most else f"{fewest} or {most}"
            detail = f"text_column names {listing(named)}; this task takes {takes}"
            raise refusal("bad-option", detail, fix="join the columns that belong together")
        layouts, rarer = [named], ()
        draft.ledger.named.update(dict.fromkeys(named, "text_column"))
    tiers = [_layouts_in(draft, layouts), _layouts_in(draft, rarer)]
    if not any(tiers):
        looked = ["input_ids", *(" and ".join(names) for names in (*layouts, *rarer))]
        raise draft.missing(next(iter(named), "input_ids"), looked)
    return draft.group("text_column", tiers)


def _layouts_in(draft: Draft, layouts: Usual) -> list[Layout]:
    found = [tuple(names) for names in layouts if all(name in draft.keys for name in names)]
    if len(found) > 1:  # A corpus of pairs may have left its columns here, all None.
        found = [names for names in found if all(map(draft.is_filled, names))] or found
    # "sentence" alone is no candidate beside the pair "question" and "sentence".
    return [one for one in found if not any(set(one) < set(other) for other in found)]
