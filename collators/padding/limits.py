"""Limits far above real use, which turn an exhausted machine into a message."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

from collators.diagnostics.errors import refusal

MAX_DEPTH = 16
MAX_BATCH_BYTES = 4 * 2**30
_ALWAYS_FINE = 2**20  # Reading the limit would cost as much as padding a batch this small.
_VARIABLE = "COLLATORS_MAX_BATCH_BYTES"


def check_size(shape: Sequence[int], itemsize: int, field: str | None = None) -> None:
    """Refuse an array beyond the limit, before it is allocated."""
    needed = math.prod(shape) * itemsize
    if needed <= _ALWAYS_FINE:
        return
    # An environment variable, because it also reaches spawned workers.
    stated = os.environ.get(_VARIABLE)
    if stated is not None and not stated.isdecimal():
        raise refusal("bad-option", f"{_VARIABLE} is {stated!r}; it takes a number of bytes")
    limit = MAX_BATCH_BYTES if stated is None else int(stated)
    if needed > limit:
        detail = f"shape {tuple(shape)} needs {needed:,} bytes; the limit is {limit:,}"
        raise refusal("too-large", detail, field=field)
