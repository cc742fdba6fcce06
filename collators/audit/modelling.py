"""What `diagnose` asks a model: whether padding changes its output, and what it hears."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from collators.audit.asking import compare_outputs, usual_feed
from collators.audit.comparing import Comparison
from collators.audit.tally import Tally
from collators.audit.trial import attempt
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.probes.witness import NoAnswer

_BATCHES, _ROWS = 3, 4
# Each of these says already why a row's output would change.
ABOUT_PADDING = frozenset({
    "bad-mask", "mask-missing", "mask-not-wanted", "wrong-length", "rows-mixed", "row-cut",
    "packed-rows-leak", "left-padding-encoder", "left-padding-needed", "pad-token-unset",
})  # fmt: skip


def sample_of(numbers: list[int], lengths: Any) -> list[int]:
    """Rows from short to long. The longest tenth is left out, to spare time and memory."""
    ordered = sorted(numbers, key=lambda number: lengths[number])
    ordered = ordered[: len(ordered) - len(ordered) // 10]
    return ordered[:: max(1, len(ordered) // (_ROWS * _BATCHES))][: _ROWS * _BATCHES]


def ask_about_padding(
    model: Any,
    collator: Any,
    rows: Mapping[int, Any],
    tally: Tally,
    locate: Callable[[int], str | None],
) -> None:
    """Note what the model makes of a few batches of these rows, which go from short to long."""
    if any(code in ABOUT_PADDING for code, _, _ in tally.problems):
        tally.remarks["model"] = "not asked, since the padding is at fault already"
        return
    if not rows:
        tally.remarks["model"] = "not asked, since no row is valid"
        return
    batches = max(1, len(rows) // _ROWS)
    hears_padding: list[bool] = []
    try:
        for numbers in (list(rows)[at::batches] for at in range(batches)):
            given, findings = [rows[number] for number in numbers], Findings()
            if (tried := attempt(collator, given)).error is not None:
                raise NoAnswer("the collator gives no batch")
            comparison = Comparison(collator, given, tried.batch)
            feed = usual_feed(model, comparison.together)
            hears_padding += compare_outputs(model, feed, comparison, findings, _ROWS)
            tally.note(findings.diagnostics(numbers, lambda at: locate(numbers[at])))  # noqa: B023
    except NoAnswer as reason:
        tally.remarks["model"] = f"no answer, since {reason}"
    else:
        tally.remarks["model"] = f"{count(len(hears_padding), 'row')} run in a batch and alone"
        if any(hears_padding):
            tally.remarks["model"] += "; its output changes even with padding that is right"
