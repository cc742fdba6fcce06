"""Label smoothing, with the plain loss beside it."""

from __future__ import annotations

from typing import Any

from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal


def smoothed_cross_entropy(
    log_probs: Any, labels: Any, smoothing: float, ignore_index: int | None = IGNORE
) -> tuple[Any, Any]:
    """Cross-entropy with label smoothing and without it, each summed over the labels that count.

    The first equals torch's `cross_entropy(..., label_smoothing=smoothing, reduction="sum")`.

    Args:
        log_probs: Log-probabilities, with the vocabulary as the last axis.
        labels: One id for each position.
        smoothing: The share of the probability that is spread over the vocabulary.
        ignore_index: The label that does not count, if any.
    """
    import torch

    if not 0 <= smoothing <= 1:
        raise refusal("bad-option", f"smoothing is {smoothing}; it takes 0 to 1")
    if labels.shape not in (log_probs.shape[:-1], (*log_probs.shape[:-1], 1)):
        detail = f"its shape is {tuple(labels.shape)}, for predictions of {tuple(log_probs.shape)}"
        raise refusal("misaligned", detail, field="labels", fix="give one label for each position")
    size = log_probs.shape[-1]
    labels, log_probs = labels.reshape(-1), log_probs.reshape(-1, size)
    if ignore_index is None:
        counts = torch.ones_like(labels, dtype=torch.bool)
    else:
        counts = labels != ignore_index
    if len(odd := labels[counts & ((labels < 0) | (labels >= size))]):
        code = "negative-id" if odd[0] < 0 else "id-out-of-range"
        raise refusal(code, f"found {int(odd[0])}; ids run from 0 to {size - 1}", field="labels")
    wide = torch.float32 if log_probs.element_size() < 4 else None
    plain = -log_probs.gather(1, (labels * counts)[:, None])[counts].sum(dtype=wide)
    if not smoothing:
        return plain, plain
    spread = -log_probs.sum(dim=1, dtype=wide)[counts].sum() / size
    return (1 - smoothing) * plain + smoothing * spread, plain
