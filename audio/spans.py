"""The spans that self-supervised training hides, and the frames that each is told apart from."""

from __future__ import annotations

import numpy as np

from collators.padding.arrays import Array


def masked_frames(
    frames: int, share: float, span: int, least_spans: int, rng: np.random.Generator
) -> Array:
    """The numbers of one clip's hidden frames. Spans may overlap, and so hide less than `share`."""
    places = frames - span + 1
    spans = int(share * frames / span + rng.random())
    starts = rng.choice(places, min(max(spans, least_spans), places), replace=False)
    return np.unique(starts[:, None] + np.arange(span))


def negatives(masked: Array, wanted: int, rng: np.random.Generator) -> Array:
    """For each of at least two masked frames, `wanted` of the others, drawn with replacement."""
    steps = rng.integers(1, len(masked), (len(masked), wanted))
    return np.asarray(masked[(np.arange(len(masked))[:, None] + steps) % len(masked)])
