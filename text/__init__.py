"""Text to token ids, and the rules that token ids obey."""

from collators.text.ctc import build_ctc_tokenizer
from collators.text.normalising import normalise_transcript

__all__ = ["build_ctc_tokenizer", "normalise_transcript"]
