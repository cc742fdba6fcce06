"""Padding on its own, for lists, NumPy arrays and torch tensors."""

from collators.padding.masks import lengths_to_mask, mask_to_lengths, sdpa_mask
from collators.padding.pad import pad
from collators.padding.padded import Padded
from collators.padding.unpad import trim, unpad

__all__ = ["Padded", "lengths_to_mask", "mask_to_lengths", "pad", "sdpa_mask", "trim", "unpad"]
