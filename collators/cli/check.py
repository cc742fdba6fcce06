"""`collators check`."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from collators.audit.listen import LEAST_ROWS, listen
from collators.audit.page import page
from collators.audit.report import Report
from collators.audit.scan import diagnose
from collators.cli.loading import collator_for, rank, ranks, rows_for
from collators.cli.terminal import say
from collators.data.atomic import atomic_file, writing
from collators.data.export import check_target, export
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.wording import count, describe_error
from collators.tasks.ctc import CTCCollator


def run(call: Namespace) -> int:
    try:
        return _check(call)
    except CollationError as error:
        if call.json:
            say(json.dumps({"ok": False, "diagnostics": list(map(asdict, error.diagnostics))}))
        raise


def _check(call: Namespace) -> int:
    if call.write_valid:
        check_target(call.write_valid)
    if call.html and os.path.lexists(call.html) and not _is_page(call.html):
        raise refusal("file-exists", f"{call.html} is there already, and is no HTML page")
    rows = rows_for(call)
    collator = collator_for(call, rows)
    model = _ctc_model(call.model, collator) if call.listen and not rank() else None
    report = diagnose(rows, collator, workers=call.workers, distributed=ranks() > 1)
    if model is not None and report.complete:
        if len(report.valid_rows) < LEAST_ROWS:
            say(f"--listen compares rows, and needs {LEAST_ROWS} valid ones.", sys.stderr)
        report = listen(rows, collator, model, report, rows.locate)
    if not rank():
        _write_files(call, rows, report)
        say(json.dumps(report.to_dict()) if call.json else str(report))
        if not call.json and any("=" in each.fix for each in report.diagnostics):
            say("\nAn option that a fix names is passed as --option NAME=VALUE.")
    if not report.complete:
        return 130
    return int(not report.ok or (call.strict and bool(report.diagnostics)))


def _write_files(call: Namespace, rows: Any, report: Report) -> None:
    if call.html:
        with atomic_file(call.html, overwrite=True) as file, writing(call.html):
            file.write(page(report, " for ".join(filter(None, (call.data, call.model)))).encode())
        say(f"Wrote {call.html}", sys.stderr)
    if call.write_valid and report.complete:
        export((rows[index] for index in report.valid_rows), call.write_valid)
        say(f"Wrote {count(len(report.valid_rows), 'row')} to {call.write_valid}", sys.stderr)


def _is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm") and path.is_file()


def _ctc_model(name: str, collator: Any) -> Any:
    if not isinstance(collator, CTCCollator):
        raise refusal("bad-option", "--listen needs a CTC checkpoint as --model")
    import torch
    from transformers import AutoModelForCTC

    try:
        model, loaded = AutoModelForCTC.from_pretrained(name, output_loading_info=True)
    except (OSError, ValueError) as error:
        raise refusal(
            "bad-option", f"--listen cannot load {name} ({describe_error(error)})"
        ) from None
    if any("head" in key for key in loaded["missing_keys"]):
        raise refusal("bad-option", f"{name} has no trained CTC head to listen with")
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
