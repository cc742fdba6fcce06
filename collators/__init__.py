"""Checked, fast batches from ragged audio and text, for PyTorch and Hugging Face."""

from collators.exports import lazily

__version__ = "0.1.0"

__getattr__, __dir__ = lazily(
    __name__, __file__, ("audio", "compat", "data", "extend", "sampling", "text", "training")
)
