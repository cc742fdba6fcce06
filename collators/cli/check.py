"""`collators check`."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from collators.audit.page import page
from collators.audit.players import players_for
from collators.audit.report import Report
from collators.audit.scan import diagnose
from collators.cli.loading import (
    check_is_not_input,
    collator_for,
    ctc_model,
    rank,
    ranks,
    read_data,
)
from collators.data import Manifest
from collators.data.atomic import atomic_file, writing
from collators.data.export import check_target, export
from collators.data.flawed import with_flaws
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.terminal import say
from collators.diagnostics.wording import count
from collators.engine.collator import Collator
from collators.tasks.ctc import CTCCollator


def run(call: Namespace) -> int:
    try:
        rows, collator, report = _check(call)
    except CollationError as error:
        if call.json:
            say(json.dumps({"ok": False, "diagnostics": list(map(asdict, error.diagnostics))}))
        raise
    if not rank():
        # The report comes first, so that a file which cannot be written does not cost it.
        try:
            _print(call, report)
        finally:
            _write_files(call, rows, collator, report)
    if not report.complete and all(each.code != "worker-died" for each in report.diagnostics):
        return 130
    return int(not report.ok or (call.strict and bool(report.diagnostics)))


def _check(call: Namespace) -> tuple[Manifest, Collator, Report]:
    if call.html and os.path.lexists(call.html) and not _is_page(call.html):
        raise refusal("file-exists", f"{call.html} is there already, and is no HTML page")
    if call.write_valid:
        check_target(call.write_valid, call.overwrite)
    rows, account = read_data(call)
    if call.write_valid:
        check_is_not_input(call.write_valid, call.data, account)
    if call.write_valid and not isinstance(rows, Manifest):
        fix = "keep the valid rows with `collators prepare --skip-bad-rows`"
        raise refusal("bad-option", "--write-valid takes no stream of shards", fix=fix)
    collator = collator_for(call, rows)
    rows = with_flaws(rows, account.flaws)
    model = _ctc_model(call.model, collator) if call.listen and not rank() else None
    report = diagnose(
        rows,
        collator,
        model=model,
        listen=model is not None,
        workers=call.workers,
        distributed=ranks() > 1,
    )
    report.diagnostics += account.warnings
    return rows, collator, report


def _print(call: Namespace, report: Report) -> None:
    say(json.dumps(report.to_dict()) if call.json else str(report))
    if not call.json and any("=" in each.fix for each in report.diagnostics):
        say("\nAn option that a fix names is passed as --option NAME=VALUE.")


def _write_files(call: Namespace, rows: Manifest, collator: Collator, report: Report) -> None:
    if call.html:
        title = " for ".join(filter(None, (call.data, call.model)))
        players = players_for(report, rows, collator) if isinstance(rows, Manifest) else {}
        with atomic_file(call.html, overwrite=True) as file, writing(call.html):
            file.write(page(report, title, players).encode())
        say(f"Wrote {call.html}", sys.stderr)
    if not call.write_valid:
        return
    is_about_rows = all(each.rows for each in report.diagnostics if each.severity == "error")
    if report.complete and is_about_rows:
        valid = report.clean(rows, strict=call.strict)
        export(valid, call.write_valid, call.overwrite)
        say(f"Wrote {count(len(valid), 'row')} to {call.write_valid}", sys.stderr)
    else:
        say(f"Did not write {call.write_valid}: it is not known which rows are valid.", sys.stderr)


def _is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm") and path.is_file()


def _ctc_model(name: str, collator: Any) -> Any:
    if not isinstance(collator, CTCCollator):
        raise refusal("bad-option", "--listen needs a CTC checkpoint as --model")
    return ctc_model(name)
