"""From a command's arguments to its rows and its collator."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from collators.cli import labels
from collators.data.account import Account
from collators.data.formats.headers import column_name
from collators.data.reading import read_into
from collators.diagnostics.errors import CollationWarning, refusal
from collators.diagnostics.terminal import say
from collators.diagnostics.wording import count, describe_error, printable
from collators.engine.collator import Collator
from collators.processors.classes import Classes
from collators.protocols import is_a
from collators.tasks.auto import AutoCollator
from collators.tasks.multiple_choice import MultipleChoiceCollator
from collators.tasks.speech_pretraining import SpeechPretrainingCollator

_COLUMNS = ("audio_column", "text_column", "label_column", "id_column")
_AUDIO_ALONE = (
    "This checkpoint is for speech-pretraining, which reads the audio alone. "
    "For transcripts or labels, name their task, as in --task ctc"
)


def rank() -> int:
    return int(os.environ.get("RANK", "0"))


def ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1


def read_data(call: Namespace) -> tuple[Any, Account]:
    """A manifest or a stream of the sound rows, and the account of everything else."""
    account = Account()
    rows = read_into(account, call.data, call.format, call.split, call.encoding, call.root)
    return rows, account


def rows_for(call: Namespace, skips_bad_lines: bool = False) -> tuple[Any, Account]:
    """As `read_data`, with the warnings shown and the malformed lines refused or named."""
    rows, account = read_data(call)
    if not rank():
        for warning in account.warnings:
            say(f"{warning}\n", sys.stderr)
    if account.flaws and not skips_bad_lines:
        raise account.refusal()
    if account.flaws and not rank():
        left_out = count(len(account.flaws), "line")
        say(f"Left out {left_out}:\n{account.refusal().diagnostics[0]}\n", sys.stderr)
    return rows, account


def collator_for(call: Namespace, rows: Any, **options: Any) -> Collator:
    names = (*_COLUMNS, "language", "max_length", "truncation", "ignore")
    options |= {name: value for name in names if (value := getattr(call, name)) is not None}
    first = next(iter(rows)) if is_a(rows, "IterableDataset") else rows[0]
    first = first if isinstance(first, Mapping) else {}
    for name in set(_COLUMNS).intersection(options):
        if options[name] not in first and column_name(options[name]) in first:
            options[name] = column_name(options[name])  # As the header was read.
    options |= dict(call.option)
    quieten()
    collator = AutoCollator.from_pretrained(call.model, call.task, **options)
    if isinstance(collator, SpeechPretrainingCollator) and not call.task and not rank():
        say(_AUDIO_ALONE, sys.stderr)
    classes = next((each for each in collator.held_processors if isinstance(each, Classes)), None)
    # The choices of a question are told by their places, which sorted names need not follow.
    if classes is None or classes.ids or isinstance(collator, MultipleChoiceCollator):
        return collator
    is_kind_known = bool(classes.problem_type or classes.size)
    if (choice := labels.choose(rows, options.get("label_column"), is_kind_known)) is None:
        return collator
    if not rank():
        say(printable(choice.note), sys.stderr)
    return AutoCollator.from_pretrained(call.model, call.task, **options | choice.options)


def check_is_not_input(path: Path, data: str, account: Account) -> None:
    inputs = (Path(data).expanduser(), *account.files)
    if path.exists() and any(each.exists() and each.samefile(path) for each in inputs):
        raise refusal("file-exists", f"{path} is the input")


def ctc_model(name: str) -> Any:
    import torch
    from transformers import AutoModelForCTC

    try:
        model, loaded = AutoModelForCTC.from_pretrained(name, output_loading_info=True)
    except (OSError, ValueError) as error:
        raise refusal(
            "bad-option", f"cannot load {name} as a CTC model ({describe_error(error)})"
        ) from None
    if any("head" in key for key in loaded["missing_keys"]):
        raise refusal("bad-option", f"{name} has no trained CTC head to listen with")
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def quieten() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def show_warning(message: Any, *others: Any, **options: Any) -> None:
    text = str(message) if isinstance(message, CollationWarning) else f"warning: {message}"
    say(text, sys.stderr)
