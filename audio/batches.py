"""Loads a column of audio, on several threads where that pays."""

from __future__ import annotations

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from collators.audio.loading import Clip, Loader
from collators.audio.sources import Source
from collators.diagnostics.findings import Findings
from collators.padding.ragged import Ragged

_MOST_THREADS = 8
_WORTH_A_THREAD = 0.001  # Seconds a clip.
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

    waiting, start = list(sources.values()), time.perf_counter()
    results = list(map(attempt, waiting[:1]))
    # The first clip shows whether there is decoding or resampling to share out.
    if time.perf_counter() - start > _WORTH_A_THREAD and (threads := _threads(waiting[1:])) > 1:
        with ThreadPoolExecutor(threads) as pool:
            results += pool.map(attempt, waiting[1:])
    else:
        results += map(attempt, waiting[1:])
    clips = [NO_SAMPLES] * rows
    for row, result in zip(sources, results, strict=True):
        if isinstance(result, Exception):
            findings.blame(result, name, row)
        else:
            clips[row] = result.samples
            findings.absorb(result.notes, name, row)
    return Ragged.of(name, clips)


def _threads(sources: list[Source]) -> int:
    import torch

    # torchcodec's decoders are not thread-safe, and two rows may share one.
    if any(source.decoder is not None for source in sources):
        return 1
    # torch's count is 1 in a DataLoader worker and under torchrun, so no core is shared.
    return min(torch.get_num_threads(), len(sources), _MOST_THREADS)
