"""Whisper's log-mel features, computed only for the frames that touch real samples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from collators.padding.arrays import Array

_FLOOR = -10.0  # log10 of the smallest power
_RANGE = 8.0  # How far below the clip's peak the features reach


@dataclass(frozen=True, eq=False)
class LogMel:
    """`filters` is mel bins by frequencies; a clip is treated as zero-padded to `samples`."""

    filters: Array
    window: int
    hop: int
    samples: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.filters), self.samples // self.hop

    def write(self, target: Array, clip: Array) -> None:
        """Fill `target`, of `shape`, with the features of a clip of at most `samples`."""
        import torch

        frames = min(-(-(len(clip) + self.window // 2) // self.hop), self.shape[1])
        signal = torch.from_numpy(self._centred(clip, frames))
        spectrum = torch.fft.rfft(
            signal.unfold(0, self.window, self.hop) * torch.hann_window(self.window)
        )
        parts = torch.view_as_real(spectrum).square_().numpy()
        power = torch.from_numpy(parts[..., 0] + parts[..., 1])
        mel = (torch.from_numpy(self.filters) @ power.T).clamp_(min=10**_FLOOR).log10_()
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
