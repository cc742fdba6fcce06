"""The command line. Each command is imported when it is run, so that `--help` is instant."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from collators.cli.arguments import parser
from collators.diagnostics.errors import CollationError
from collators.diagnostics.terminal import say

__all__ = ["main"]

# What is wrong with the call, and not with the data.
_WRONG_CALL = ("bad-option", "missing-extra", "file-exists", "not-local", "file-unreadable")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. 0 means no errors, 1 errors in the data, and 2 a wrong call."""
    call = parser().parse_args(arguments)
    try:
        return int(import_module(f"collators.cli.{call.command}").run(call))
    except CollationError as error:
        say("\n\n".join(map(str, error.diagnostics)) or str(error), sys.stderr)
        return 2 if any(d.code in _WRONG_CALL and not d.rows for d in error.diagnostics) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`. Python would complain again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
