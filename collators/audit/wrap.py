"""`explained`: anyone's collator, with our diagnosis when it fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from collators.audit.batch import check_batch
from collators.audit.comparing import Comparison
from collators.audit.holdings import processor_in
from collators.audit.isolation import isolated
from collators.audit.judging import Judge
from collators.audit.sources import Setting
from collators.audit.trial import copied, shielded
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import (
    CollationError,
    check_count,
    error_from,
    raise_if_shortage,
    refusal,
    warn,
)
from collators.diagnostics.wording import brief, count
from collators.engine.rows import name_of, rows_of
from collators.protocols import config_of


def explained(
    collator: Callable[[Any], Any],
    processor: Any = None,
    *,
    config: Any = None,
    check_first: int = 0,
) -> Callable[[Any], Any]:
    """Wrap anyone's collator, so that it names the row and the cause when it fails.

    Its batches are unchanged. An error becomes a `CollationError`, chained to the original.

    Args:
        collator: A stock collator, a pasted one, or `default_collate`.
        processor: The tokenizer or processor, if it cannot be found in the collator.
        config: The model's config, for the rules that need it.
        check_first: Look for silent faults in this many batches too. Each is compared with its
            rows and goes through `check_batch`. An error is raised, and a warning is shown.
    """
    if not callable(collator):
        raise refusal("bad-option", f"collator is {brief(collator)}, which cannot be called")
    check_count("check_first", check_first, least=0)
    processor = processor_in(collator) if processor is None else processor
    setting = Setting(processor, config_of(config), is_for_transformers=True)
    return Explained(collator, setting, check_first)


class Explained:
    """What `explained` returns."""

    def __init__(self, collator: Any, setting: Setting, unchecked: int) -> None:
        self.__wrapped__ = self.explains = collator
        self.judge = Judge(collator, setting)
        self._unchecked = unchecked

    def __getattr__(self, name: str) -> Any:
        # Trainer looks for the collator's tokenizer.
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"explained({self.__wrapped__!r})"

    def __call__(self, rows: Any) -> Any:
        as_given = copied(rows) if self._unchecked else None
        try:
            batch = self.__wrapped__(rows if self.judge.is_plain else shielded(rows))
        except CollationError:
            raise
        except Exception as error:
            raise_if_shortage(error)
            raise self._diagnosis(rows) from error
        if self._unchecked:
            self._unchecked -= 1
            self._check(as_given, batch)
        return batch

    def _diagnosis(self, batch: Any) -> CollationError:
        try:
            rows = rows_of(batch)
        except CollationError as error:
            return error
        draft = self.judge(rows, only_causes=True).draft
        if not draft.findings.has_errors:
            draft.findings.add(
                "step-failed", None, None, "it failed once, and not when tried again"
            )
        return error_from(draft.diagnostics(), f"a batch of {count(len(rows), 'row')}")

    def _check(self, given: Any, batch: Any) -> None:
        def review() -> list[Diagnostic]:
            try:
                rows = rows_of(given)
            except CollationError:  # There are no rows to compare the batch with.
                setting = self.judge.setting
                is_named = hasattr(batch, "keys")
                return check_batch(batch, setting.processor, setting.config) if is_named else []
            findings = self.judge.foreign.review(Comparison(self.__wrapped__, rows, batch), batch)
            return findings.diagnostics(name_of=lambda index: name_of(rows[index], None))

        # The comparison calls the collator again, which must not use up its random draws.
        found = isolated(review, batch)
        if any(each.severity == "error" for each in found):
            raise error_from(found, "the collator's batch")
        if found:
            warn(found, "the collator's batch")
