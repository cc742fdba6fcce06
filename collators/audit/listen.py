"""Finds transcripts that belong to other audio, by how unlikely a CTC model finds them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from collators.audit.asking import usual_feed, witness_of
from collators.audit.leaves import arrays_in
from collators.audit.trial import attempt
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.padding.arrays import Array
from collators.probes.witness import NoAnswer
from collators.protocols import blank_of, tokenizer_of

_LEAST_ROWS = 8  # Fewer give no distribution to judge by.
# A row stands out past this many robust deviations above the median. It must also pass a floor,
# since on clean speech the deviation is next to nothing, and any rare name would stand out.
_DEVIATIONS = 5.0
_FLOOR = 2.0


def listen_to(
    rows: Iterable[tuple[int, Any]], collator: Any, model: Any, processor: Any, field: str | None
) -> Findings:
    """The numbered rows that stand out. It raises `NoAnswer` if that cannot be told."""
    scores, heard = {}, {}
    with witness_of(model) as witness:
        for number, row in rows:
            # One clip at a time, since padding changes what some models hear.
            batch = arrays_in(attempt(collator, [row]).batch)
            if (labels := batch.pop(("labels",), None)) is not None:
                inputs = {name: batch[path] for name, path in usual_feed(model, batch).items()}
                logits = witness(inputs).logits[0]
                scores[number], path = _surprise(logits, labels, blank_of(witness.config))
                if scores[number] > _FLOOR and tokenizer_of(processor) is not None:
                    heard[number] = f"; heard {brief(tokenizer_of(processor).decode(path))}"
    if len(scores) < _LEAST_ROWS:
        raise NoAnswer(f"it compares rows, and needs {_LEAST_ROWS} valid ones with transcripts")
    values, findings = np.array(list(scores.values())), Findings()
    median = np.median(values)
    limit = median + max(_DEVIATIONS * 1.4826 * np.median(np.abs(values - median)), _FLOOR)
    for number in [number for number, score in scores.items() if score > limit]:
        detail = f"it scores {scores[number]:.1f}, and most {median:.1f}{heard.get(number, '')}"
        findings.add("transcript-mismatch", field, number, detail)
    return findings


def _surprise(logits: Any, labels: Array, blank: int) -> tuple[float, list[int]]:
    """Nats a token by which the transcript is less likely than the best path, and that path."""
    import torch

    target = torch.tensor(labels[labels >= 0])
    log_probs = logits.float().log_softmax(-1).cpu()
    best = log_probs.max(-1)
    loss = torch.nn.functional.ctc_loss(
        log_probs, target, torch.tensor(len(log_probs)), torch.tensor(len(target)), blank, "sum"
    )
    spoken = int((best.indices.unique_consecutive() != blank).sum())
    excess = float(loss + best.values.sum())
    return max(excess, 0) / max(len(target), spoken, 1), best.indices.tolist()
