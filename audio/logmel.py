"""Whisper's log-mel features, computed only for the frames that touch real samples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from collators.padding.arrays import Array

_FLOOR = -10.0  # log10 of the smallest power
_BINS_A_BAND = 16
_RANGE = 8.0  # How far below the clip's peak the features reach


@dataclass(eq=False)
class LogMel:
    """`filters` is mel bins by frequencies; a clip is treated as zero-padded to `samples`."""

    filters: Array
    window: int
    hop: int
    samples: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.filters), self.samples // self.hop

    def __post_init__(self) -> None:
        self._hann = np.hanning(self.window + 1)[:-1].astype(np.float32)
        # A filter touches few frequencies, so groups of them are applied only to their own band.
        # Each weight stands twice, to add up the squares of a real and an imaginary part.
        self._bands = []
        for start in range(0, len(self.filters), _BINS_A_BAND):
            bins = slice(start, start + _BINS_A_BAND)
            weights = np.repeat(self.filters[bins], 2, axis=1)
            used = np.flatnonzero(weights.any(axis=0))
            columns = slice(int(used[0]), int(used[-1]) + 1) if len(used) else slice(1)
            self._bands.append((bins, columns, weights[:, columns].copy()))

    def write(self, target: Array, clip: Array) -> None:
        """Fill `target`, of `shape`, with the features of a clip of at most `samples`."""
        import torch

        frames = min(-(-(len(clip) + self.window // 2) // self.hop), self.shape[1])
        signal = torch.from_numpy(self._centred(clip, frames))
        spectrum = torch.fft.rfft(
            signal.unfold(0, self.window, self.hop) * torch.from_numpy(self._hann)
        )
        squares = torch.view_as_real(spectrum).square_().flatten(1).T
        mel = torch.empty((len(self.filters), frames), dtype=torch.float32)
        for bins, columns, weights in self._bands:
            torch.mm(torch.from_numpy(weights), squares[columns], out=mel[bins])
        mel.clamp_(min=10**_FLOOR).log10_()
        # Silence is the floor, raised to within range of this clip's peak.
        silence = max(_FLOOR, float(mel.max()) - _RANGE)
        np.multiply(mel.clamp_(min=silence).add_(4).numpy(), 0.25, out=target[:, :frames])
        target[:, frames:] = (silence + 4) / 4

    def _centred(self, clip: Array, frames: int) -> Array:
        """The zero-padded clip, mirrored by half a window at both ends, as far as is needed."""
        half = self.window // 2
        needed = (frames - 1) * self.hop + self.window
        signal = np.zeros(max(needed, half + len(clip), self.window + 1), np.float32)
        signal[half : half + len(clip)] = clip
        signal[:half] = signal[2 * half : half : -1]
        end = half + self.samples
        if needed > end:
            signal[end:needed] = signal[end - 2 : 2 * end - 2 - needed : -1]
        return signal[:needed]
