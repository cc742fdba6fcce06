"""`watch`: checks the batches of every DataLoader in this process.

Nothing heavy is imported before the program does so: it may first set up torch's environment.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial, wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from collators.diagnostics.catalogue import CATALOGUE, likely_causes
from collators.diagnostics.diagnostic import row_numbers
from collators.diagnostics.errors import check_choice
from collators.live.teller import Teller, tell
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

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            self._explain_crash(error)
        self.stop()

    def stop(self) -> None:
        """Check no more batches, and list what was found."""
        if self in _active:
            _active.remove(self)
            if self._loaders is not None:
                self._loaders.close()
                self._loaders.is_stopped = True
            self._teller.sum_up()

    def _explain_crash(self, error: BaseException) -> None:
        """For an error that a batch may have caused, if our checks have found no fault."""
        if self._loaders is not None:
            self._loaders.close()
            if not self._teller.has_told:
                self._loaders.crashed(error)
        codes = [each.code for each in likely_causes(str(error))]
        if self._teller.has_told or not codes:
            return
        lines = ["no DataLoader failed, and no fault was found in a batch."]
        if self._loaders is not None and self._loaders.recent:
            loader, case = self._loaders.recent[0]
            rows = row_numbers(sorted(case.numbers), 64)
            lines.append(f"The last batch of {loader.name} held rows {rows}.")
        lines.append(f"For the usual causes of that error: collators explain {' '.join(codes)}")
        tell("\n".join(lines))

    def _follow(self, iterator: Any) -> None:
        with self._teller.guarding("a DataLoader"):
            from collators.live.passes import Loaders, Pass

            _patch_ctc_loss()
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


def _patch_ctc_loss() -> None:
    """Only the call to the loss shows how many frames a plain model makes of a clip."""
    functional: Any = sys.modules["torch.nn.functional"]
    original = functional.ctc_loss
    if hasattr(original, "is_watched"):
        return

    @wraps(original)
    def ctc_loss(
        log_probs: Any,
        targets: Any,
        input_lengths: Any,
        target_lengths: Any,
        *more: Any,
        **named: Any,
    ) -> Any:
        loss = original(log_probs, targets, input_lengths, target_lengths, *more, **named)
        if not sys.modules["torch"].compiler.is_compiling() and _active and _active[-1]._loaders:
            _active[-1]._loaders.ctc_loss_called(targets, input_lengths, target_lengths)
        return loss

    ctc_loss.is_watched = True  # type: ignore[attr-defined]
    functional.ctc_loss = ctc_loss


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
