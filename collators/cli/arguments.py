"""The commands and their arguments."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import collators


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "collators",
        description="Find what would break your training batches, before training does.",
        epilog="Exit status: 0 without errors, 1 with errors in the data, 2 for a wrong call.",
    )
    top.add_argument("--version", action="version", version=collators.__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=does, description=f"{does[0].upper()}{does[1:]}.")

    run = command("run", "run a training script unchanged, and check the batches that it makes")
    run.usage = "collators run [--ignore CODE] (SCRIPT | -m MODULE) [ITS ARGUMENTS ...]"
    run.epilog = "Findings go to standard error. The exit status is the script's own."
    run.add_argument(
        "--ignore", action="append", default=[], metavar="CODE", help="say nothing of it"
    )
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module instead")
    run.add_argument("script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="and its arguments")

    check = command("check", "check every row of a dataset against a model")
    _add_data(check)
    check.add_argument("--json", action="store_true", help="print the report as JSON")
    check.add_argument("--html", type=Path, metavar="FILE", help="write the report as a page")
    check.add_argument(
        "--write-valid",
        type=Path,
        metavar="FILE",
        help="write the rows without errors to a .jsonl or .parquet file",
    )
    check.add_argument("--overwrite", action="store_true", help="let --write-valid replace a file")
    check.add_argument("--strict", action="store_true", help="treat warnings as errors")
    check.add_argument(
        "--listen",
        action="store_true",
        help="load a CTC model's weights, and flag transcripts that do not match their audio",
    )

    explain = command("explain", "explain a diagnostic code, or another library's error")
    explain.add_argument(
        "query", nargs="*", metavar="CODE", help="a code or a pasted error; none lists the codes"
    )

    plan = command("plan", "compare ways of batching a dataset, and suggest a setting")
    _add_data(plan)
    plan.add_argument("--batch-size", type=_positive, default=16, metavar="N", help="default: 16")
    plan.add_argument(
        "--budget", type=float, help="seconds or tokens a batch (default: as much as N rows take)"
    )
    for each in (check, plan):
        each.add_argument("--workers", type=int, default=0, metavar="N", help="processes to use")

    prepare = command("prepare", "decode and tokenise a dataset once, into a feature store")
    _add_data(prepare, needs_model=False)
    prepare.add_argument("out", type=Path, metavar="OUT", help="the store to write")
    prepare.add_argument("--overwrite", action="store_true", help="replace an existing store")
    prepare.add_argument("--skip-bad-rows", action="store_true", help="leave out rows with errors")

    segment = command("segment", "cut long recordings and their transcripts at the pauses")
    _add_reading(segment)
    segment.add_argument(
        "out", type=Path, metavar="OUT", help="the .jsonl or .parquet file to write"
    )
    segment.add_argument("--model", required=True, metavar="NAME", help="a trained CTC checkpoint")
    segment.add_argument(
        "--seconds", type=float, default=20, help="the longest segment (default: 20)"
    )
    segment.add_argument("--overwrite", action="store_true", help="replace an existing file")
    for name in ("audio", "text"):
        segment.add_argument(f"--{name}-column", metavar="NAME")
    return top


def _add_reading(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help="a manifest, a table or a corpus folder")
    reading = command.add_argument_group("reading the data")
    reading.add_argument("--format", help="if the path does not tell it, such as table or json")
    reading.add_argument("--split", help="which part of a folder or workbook (default: train)")
    reading.add_argument("--encoding", help="that of the text files (default: detected)")
    reading.add_argument("--root", help="the folder that relative paths of audio start from")


def _add_data(command: argparse.ArgumentParser, needs_model: bool = True) -> None:
    _add_reading(command)
    model = command.add_argument_group("the collator")
    model.add_argument(
        "--model", required=needs_model, metavar="NAME", help="a checkpoint on the Hub or on disk"
    )
    model.add_argument("--task", help="such as ctc or seq2seq, if the model does not tell it")
    for name in ("audio", "text", "label", "id"):
        model.add_argument(f"--{name}-column", metavar="NAME")
    model.add_argument("--language", help="for Whisper, such as en")
    model.add_argument("--max-length", type=_positive, metavar="N", help="in tokens or samples")
    model.add_argument("--truncation", action="store_true", default=None, help="cut longer rows")
    model.add_argument("--ignore", action="append", metavar="CODE", help="silence a warning")
    model.add_argument(
        "--option",
        action="append",
        type=_option,
        default=[],
        metavar="NAME=VALUE",
        help='any other option, in JSON: source_rate=8000 or label_names=["a","b"]',
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    as_json = {"True": "true", "False": "false", "None": "null"}.get(value, value)
    try:
        return name, json.loads(as_json)
    except ValueError:
        return name, value
