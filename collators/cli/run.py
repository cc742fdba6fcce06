"""`collators run`: runs a script as Python would, while its batches are watched."""

from __future__ import annotations

import builtins
import os
import runpy
import sys
from argparse import Namespace
from importlib.machinery import PathFinder, SourceFileLoader
from types import ModuleType, TracebackType

import collators
from collators.diagnostics.errors import refusal
from collators.live.watching import Watch


def run(call: Namespace) -> int:
    words = call.module if call.module is not None else call.script
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise refusal("bad-option", "no script is named", fix="collators run train.py, or -m train")
    is_module = call.module is not None
    if not (is_module or os.path.isfile(words[0])):
        fix = "name the script itself, as in `collators run train.py`, or a module with -m"
        raise refusal("file-unreadable", f"{words[0]} is no file", fix=fix)
    folder = os.getcwd() if is_module else os.path.dirname(os.path.realpath(words[0]))
    _check_name_is_free(folder)
    sys.argv = list(words)
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder
    pid, watch = os.getpid(), Watch(call.ignore, holds_failures=True)
    try:
        if is_module:
            runpy.run_module(words[0], run_name="__main__", alter_sys=True)
        else:
            _run_script(words[0])
    except (Exception, KeyboardInterrupt) as error:
        error.__traceback__ = _from_the_script(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        watch._explain_crash(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    finally:
        if os.getpid() == pid:  # The script may have forked.
            watch.stop()
    return 0


def _check_name_is_free(folder: str) -> None:
    found = PathFinder.find_spec("collators", [folder])
    if found and found.origin and not os.path.samefile(found.origin, collators.__file__):
        detail = f"the script would import this package in place of its own {found.origin}"
        raise refusal("bad-option", detail, fix="rename that module")


def _run_script(path: str) -> None:
    """`runpy` would give it a relative `__file__`, and take `__main__` away before it exits."""
    path = os.path.abspath(path)
    loader = SourceFileLoader("__main__", path)
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(script))


def _from_the_script(trace: TracebackType | None) -> TracebackType | None:
    while trace is not None and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        trace = trace.tb_next
    return trace
