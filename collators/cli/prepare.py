"""`collators prepare`."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace

from collators.cli.loading import (
    check_is_not_input,
    collator_for,
    rank,
    ranks,
    rows_for,
    show_warning,
)
from collators.data import FeatureStore
from collators.diagnostics.errors import CollationError, CollationWarning, refusal
from collators.diagnostics.terminal import say
from collators.diagnostics.wording import count, printable


def run(call: Namespace) -> int:
    rows, account = rows_for(call, skips_bad_lines=call.skip_bad_rows)
    check_is_not_input(call.out, call.data, account)
    if call.out.is_file() and not call.overwrite:
        raise refusal("file-exists", f"{call.out} is there already", fix="pass --overwrite")
    on_error = "skip" if call.skip_bad_rows else "raise"
    collator = call.model and collator_for(call, rows, on_error=on_error)
    shard = (rank(), ranks()) if ranks() > 1 else None
    with warnings.catch_warnings():
        warnings.simplefilter("always", CollationWarning)
        warnings.showwarning = show_warning
        try:
            store = FeatureStore.write(
                call.out, rows, collator=collator, overwrite=call.overwrite, shard=shard
            )
        except CollationError as error:
            if collator and any(each.rows for each in error.diagnostics):
                hint = "`collators check` lists all such rows, and --skip-bad-rows leaves them out"
                say(f"Nothing was written. {hint}.\n", sys.stderr)
            raise
    size = store.path.stat().st_size / 1e6
    say(
        f"Wrote {count(len(store), 'row')} of {printable(', '.join(store.columns))} "
        f"to {store.path} ({size:,.1f} MB)"
    )
    return 0
