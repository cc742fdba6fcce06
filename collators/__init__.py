"""Checked, fast batches from ragged audio and text, for PyTorch and Hugging Face."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collators.diagnostics import CollationError, CollationWarning, Diagnostic
    from collators.engine.collator import Collator
    from collators.engine.fields import Field
    from collators.padding import Padded, lengths_to_mask, mask_to_lengths, pad, trim, unpad
    from collators.padding.widths import Axis

__version__ = "0.1.0"

__all__ = ['Axis', 'CollationError', 'CollationWarning', 'Collator', 'Diagnostic', 'Field', 'Padded', 'lengths_to_mask', 'mask_to_lengths', 'pad', 'trim', 'unpad']

# Each name is imported when it is first used, so that `import collators` costs next to nothing.
_HOMES = {'diagnostics': ('CollationError', 'CollationWarning', 'Diagnostic'), 'engine.collator': ('Collator',), 'engine.fields': ('Field',), 'padding': ('Padded', 'lengths_to_mask', 'mask_to_lengths', 'pad', 'trim', 'unpad'), 'padding.widths': ('Axis',)}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"collators.{home}"), name)
            return value
    if name in ("audio", "compat", "data", "sampling", "training"):
        return import_module(f"collators.{name}")
    raise AttributeError(f"module 'collators' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
