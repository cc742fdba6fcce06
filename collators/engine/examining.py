"""The first half of a call: read the rows, run the rules, and refuse or skip the bad rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, error_from
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.engine.draft import Call, Draft, NothingToRead
from collators.engine.rules import Rule
from collators.engine.structure import read_kept
from collators.engine.watching import Sighting
from collators.provenance import PreparedRow, Provenance, differences, records_of, settled_by

if TYPE_CHECKING:
    from collators.engine.collator import Collator


class Accepted(NamedTuple):
    """A draft without errors, the numbers of its rows, and why others were left out."""

    draft: Draft
    numbers: Sequence[int]
    skipped: list[Diagnostic]


def examine(
    collator: Collator, rows: list[Any], call: Call | None = None, more: Sequence[Rule] = ()
) -> Draft:
    """Run a collator's rules, and `more`, on rows. Nothing is refused, warned about or padded."""
    call = call or collator.new_call("inspect", rows)
    draft = _read(collator, rows, call)
    if collator.rule_list or more:
        _apply([*collator.rule_list, *more], collator, rows, draft)
    if draft.findings.has_errors and call.has_stretched and not call.is_mild:
        # An unlucky draw is no fault of the row's.
        return examine(collator, rows, replace(call, is_mild=True), more)
    return draft


def accept(
    collator: Collator, rows: list[Any], call: Call, sightings: list[Sighting] | None = None
) -> Accepted:
    """Examine rows, and raise their errors or leave the bad ones out."""
    numbers, total = call.numbers or range(len(rows)), len(rows)
    least = 0 if call.purpose == "prepare" else 1
    skipped: list[Diagnostic] = []
    draft = examine(collator, rows, call)
    seen = Sighting(collator, rows, draft, kept=range(total))
    if sightings is not None:
        sightings.append(seen)
    while rows and draft.findings.has_errors:
        findings = draft.findings
        skipped += [each for each in draft.diagnostics(numbers) if each.severity == "error"]
        kept = [index for index in range(len(rows)) if index not in findings.refused]
        if collator.on_error == "raise" or not findings.refused:
            raise error_from(skipped, f"a batch of {count(total, 'row')}", findings.cause)
        if len(kept) < least:
            place = f"a batch of {count(total, 'row')}, which leaves no row to keep"
            raise error_from(skipped, place, findings.cause)
        rows, numbers = [rows[at] for at in kept], [numbers[at] for at in kept]
        seen.kept = [seen.kept[at] for at in kept]
        if rows:
            draft = examine(collator, rows, call)
    seen.accepted = draft
    return Accepted(draft, numbers, skipped)


def _read(collator: Collator, rows: list[Any], call: Call) -> Draft:
    # What is passed on unchanged has nothing to show in a finished batch.
    draft = Draft(rows, call, () if call.purpose == "review" else collator.kept_columns)
    if PreparedRow in set(map(type, rows)):
        _compare_records(collator, draft)
        draft.has_records = True
        draft.rows = [row.data if isinstance(row, PreparedRow) else row for row in rows]
    try:
        draft.parts = collator._read(draft)
        if draft.keep and draft.expanded is None:
            read_kept(draft, collator.returns_lengths)
    except NothingToRead:
        pass
    except CollationError as error:
        if not error.diagnostics:
            raise
        for index in range(len(rows)):
            draft.findings.blame(error, None, index)
    return draft


def _compare_records(collator: Collator, draft: Draft) -> None:
    """Warn about each row that another tokenizer, extractor or setting prepared."""
    records = {id(record): record for row in draft.rows for record in records_of(row)}
    own: Provenance = collator.provenance
    if len(records) > 1:
        own = settled_by(own, next(iter(records.values())))
    found = {key: differences(record, own) for key, record in records.items()}
    if not any(found.values()):
        return
    details = [
        "; ".join(dict.fromkeys(each for record in records_of(row) for each in found[id(record)]))
        for row in draft.rows
    ]
    if len(set(details)) == 1 and draft.call.purpose != "inspect":
        draft.findings.add("prepared-differently", None, None, details[0])
        return
    for index, detail in enumerate(details):
        if detail:
            draft.findings.add("prepared-differently", None, index, detail)


def _apply(rules: Sequence[Rule], collator: Collator, rows: list[Any], draft: Draft) -> None:
    """Run the user's rules on the sound rows. A refused row has only stand-ins for its values."""
    sound, owners = draft, list(range(len(rows)))
    while sound.findings.has_errors:
        kept = [owner for at, owner in enumerate(owners) if sound.findings.is_sound(at)]
        if not 0 < len(kept) < len(owners):
            return
        owners = kept
        sound = _read(collator, [rows[at] for at in owners], draft.call)
    found = Findings()
    for each in rules:
        each.apply(sound.parts, found)
    draft.findings.adopt(found, owners)
