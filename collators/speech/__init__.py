"""Recordings of any length: cut them with their text, and turn them back into text."""

from collators.speech.joining import join_segments
from collators.speech.segmenting import segment
from collators.speech.transcribing import transcribe

__all__ = ["join_segments", "segment", "transcribe"]
