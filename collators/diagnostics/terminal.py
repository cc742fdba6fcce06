"""Output, coloured where a terminal shows it."""

from __future__ import annotations

import os
import re
import sys
from typing import TextIO

from collators.diagnostics.wording import printable

_STYLES = (
    (re.compile(r"^error\[[a-z-]+\]", re.MULTILINE), "1;31"),
    (re.compile(r"^warning\[[a-z-]+\]", re.MULTILINE), "1;33"),
    (re.compile(r"(?<=^  )(cause|fix):", re.MULTILINE), "36"),
    (re.compile(r"^(Checked|Stopped after|Suggestion).*", re.MULTILINE), "1"),
)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text, whose only control characters are then its line breaks and our colours."""
    stream = stream or sys.stdout
    text = "\n".join(map(printable, text.split("\n")))
    if not os.environ.get("NO_COLOR") and (stream.isatty() or os.environ.get("FORCE_COLOR")):
        for pattern, style in _STYLES:
            text = pattern.sub(f"\x1b[{style}m\\g<0>\x1b[0m", text)
    encoding = stream.encoding or "utf-8"  # A Windows pipe cannot take every character.
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
