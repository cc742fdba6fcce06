"""Kaldi's filterbank and MFCC features, as transforms for a `Field`."""

from __future__ import annotations

from typing import Any

from collators.audio.loading import load
from collators.diagnostics.errors import refusal, require
from collators.padding.arrays import Array, on_host, to_tensor
from collators.protocols import takes_cells


def _kaldi() -> Any:
    return require("torchaudio.compliance.kaldi", "torchaudio", "Computing Kaldi features")


@takes_cells
class _Features:
    _function: str

    def __init__(self, sampling_rate: int, options: dict[str, Any]) -> None:
        _kaldi()  # Say now if it is missing, and not once for every row.
        self._rate = sampling_rate
        self._options = options

    def __call__(self, source: Any) -> Array:
        """Features of anything that `load` takes. A bare array must be at `sampling_rate`."""
        samples = load(source, self._rate, source_rate=self._rate)
        if len(samples) < self._rate * self._options.get("frame_length", 25) / 1000:
            raise refusal("audio-too-short", f"its {len(samples):,} samples fill no window")
        # Kaldi works on 16-bit values, and its energy floor assumes them.
        scaled = to_tensor(samples * 2**15)[None]
        compute = getattr(_kaldi(), self._function)
        return on_host(compute(scaled, sample_frequency=self._rate, **self._options))


class Fbank(_Features):
    """A transform from audio to Kaldi's log mel filterbanks, of shape (frames, bins).

    It takes anything that `load` takes. `options` go to torchaudio's `kaldi.fbank`.
    """

    _function = "fbank"

    def __init__(self, num_mel_bins: int = 80, sampling_rate: int = 16_000, **options: Any) -> None:
        super().__init__(sampling_rate, {"num_mel_bins": num_mel_bins, **options})


class Mfcc(_Features):
    """A transform from audio to Kaldi's MFCCs, of shape (frames, coefficients).

    It takes anything that `load` takes. `options` go to torchaudio's `kaldi.mfcc`.
    """

    _function = "mfcc"

    def __init__(self, num_ceps: int = 13, sampling_rate: int = 16_000, **options: Any) -> None:
        super().__init__(sampling_rate, {"num_ceps": num_ceps, **options})
