"""What `diagnose` asks a model: whether padding changes its output, and what it hears."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from collators.audit.asking import ABOUT_PADDING, compare_outputs, usual_feed
from collators.audit.chunks import Scan
from collators.audit.comparing import Comparison
from collators.audit.listen import listen_to
from collators.audit.report import Report
from collators.audit.tally import Tally
from collators.audit.trial import attempt
from collators.detection import likely_task
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, count
from collators.engine.examining import examine
from collators.probes.witness import NoAnswer

_BATCHES, _ROWS = 3, 4


def check_model(model: Any, listens: bool) -> None:
    if model is not None and not hasattr(model, "named_modules"):
        raise refusal("bad-option", f"model is {brief(model)}; it takes a loaded torch model")
    if listens and (model is None or likely_task(model=model) != "ctc"):
        raise refusal("bad-option", "listen needs a CTC model", fix="pass one as model=")


def ask_the_model(
    model: Any, scan: Scan, report: Report, listens: bool, progress: bool | None
) -> Report:
    """The report with what the model finds in its valid rows, and a remark on how that went."""
    tally, complete = report._tally, False
    valid = [row for row in report.valid_rows if scan.is_indexed or row in scan.first_rows]
    by_length = sorted(valid, key=lambda row: report.lengths[row])
    with suppress(KeyboardInterrupt):
        tally.remarks["model"] = _remark(lambda: _ask_about_padding(model, scan, by_length, tally))
        if listens and valid:
            tally.remarks["listening"] = _remark(
                lambda: _listen(model, scan, valid, tally, progress)
            )
        complete = True
    return Report(tally, report.sampling_rate, complete, scan.locate)


def _remark(ask: Callable[[], str]) -> str:
    try:
        return ask()
    except NoAnswer as reason:
        return f"no answer, since {reason}"


def _ask_about_padding(model: Any, scan: Scan, by_length: list[int], tally: Tally) -> str:
    if any(code in ABOUT_PADDING for code, _, _ in tally.problems):
        return "not asked, since the padding is at fault already"
    if scan.is_unbatched or len(by_length) < 2:
        return "not asked, since no two valid rows share a batch"
    hears_padding: list[bool] = []
    for numbers in _mixed_batches(by_length):
        rows, findings = list(map(scan.row, numbers)), Findings()
        if (tried := attempt(scan.collator, rows)).error is not None:
            raise NoAnswer("the collator gives no batch")
        comparison = Comparison(scan.collator, rows, tried.batch)
        feed = usual_feed(model, comparison.together)
        hears_padding += compare_outputs(model, feed, comparison, findings, _ROWS)
        renumbered = Findings()
        renumbered.adopt(findings, numbers)
        tally.note(renumbered.diagnostics(name_of=scan.locate))
    remark = f"{count(len(hears_padding), 'row')} run in a batch and alone"
    if any(hears_padding):
        return f"{remark}; its output changes even with padding that is right"
    return remark


def _mixed_batches(by_length: list[int]) -> list[list[int]]:
    """Each has short and long rows. The longest tenth is left out, to spare time and memory."""
    usual = by_length[: len(by_length) - len(by_length) // 10]
    size = min(len(usual), _ROWS * _BATCHES)
    sample = [usual[at * (len(usual) - 1) // (size - 1)] for at in range(size)]
    batches = max(1, size // _ROWS)
    return [sample[at::batches] for at in range(batches)]


def _listen(model: Any, scan: Scan, valid: list[int], tally: Tally, progress: bool | None) -> str:
    first = [scan.row(valid[0])]
    ours = scan.judge.ours or scan.judge.foreign.counterpart(first)
    labels = getattr(examine(ours, first).parts, "labels", None)

    def rows() -> Iterator[tuple[int, Any]]:
        with progress_bar("listening", len(valid), progress) as bar:
            for number in valid:
                yield number, scan.row(number)
                bar.update()

    found = listen_to(rows(), scan.collator, model, ours.tokenizer, labels and labels.name)
    tally.note(found.diagnostics(name_of=scan.locate))
    return f"{count(len(valid), 'clip')} heard"
