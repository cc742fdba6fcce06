"""`collators explain`."""

from __future__ import annotations

import difflib
import re
import sys
from argparse import Namespace

from collators.diagnostics.catalogue import CATALOGUE, TOPICS, likely_causes
from collators.diagnostics.codes import Entry
from collators.diagnostics.terminal import say

_RUN_IT = """To learn the cause and the row in your case, run your script as it is:

    collators run train.py --its --arguments"""


def run(call: Namespace) -> int:
    query = sys.stdin.read() if call.query == ["-"] else " ".join(call.query)
    if not query.strip():
        for topic, entries in TOPICS.items():
            say("\n".join([topic, *(f"  {e.code:<26}{e.title}" for e in entries), ""]))
        return 0
    ours = [*_as_codes(query), *re.findall(r"\[([a-z-]+)\]", query)]
    if named := [CATALOGUE[code] for code in dict.fromkeys(ours) if code in CATALOGUE]:
        say("\n\n".join(_describe(entry, with_stock=True) for entry in named))
    elif causes := likely_causes(query):
        say("\n\n".join([_RUN_IT, "Likely causes of that error:", *map(_describe, causes)]))
    else:
        close = difflib.get_close_matches(query[:100], CATALOGUE)
        hint = (
            f"Did you mean {' or '.join(close)}?"
            if close
            else "`collators explain` lists the codes."
        )
        say(f"That is no code, and no error that we know. {hint}\n\n{_RUN_IT}", sys.stderr)
        return 2
    return 0


def _describe(entry: Entry, with_stock: bool = False) -> str:
    lines = [f"{entry.severity}[{entry.code}]: {entry.title}"]
    lines += [f"  cause: {entry.cause}", f"  fix:   {entry.fix}"]
    if with_stock and entry.stock_errors:
        lines += ["  elsewhere it shows as:", *(f"    {error}" for error in entry.stock_errors)]
    return "\n".join(lines)


def _as_codes(query: str) -> list[str]:
    words = query.lower().split()
    return words if all(word in CATALOGUE for word in words) else []
