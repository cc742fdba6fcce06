"""`Report`: what `diagnose` found in a dataset, and what its lengths mean for batching."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from collators.audit.corpus import repeats_in
from collators.audit.tally import Tally
from collators.data.fetching import has_rows_by_number
from collators.diagnostics.codes.audit import FAULTS_OF_THE_COLLATOR
from collators.diagnostics.diagnostic import Diagnostic, row_numbers
from collators.diagnostics.errors import check_count, error_from, refusal
from collators.diagnostics.wording import brief, count, printable
from collators.padding.arrays import Array
from collators.sampling.waste import Waste, budget_like, strategies, telling_batch_size

USUAL_BATCH = 16


class Report:
    """Print it for a summary.

    Attributes:
        diagnostics: Every problem, errors first. Their `rows` are indices of the dataset.
        lengths: Each row's length by index, in tokens or in samples. For a row with an error it
            is what could be read of it, which may be 0.
        sampling_rate: The samples in a second, for audio.
        unknown_characters: How often each character outside the vocabulary occurs.
        checked: How many rows were checked.
        complete: False if the check was interrupted, a stream broke off, or a worker died.
    """

    def __init__(
        self,
        tally: Tally,
        sampling_rate: int | None,
        complete: bool,
        locate: Callable[[int], str | None] = lambda row: None,
    ) -> None:
        self._tally = tally
        self.diagnostics: list[Diagnostic] = tally.diagnostics(locate)
        self.lengths: Array = tally.lengths_by_row()
        self.sampling_rate = sampling_rate
        self.unknown_characters: Counter[str] = tally.unknown
        self.checked = len(tally.rows)
        self.complete = complete

    @classmethod
    def merge(cls, reports: Iterable[Report]) -> Report:
        """One report from those of a dataset's shards."""
        reports, tally = list(reports), Tally()
        for report in reports:
            tally.add(report._tally)
        if not reports or len(np.unique(np.array(tally.rows))) < len(tally.rows):
            raise refusal("bad-option", "merge takes reports of different shards of one dataset")
        return cls(
            tally,
            tally.sampling_rate or reports[0].sampling_rate,
            all(report.complete for report in reports),
        )

    @property
    def ok(self) -> bool:
        """Whether every row was checked and none has an error. There may be warnings."""
        return self.complete and not self._errors

    @property
    def _errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]

    @cached_property
    def _valid(self) -> Array:
        valid = np.zeros(len(self.lengths), bool)
        valid[np.array(self._tally.rows, np.int64)] = True
        for each in self._errors:
            valid[list(each.rows) or slice(None)] = False
        return np.flatnonzero(valid)

    @cached_property
    def valid_rows(self) -> list[int]:
        """The indices of the rows without errors, as `dataset.select` takes them."""
        return list(self._valid.tolist())

    def clean(self, rows: Any, strict: bool = False) -> Any:
        """The dataset that was checked, without its rows that have errors.

        A list stays a list, and so for a DataFrame, a Hugging Face dataset and each of ours.
        A torch dataset gives a `Subset`. A stream must give its rows in the same order again.

        Args:
            rows: The dataset that this report is about.
            strict: Leave out the rows with warnings too.
        """
        from collators.data.selecting import select

        if not self.complete or self.checked < len(self.lengths):
            detail = f"only {count(self.checked, 'row')} of the dataset were checked"
            raise refusal("bad-option", detail, fix="check it to its end, and merge all shards")
        if has_rows_by_number(rows) and len(rows) != self.checked:
            detail = f"rows has {len(rows):,} rows, and the report is about {self.checked:,}"
            raise refusal("bad-option", detail, fix="pass the dataset that was checked")
        if not has_rows_by_number(rows) and not _can_be_read_again(rows):
            detail = f"rows is {brief(rows)}; it takes a dataset that can be read again"
            raise refusal("bad-option", detail, fix="pass the dataset that was checked")
        general = [e for e in self._errors if not e.rows or e.code in FAULTS_OF_THE_COLLATOR]
        if general:
            raise error_from(general, "the set-up, which no choice of rows would mend")
        left_out = self._warned if strict else set()
        return select(rows, [row for row in self.valid_rows if row not in left_out])

    @property
    def _warned(self) -> set[int]:
        return {row for each in self.diagnostics if each.severity != "error" for row in each.rows}

    def raise_errors(self) -> None:
        """Raise a `CollationError` if any row has an error."""
        if self._errors:
            raise error_from(self._errors, f"a dataset of {count(self.checked, 'row')}")

    def percentiles(self, points: Sequence[float] = (0, 50, 90, 99, 100)) -> dict[float, int]:
        """The valid rows' lengths at these percentiles."""
        if not len(self._valid):
            return {}
        found = np.percentile(self.lengths[self._valid], points, method="higher")
        return dict(zip(points, found.tolist(), strict=True))

    def cut_by(self, max_length: int) -> dict[str, float]:
        """How many `rows` are longer than this, and what `share` of all positions is past it."""
        check_count("max_length", max_length or 0)
        excess = np.maximum(self.lengths - max_length, 0)
        share = excess.sum() / max(self.lengths.sum(), 1)
        return {"rows": int(np.count_nonzero(excess)), "share": float(share)}

    def padding(self, batch_size: int = USUAL_BATCH) -> dict[str, float]:
        """The share of padding in `random` and `sortish` batches, and by a like `budget`."""
        lengths = self.lengths[self._valid]
        if not lengths.any():
            return {}
        plans = strategies(lengths, batch_size, budget_like(lengths, batch_size))
        if self._window:
            return dict.fromkeys(plans, 1 - float(np.minimum(lengths / self._window, 1).mean()))
        return {
            name: Waste.of(plan.costs(lengths), lengths).padding for name, plan in plans.items()
        }

    @property
    def _batch_size(self) -> int:
        """The size of the batches that a summary compares."""
        return telling_batch_size(len(self._valid), USUAL_BATCH)

    @property
    def _window(self) -> float:
        """The samples that the model pads every clip to, or 0."""
        return (self._tally.window or 0) * (self.sampling_rate or 0)

    def to_dict(self) -> dict[str, Any]:
        """The findings and figures as JSON can hold them."""
        return {
            "ok": self.ok,
            "complete": self.complete,
            "checked": self.checked,
            "valid": len(self._valid),
            "diagnostics": [asdict(each) for each in self.diagnostics],
            "sampling_rate": self.sampling_rate,
            "percentiles": self.percentiles(),
            "padding": self.padding(self._batch_size),
            "batch_size": self._batch_size,
            "unknown_characters": dict(self.unknown_characters.most_common()),
            **self._tally.remarks,
        }

    def _length(self, length: float) -> str:
        return f"{length / self.sampling_rate:,.2f} s" if self.sampling_rate else f"{length:,.0f}"

    def _verdict(self) -> str:
        warned = self._warned
        refused = self.checked - len(self._valid)
        seen = [f"{refused:,} with errors"] * bool(refused)
        seen += [f"{len(warned):,} with warnings"] * bool(warned)
        found = ", ".join(seen) or (
            count(len(self.diagnostics), "warning") if self.diagnostics else "no problems"
        )
        verb = "Checked" if self.complete else "Stopped after"
        return f"{verb} {count(self.checked, 'row')}: {found}"

    def _describe_padding(self, padding: Mapping[str, float]) -> str:
        if self._window:
            seconds = self._tally.window
            return (
                f"{padding['random']:.0%} in any batch, since the model always hears {seconds:g} s"
            )
        return (
            f"{padding['random']:.0%} in random batches of {self._batch_size}, "
            f"{padding['budget']:.0%} with BudgetBatchSampler"
        )

    def _figures(self) -> list[tuple[str, str]]:
        figures = []
        if padding := self.padding(self._batch_size):
            names = ("shortest", "median", "90%", "99%", "longest")
            points = zip(names, self.percentiles().values(), strict=True)
            figures.append(("lengths", ", ".join(f"{n} {self._length(at)}" for n, at in points)))
            figures.append(("padding", self._describe_padding(padding)))
        if unknown := self.unknown_characters:
            seen = ", ".join(f"{char!r} x{times:,}" for char, times in unknown.most_common(20))
            figures.append(("unknown", printable(seen) + (", ..." if len(unknown) > 20 else "")))
        if repeats := repeats_in(self._tally.corpus(self._valid))[0].tolist():
            figures.append(("repeats", f"{count(len(repeats), 'row')} ({row_numbers(repeats)})"))
        return figures + [(name, printable(text)) for name, text in self._tally.remarks.items()]

    def __str__(self) -> str:
        figures = (f"  {name}: {text}" for name, text in self._figures())
        return "\n\n".join([*map(str, self.diagnostics), "\n".join([self._verdict(), *figures])])

    __repr__ = __str__


def _can_be_read_again(stream: Any) -> bool:
    return isinstance(stream, Iterable) and not isinstance(stream, (Iterator, Mapping))
