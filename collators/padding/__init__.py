"""Padding on its own, for lists, NumPy arrays and torch tensors."""

from collators.padding.pad import Padded, pad
from collators.padding.unpad import lengths_to_mask, mask_to_lengths, trim, unpad

__all__ = ["Padded", "lengths_to_mask", "mask_to_lengths", "pad", "trim", "unpad"]
