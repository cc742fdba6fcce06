"""`watch`: checks the batches of every DataLoader in this process.

Nothing heavy is imported before the program does so: it may first set up torch's environment.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial, wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from collators.diagnostics.catalogue import CATALOGUE
from collators.diagnostics.errors import check_choice
from collators.live.teller import Teller
from collators.protocols import worker_info

if TYPE_CHECKING:
    from collators.live.passes import Loaders

_DATALOADER = "torch.utils.data.dataloader"

_active: list[Watch] = []


def watch(ignore: Iterable[str] = ()) -> Watch:
    """From now on, check the batches of every DataLoader and Trainer, as `collators run` does.

    Faults are printed on standard error. Batches, exceptions and random draws stay as they are.
    Call `.stop()` on the result to end it, or use it in a `with` statement.

    Args:
        ignore: Codes to say nothing about.
    """
    return Watch(ignore, holds_failures=False)


class Watch:
    """What `watch` returns. A new one ends the one before, so a cell can be run again."""

    def __init__(self, ignore: Iterable[str], holds_failures: bool) -> None:
        ignored = [ignore] if isinstance(ignore, str) else list(ignore)
        for code in ignored:
            check_choice("ignore", code, CATALOGUE)
        for earlier in list(_active):
            earlier.stop()
        self._teller = Teller(ignored, holds_failures)
        self._loaders: Loaders | None = None
        _active.append(self)
        _when_imported(_DATALOADER, _patch_iterators)

    def __repr__(self) -> str:
        return f"<collators is {'' if self in _active else 'no longer '}watching every DataLoader>"

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Check no more batches, and list what was found."""
        if self in _active:
            _active.remove(self)
            if self._loaders is not None:
                self._loaders.close()
            self._teller.sum_up()

    def _follow(self, iterator: Any) -> None:
        with self._teller.guarding("a DataLoader"):
            from collators.live.passes import Loaders, Pass

            self._loaders = self._loaders or Loaders(self._teller)
            iterator._collators_pass = Pass(iterator, self._loaders)


def _patch_iterators(module: Any) -> None:
    """The loader itself stays as it is. Each of its iterators has its own `collate_fn`."""
    base = module._BaseDataLoaderIter
    if hasattr(base, "_collators_pass"):
        return
    base._collators_pass = None
    start, advance = base.__init__, base.__next__

    @wraps(start)
    def started(iterator: Any, *arguments: Any, **options: Any) -> None:
        start(iterator, *arguments, **options)
        if _active and not worker_info():
            _active[-1]._follow(iterator)

    @wraps(advance)
    def advanced(iterator: Any) -> Any:
        if iterator._collators_pass is None:
            return advance(iterator)
        return iterator._collators_pass.next_batch(iterator, partial(advance, iterator))

    base.__init__, base.__next__ = started, advanced


def _when_imported(name: str, then: Callable[[Any], None]) -> None:
    if name in sys.modules:
        then(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportNotice(name, then))


class _ImportNotice:
    """A finder that leaves the import to the others, and is told when the module has run."""

    def __init__(self, name: str, then: Callable[[Any], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name:
            return None
        sys.meta_path.remove(self)
        spec: Any = find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_tell(module: Any) -> None:
            execute(module)
            self._then(module)

        spec.loader.exec_module = execute_and_tell
        return spec
