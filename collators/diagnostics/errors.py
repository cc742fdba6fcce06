"""The exception and the warning that carry diagnostics."""

from __future__ import annotations

import errno
import importlib
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from collators.diagnostics.catalogue import CATALOGUE
from collators.diagnostics.diagnostic import Diagnostic, render
from collators.diagnostics.wording import brief, describe_error, listing

_SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EAGAIN)
_LONGEST_CHAIN = 8
_FILTERS = threading.RLock()
# torch and threading have no class of error for these.
_SHORTAGES_IN_WORDS = (
    *("out of memory", "can't allocate memory", "not enough memory", "bad_alloc"),
    *("OutOfMemoryError", "can't start new thread"),
)


class CollationError(ValueError):
    """Raised when no correct batch can be made. `.diagnostics` lists every problem.

    If it comes from a DataLoader's worker, `.diagnostics` is empty, because torch passes on only
    the text. That text names every problem too.
    """

    # torch rebuilds it as cls(text): keep that constructor, and add no `message` attribute.
    diagnostics: Sequence[Diagnostic] = ()


class CollationWarning(UserWarning):
    """A batch was made, but training on it is probably harmed. `.diagnostics` says why."""

    diagnostics: Sequence[Diagnostic] = ()


def error_from(
    diagnostics: Sequence[Diagnostic], place: str | None = None, cause: Exception | None = None
) -> CollationError:
    """An error to raise. `cause` is what a step raised, whose traceback is then shown too."""
    error = CollationError(render(diagnostics, place))
    error.diagnostics = list(diagnostics)
    if cause is not None:
        error.__cause__ = cause
    return error


def raise_if_shortage(error: BaseException) -> None:
    """Raise it again if the machine ran out of something. That is no row's fault."""
    if isinstance(error, CollationError):
        return
    link: BaseException | None = error
    for _ in range(_LONGEST_CHAIN):
        if _is_shortage(link):
            raise error
        link = link and (link.__cause__ or link.__context__)
    # Libraries in C often say no more than "system error" when no file can be opened.
    os.close(os.open(os.devnull, os.O_RDONLY))


@contextmanager
def without_warnings() -> Iterator[None]:
    # Two threads that each saved and restored the filters would leave them changed.
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _is_shortage(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno in _SHORTAGES
    if isinstance(error, RuntimeError):
        said = f"{type(error).__name__} {error}"
        return any(words in said for words in _SHORTAGES_IN_WORDS)
    return isinstance(error, MemoryError)


def warn(diagnostics: Sequence[Diagnostic], place: str | None = None) -> None:
    warning = CollationWarning(render(diagnostics, place))
    warning.diagnostics = list(diagnostics)
    # Without a registry Python does not drop repeats: "row 3" is another row in each batch.
    warnings.warn_explicit(warning, CollationWarning, "collators", 0, module="collators")


def problem(code: str, detail: str, *, field: str | None = None, fix: str = "") -> Diagnostic:
    """A diagnostic about one value, file or option, which belongs to no row yet."""
    entry = CATALOGUE[code]
    message = entry.about(field)
    return Diagnostic(
        code, entry.severity, field, (), message, fix or entry.fix, entry.cause, (detail,)
    )


def refusal(code: str, detail: str, *, field: str | None = None, fix: str = "") -> CollationError:
    """An error to raise. Within a batch, `Findings.absorb` attributes it to its row."""
    return error_from([problem(code, detail, field=field, fix=fix)])


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    choices = tuple(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise refusal("bad-option", f"{name} is {brief(value)}; it takes {listing(choices, 20)}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Accept None or a whole number of at least `least`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if value is not None and not (whole and value >= least):
        raise refusal("bad-option", f"{name} is {brief(value)}; it takes a whole number >= {least}")


def check_shard(shard: Any) -> None:
    """Accept `(index, count)`."""
    is_pair = isinstance(shard, (tuple, list)) and len(shard) == 2
    are_whole = is_pair and all(isinstance(number, Integral) for number in shard)
    if not (are_whole and 0 <= shard[0] < shard[1] < 1e5):
        raise refusal("bad-option", f"shard is {brief(shard)}; it takes (index, count), from 0")


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional package, or say how to get it."""
    try:
        return importlib.import_module(module)
    # The last two come from a wheel that was built for another torch.
    except (ImportError, OSError, RuntimeError) as error:
        raise refusal(
            "missing-extra",
            f"{purpose} needs {module} ({describe_error(error)})",
            fix=f'pip install "collators[{extra}]" (from a clone: pip install ".[{extra}]")',
        ) from None
