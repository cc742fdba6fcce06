"""Finds transcripts that belong to other audio, by how unlikely a CTC model finds them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from collators.audit.report import Report
from collators.conventions import IGNORE
from collators.diagnostics.errors import without_warnings
from collators.diagnostics.findings import Findings
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief
from collators.engine.collator import Collator
from collators.engine.examining import examine
from collators.protocols import blank_of, tokenizer_of

LEAST_ROWS = 8  # Fewer give no distribution to judge by.
# A row stands out past this many robust deviations above the median. It must also pass a floor,
# since on clean speech the deviation is next to nothing, and any rare name would stand out.
_DEVIATIONS = 5.0
_FLOOR = 2.0


def listen(
    dataset: Any,
    collator: Collator,
    model: Any,
    report: Report,
    locate: Callable[[int], str | None],
) -> Report:
    """The report, with a warning for the valid rows that stand out from the corpus."""
    collator, scores, heard = collator.for_evaluation(), {}, {}
    complete = False
    with suppress(KeyboardInterrupt), progress_bar("listening", len(report.valid_rows)) as bar:
        for row in report.valid_rows:
            # One clip at a time, since padding changes what some models hear.
            with without_warnings():
                batch = collator([dataset[row]])
            if "labels" in batch:
                scores[row], ids = _surprise(model, batch)
                if scores[row] > _FLOOR:
                    heard[row] = tokenizer_of(collator.tokenizer).decode(ids)
            bar.update()
        complete = report.complete
    findings = Findings()
    if len(scores) >= LEAST_ROWS:
        values = np.array(list(scores.values()))
        median = np.median(values)
        limit = median + max(_DEVIATIONS * 1.4826 * np.median(np.abs(values - median)), _FLOOR)
        name = _transcript_column(collator, dataset[next(iter(scores))])
        for row in [row for row, score in scores.items() if score > limit]:
            detail = (
                f"it scores {scores[row]:.1f}, and most {median:.1f}; heard {brief(heard[row])}"
            )
            findings.add("transcript-mismatch", name, row, detail)
    report._tally.note(findings.diagnostics(name_of=locate))
    return Report(report._tally, report.sampling_rate, complete, locate)


def _surprise(model: Any, batch: dict[str, Any]) -> tuple[float, list[int]]:
    """Nats a token by which the transcript is less likely than the best path, and that path."""
    import torch

    labels = batch.pop("labels")[0]
    labels = labels[labels != IGNORE]
    with torch.inference_mode():
        inputs = {key: value.to(model.device) for key, value in batch.items()}
        log_probs = model(**inputs).logits[0].float().log_softmax(-1).cpu()
    blank, best = blank_of(model.config), log_probs.max(-1)
    loss = torch.nn.functional.ctc_loss(
        log_probs, labels, torch.tensor(len(log_probs)), torch.tensor(len(labels)), blank, "sum"
    )
    spoken = int((best.indices.unique_consecutive() != blank).sum())
    excess = float(loss + best.values.sum())
    return max(excess, 0) / max(len(labels), spoken, 1), best.indices.tolist()


def _transcript_column(collator: Collator, row: Any) -> str | None:
    name: str | None = examine(collator, [row]).parts.labels.name
    return name
