"""Calls the user's code again so that their program does not notice."""

from __future__ import annotations

import builtins
import gc
import io
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NoReturn, TypeVar, cast

from collators.probes.witness import unnoticed

T = TypeVar("T")

_PATIENCE = 60  # Seconds. A lock that another thread held at the fork is never released.


def isolated(work: Callable[[], T], *used: Any) -> T:
    """Do it in a forked copy of this process, where no counter or generator is the program's.

    That is safe only on Linux, and a copy cannot reach a GPU, where something `used` may be. Then
    it is done here, `quietly`.
    """
    if sys.platform == "linux" and not any(map(is_on_a_gpu, used)):
        with _warnings_remembered():
            answer = _from_a_copy(work)
        if answer:
            return cast(T, pickle.loads(answer))  # noqa: S301
    with quietly():
        return work()


@contextmanager
def quietly() -> Iterator[None]:
    """Nothing is printed or logged, and the global random states are put back."""
    with (
        _warnings_remembered(),
        unnoticed(),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        yield


@contextmanager
def _warnings_remembered() -> Iterator[None]:
    """After any change to the filters, Python would show again what it has shown once."""
    modules = [each for each in list(sys.modules.values()) if isinstance(each, ModuleType)]
    registries = [vars(each).get("__warningregistry__", {}) for each in modules]
    version = _version_of_the_filters()
    shown = [(each, dict(each)) for each in registries if each.get("version") == version]
    try:
        yield
    finally:
        version = _version_of_the_filters()
        for registry, before in shown:
            registry.update(before, version=version)


def _version_of_the_filters() -> Any:
    """Python tells it only by stamping the registry of a warning."""
    registry: dict[Any, Any] = {}
    warnings.filters.insert(0, ("ignore", None, Warning, None, 0))  # type: ignore[attr-defined]
    warnings.warn_explicit("", Warning, __file__, 0, registry=registry)
    del warnings.filters[0]  # type: ignore[attr-defined]
    return registry.get("version")


def is_on_a_gpu(value: Any) -> bool:
    """Whether a model or a batch is."""
    if hasattr(type(value), "named_modules"):
        return any(map(is_on_a_gpu, value.parameters()))
    if isinstance(value, (Mapping, tuple, list)):
        return any(map(is_on_a_gpu, value.values() if isinstance(value, Mapping) else value))
    return getattr(getattr(value, "device", None), "type", "cpu") not in ("cpu", "meta")


def _from_a_copy(work: Callable[[], Any]) -> bytes | None:
    """The pickled result, or None if the copy fails in any way."""
    reader, writer = Pipe(duplex=False)
    with reader, writer:
        try:
            pid = _fork()
        except OSError:
            return None
        if not pid:
            _answer(work, writer)
        writer.close()
        try:
            return reader.recv_bytes() if reader.poll(_PATIENCE) else None
        except EOFError:
            return None
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _fork() -> int:
    # With this setting, a tokenizer neither complains of the fork nor waits for lost threads.
    name = "TOKENIZERS_PARALLELISM"
    before, os.environ[name] = os.environ.get(name), "false"
    pid = None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Python's, about other threads.
            pid = os.fork()
    finally:
        if pid != 0:
            del os.environ[name]
            os.environ.update({} if before is None else {name: before})
    return pid


def _answer(work: Callable[[], Any], writer: Connection) -> NoReturn:
    try:
        import torch

        gc.freeze()  # A finaliser could end the program's workers, or delete its files.
        torch.set_num_threads(1)  # The threads of OpenMP are not copied.
        _write_no_files()
        with quietly():
            writer.send_bytes(pickle.dumps(work()))
    finally:
        os._exit(0)


def _write_no_files() -> None:
    """In the copy, what a collator prints or adds to a log goes nowhere."""
    import fcntl

    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
            if descriptor in (1, 2) or (is_written and os.path.isfile(descriptor)):
                os.dup2(nowhere, descriptor)
    really_open = open

    def open_to_read(file: Any, mode: str = "r", *others: Any, **options: Any) -> Any:
        is_written = not isinstance(file, int) and not mode.startswith("r")
        return really_open(os.devnull if is_written else file, mode, *others, **options)

    builtins.open = io.open = open_to_read
