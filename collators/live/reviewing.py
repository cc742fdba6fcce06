"""The dear checks of one batch: why it failed, or what is silently wrong with it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from collators.audit.asking import ABOUT_PADDING, Feed, compare_outputs
from collators.audit.batch import BatchCheck
from collators.audit.chunks import blame_dataset
from collators.audit.comparing import Comparison
from collators.audit.foreign import Foreign
from collators.audit.judging import Judge
from collators.audit.pasted import ANY_COLUMN, collator_failed
from collators.audit.sources import Setting, narrowed, unwrapped
from collators.audit.trial import attempt, failure, missing_key
from collators.data.fetching import fetch, place_of
from collators.diagnostics.catalogue import reworded
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, describe_error, listing, where_raised
from collators.engine.rows import name_of
from collators.live.fetching import Fetch
from collators.probes.witness import NoAnswer

_POPPED = reworded("missing-key", cause="the collator takes it out of the dataset's own rows")
_COPY_THE_ROWS = "read it without pop, or work on a copy of each row"


@dataclass
class Case:
    """A batch, and where it came from.

    Attributes:
        numbers: What its rows are called: their indices, or their places in a stream.
        is_early: Whether it is one of the loader's first, which the model is asked about.
        suspicions: The codes that a quick look at it gave.
    """

    dataset: Any
    collate_fn: Any
    fetch: Fetch
    numbers: list[int]
    place: str
    batch: Any = None
    is_early: bool = False
    suspicions: set[str] = field(default_factory=set)

    @property
    def collator(self) -> Any:
        return unwrapped(self.collate_fn)[0]

    def rows(self) -> list[Any]:
        """As the collator got them, or else read again."""
        rows = self.fetch.rows or fetch(self.dataset, self.numbers)
        remover = unwrapped(self.collate_fn)[1]
        return [narrowed(row, remover.signature_columns) for row in rows] if remover else rows

    def diagnostics(self, findings: Findings) -> list[Diagnostic]:
        def name(index: int) -> str:
            own = name_of(self.fetch.rows[index], None) if self.fetch.rows else None
            if self.fetch.numbers is None and self.fetch.rows:  # Its number may not find it again.
                return f"as the stream gave it, {own or _start_of(self.fetch.rows[index])}"
            place = place_of(self.dataset, self.numbers[index])
            return ", ".join(filter(None, (place, own)))

        # Rows are listed by their numbers, not in the order of the batch.
        order = sorted(range(len(self.numbers)), key=self.numbers.__getitem__)
        ranked = Findings()
        ranked.adopt(findings, [order.index(index) for index in range(len(order))])
        return ranked.diagnostics(sorted(self.numbers), lambda rank: name(order[rank]))


def _start_of(row: Any) -> str:
    """Its first text, or else its first value."""
    values = list(row.values()) if isinstance(row, Mapping) else [row]
    texts = [each for each in values if isinstance(each, str)]
    return brief(next(iter(texts or values), []))


def why_it_failed(
    case: Case, setting: Setting, error: Exception, taken: Collection[Any]
) -> list[Diagnostic]:
    """`taken` are the keys that the collator took out of its rows in an earlier pass."""
    findings = Findings()
    if case.fetch.size is None:  # The collator was not reached.
        for index, number in enumerate(case.fetch.numbers or ()):
            try:
                case.dataset[number]
            except Exception as own:
                blame_dataset(own, findings, index, "mend that line, or leave these rows out")
        return case.diagnostics(findings)
    rows = case.rows()
    # A worker's KeyError comes back with a traceback in place of its key.
    if taken and (key := missing_key(failure(case.collator, rows))) in taken:
        for index in [at for at, row in enumerate(rows) if key not in row]:
            findings.add(_POPPED, key, index, "the row lacks it", _COPY_THE_ROWS)
    if findings:
        return case.diagnostics(findings)
    found = Judge(case.collator, setting)(rows, only_causes=True).draft.findings
    if not found.has_errors:
        entry = collator_failed("it failed once, and not when it was called again")
        fix = "look for a random step in the collator, or for state that it keeps"
        found.add(entry, None, None, describe_error(error) + where_raised(error), fix)
    return [each for each in case.diagnostics(found) if each.severity == "error"]


@dataclass
class Use:
    """What became of a batch.

    Attributes:
        as_given: The batch as the model got it.
        feed: Which of its arrays went to which argument, if the model got them unchanged.
    """

    setting: Setting
    as_given: Any
    model: Any = None
    feed: Feed | None = None
    trainer: Any = None


def compared(case: Case) -> Comparison:
    rows, batch = case.rows(), case.batch
    if case.fetch.rows is None:
        # A dataset that augments gives other rows now, so theirs is the batch to compare.
        batch = attempt(case.collator, rows).batch
    return Comparison(case.collator, rows, batch)


def review(case: Case, use: Use, check: BatchCheck) -> list[Diagnostic]:
    comparison = compared(case)
    findings = Foreign(case.collator, use.setting, check).review(comparison, use.as_given)
    if case.is_early and use.feed and ABOUT_PADDING.isdisjoint(findings.codes):
        with suppress(NoAnswer):
            compare_outputs(use.model, use.feed, comparison, findings, most=1)
    if use.trainer is not None:
        _check_has_labels(case, use.trainer, use.setting, findings)
    return case.diagnostics(findings)


def _check_has_labels(case: Case, trainer: Any, setting: Setting, findings: Findings) -> None:
    """Trainer silently removes a column of labels that has a name of its own."""
    is_stock = type(trainer).compute_loss.__module__.startswith("transformers.")
    if setting.has_own_loss or not is_stock:
        return
    if not (trainer.model.training and trainer.label_names and setting.removed):
        return
    if hasattr(case.batch, "keys") and not any(name in case.batch for name in trainer.label_names):
        removed = "any others" if ANY_COLUMN in setting.removed else listing(setting.removed)
        detail = f"the batch has {listing(case.batch.keys())}; Trainer removed {removed}"
        fix = f'call the column of labels "{trainer.label_names[0]}", or make the collator give it'
        findings.add("labels-not-found", None, None, detail, fix)
