"""How many frames a model makes of a clip, and which widths it runs on."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from collators.audio.frames import Convolution, Geometry
from collators.audio.probe import Output
from collators.probes.witness import NoAnswer, Witness

_FRAMES_CHECKED = 8


@dataclass(frozen=True)
class _Listener:
    """Runs a model on noise in the layout of an extractor's `features` for one second."""

    witness: Witness
    features: Output

    def frames(self, width: int) -> int:
        """0 if the model fails on this width."""
        shape = list(self.features.shape)
        shape[self.features.time or 0] = width
        batch = {self.features.key: np.random.default_rng(0).uniform(-1, 1, (1, *shape))}
        has_decoder = getattr(self.witness.config, "is_encoder_decoder", False)
        if has_decoder:
            batch["decoder_input_ids"] = np.zeros((1, 1), np.int64)
        try:
            output = self.witness(batch)
        except (RuntimeError, ValueError, IndexError):
            return 0
        return int(output["encoder_last_hidden_state" if has_decoder else "logits"].shape[1])


def measured_geometry(witness: Witness, features: Output, stated: Geometry) -> Geometry:
    """What the config `stated`, if the model bears it out, and else what the model does.

    Any stack of convolutions shortens a clip as a single one would. Its stride is the distance
    between two widths that each give one more frame.
    """
    frames = cache(_Listener(witness, features).frames)
    second = features.shape[features.time or 0]
    edge = bisect_left(range(second), _FRAMES_CHECKED, key=lambda n: int(stated.frames(n)))
    if all(frames(width) == stated.frames(width) for width in (edge - 1, edge, 2 * edge + 1)):
        return stated
    if not frames(second):
        raise NoAnswer("it does not run on a second of noise")
    step = next(n for n in range(1, second + 1) if second % n == 0 and frames(second + n))
    widths = range(step, 2 * second + 1, step)
    count = frames(second)
    first, following = (widths[bisect_left(widths, n, key=frames)] for n in (count, count + 1))
    stride = following - first
    layer = Convolution(first - (count - 1) * stride, stride)
    found = replace(stated, encoder=(layer,), adapter=(), multiple=step)
    if found.frames(widths[-2]) != frames(widths[-2]):
        raise NoAnswer("its frames do not come at a steady rate")
    return found
