"""Loads a column of audio, on several threads where that pays."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from collators.audio.loading import Clip, Loader
from collators.audio.sources import Source
from collators.diagnostics.findings import Findings
from collators.padding.ragged import Ragged

_MOST_THREADS = 8
NO_SAMPLES = np.zeros(0, np.float32)


def load_column(
    name: str, sources: Mapping[int, Source], rows: int, loader: Loader, findings: Findings
) -> Ragged:
    """The clips of `rows` rows. One that has no source, or cannot be loaded, is empty."""

    def attempt(source: Source) -> Clip | Exception:
        try:
            return loader.read(source)
        except Exception as error:
            return error

    if (threads := _threads(sources, loader)) > 1:
        with ThreadPoolExecutor(threads) as pool:
            results = list(pool.map(attempt, sources.values()))
    else:
        results = list(map(attempt, sources.values()))
    clips = [NO_SAMPLES] * rows
    for row, result in zip(sources, results, strict=True):
        if isinstance(result, Exception):
            findings.blame(result, name, row)
        else:
            clips[row] = result.samples
            findings.absorb(result.notes, name, row)
    return Ragged.of(name, clips)


def _threads(sources: Mapping[int, Source], loader: Loader) -> int:
    import torch

    # torchcodec's decoders are not thread-safe, and two rows may share one.
    if any(source.decoder is not None for source in sources.values()):
        return 1
    slow = [
        source.samples is None
        or (isinstance(source.rate, int) and source.rate != loader.sampling_rate)
        for source in sources.values()
    ]
    # torch's count is 1 in a DataLoader worker and under torchrun, so no core is shared.
    return min(torch.get_num_threads(), sum(slow), _MOST_THREADS)
