"""Diagnostics: what is wrong, in which rows, why, and what to do about it."""

from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, CollationWarning

__all__ = ["CollationError", "CollationWarning", "Diagnostic"]
