"""Audio from any source to mono float32, and steps that work on one clip."""

from collators.audio.augment import Gain, Noise, SpecAugment, Speed
from collators.audio.kaldi import Fbank, Mfcc
from collators.audio.loading import duration, load

__all__ = ["Fbank", "Gain", "Mfcc", "Noise", "SpecAugment", "Speed", "duration", "load"]
