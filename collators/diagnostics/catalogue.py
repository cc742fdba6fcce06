"""The one catalogue of diagnostic codes."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, cast

from collators.diagnostics.codes import Entry, audio, audit, files, rows, text

TOPICS = {
    "Rows and values": rows.ENTRIES,
    "Audio": audio.ENTRIES,
    "Text": text.ENTRIES,
    "Files and sampling": files.ENTRIES,
    "Corpora and other collators": audit.ENTRIES,
}
CATALOGUE = {entry.code: entry for entries in TOPICS.values() for entry in entries}


def likely_causes(message: str) -> list[Entry]:
    """The entries behind another library's error message, pasted whole or in part.

    >>> [entry.code for entry in likely_causes("TypeError: Asking to pad but the tokenizer")]
    ['no-pad-token']
    """
    pasted = _words(message)
    return [
        entry
        for entry in CATALOGUE.values()
        if any(_overlap(pasted, _words(stock)) for stock in entry.stock_errors)
    ]


def _words(message: str) -> list[str]:
    # Sizes and quoting differ from one occurrence to the next, so only words are compared.
    return re.findall(r"[a-z_]{2,}", message.lower())


def _overlap(pasted: list[str], stock: list[str]) -> bool:
    seen, known = f" {' '.join(pasted)} ", f" {' '.join(stock)} "
    opening = f" {' '.join(stock[:6])} "
    return opening in seen or (len(pasted) >= 2 and seen in known)


def reworded(code: str, **wording: str) -> Entry:
    """A code's entry, with the `headline`, `cause` or `fix` that is true of one case."""
    return replace(CATALOGUE[code], **cast(Any, wording))
