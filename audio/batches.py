"""Loads a column of audio: first the headers, then the samples, on threads where that pays."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from collators.audio.decoding import AudioFile
from collators.audio.loading import Clip, Loader
from collators.audio.sources import Source
from collators.diagnostics.errors import CollationError, raise_if_shortage
from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged

_MOST_THREADS = 8
_WORTH_A_THREAD = 0.001  # Seconds a clip.
NO_SAMPLES = np.zeros(0, np.float32)


class Recording(NamedTuple):
    """A row's audio before it is decoded. `seconds` is 0 unless its headers tell."""

    source: Source
    file: AudioFile | None
    seconds: float


def open_column(
    name: str, sources: Mapping[int, Source], loader: Loader, findings: Findings
) -> dict[int, Recording]:
    """Read the headers of each row's audio. A row that they show to be bad is left out."""
    recordings: dict[int, Recording] = {}
    for row, source in sources.items():
        try:
            file = loader.open(source)
            recordings[row] = Recording(source, file, _stated_seconds(loader, source, file))
        except Exception as error:
            findings.blame(error, name, row)
    return recordings


def _stated_seconds(loader: Loader, source: Source, file: AudioFile | None) -> float:
    try:
        return loader.stated_seconds(source, file) or 0
    except CollationError:  # Loading finds the same fault, or one that comes before it.
        return 0


def load_column(
    name: str,
    recordings: Mapping[int, Recording],
    rows: int,
    loader: Loader,
    findings: Findings,
    limit: Callable[[Array], Array],
) -> Ragged:
    """The clips of `rows` rows. One that has no recording, or cannot be loaded, is empty.

    `limit` cuts or refuses each clip as it comes, so that long ones are never all held at once.
    """

    def attempt(recording: Recording) -> Clip | Exception:
        try:
            samples, notes = loader.read(recording.source, recording.file)
            return Clip(limit(samples), notes)
        except CollationError as error:
            return error.with_traceback(None)  # Its frames would hold the samples.
        except Exception as error:
            raise_if_shortage(error)
            return error

    waiting, start = list(recordings.values()), time.perf_counter()
    results = list(map(attempt, waiting[:1]))
    # The first clip shows whether there is decoding or resampling to share out.
    if time.perf_counter() - start > _WORTH_A_THREAD and (threads := _threads(waiting[1:])) > 1:
        with ThreadPoolExecutor(threads) as pool:
            results += pool.map(attempt, waiting[1:])
    else:
        results += map(attempt, waiting[1:])
    clips = [NO_SAMPLES] * rows
    for row, result in zip(recordings, results, strict=True):
        if isinstance(result, Exception):
            findings.blame(result, name, row)
        else:
            clips[row] = result.samples
            findings.absorb(result.notes, name, row)
    return Ragged.of(name, clips)


def _threads(recordings: list[Recording]) -> int:
    import torch

    # torchcodec's decoders are not thread-safe, and two rows may share one.
    if any(each.source.decoder is not None for each in recordings):
        return 1
    # torch's count is 1 in a DataLoader worker and under torchrun, so no core is shared.
    return min(torch.get_num_threads(), len(recordings), _MOST_THREADS)
