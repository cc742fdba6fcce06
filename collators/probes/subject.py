"""Whom a question about a model is put to: the model as the user wrapped it, and its miniature."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

from collators.conventions import TASK_TABLES
from collators.diagnostics.wording import describe_error
from collators.probes import miniature
from collators.probes.witness import NoAnswer, Witness, is_slow, twin_of, unnoticed, why_not_run
from collators.protocols import (
    Config,
    base_model,
    class_for_task,
    model_and_config,
    model_class,
    setting,
    without_plain_wrappers,
)

T = TypeVar("T")
Harm = Callable[..., str | None]
_MOST_MINIATURES = 2

# The last few, by class and config.
_miniatures: dict[tuple[type, str], Any] = {}
# By model, or by class where there is only a config.
_answers: WeakKeyDictionary[Any, dict[Hashable, Any]] = WeakKeyDictionary()


class Verdict(NamedTuple):
    """What a way of batching does to a model, if anything, or why that is not known."""

    harm: str | None = None
    doubt: str | None = None


class Subject:
    """A model or only its class, with its config. It holds the model, so no collator keeps it."""

    def __init__(self, model: Any, config: Config | None, kind: Any) -> None:
        self.model, self.config, self.kind = without_plain_wrappers(model), config, kind
        self._reasons: list[str] = []

    @classmethod
    def of(cls, model: Any, config: Config | None, task: str | None) -> Subject:
        """Where there is only a config, it stands for the model with this task's head."""
        model, config = model_and_config(model, config)
        if task is None:
            return cls(model, config, model_class(model, config))
        return cls(model, config, class_for_task(model, config, TASK_TABLES[task]))

    @property
    def is_known(self) -> bool:
        return self.model is not None or self.config is not None

    @property
    def name(self) -> str:
        return str(self.kind.__name__ if self.kind else f"{type(self.config).__name__}'s model")

    def ask(self, question: Callable[..., T], *about: Hashable) -> T | None:
        """The first answer that `question(witness, *about)` gives, or None."""
        return self._once((question, about), partial(self._first_answer, question, about))

    def judge(self, harm: Harm, *about: Hashable, needs_kernels: bool = False) -> Verdict:
        """Harm that either witness sees counts, since fresh or rounded weights can hide it.

        Args:
            needs_kernels: The real model may be run with GPU kernels that prevent the harm.
                Then a witness that lacks them proves nothing.
        """
        verdict = partial(self._verdict, harm, about, needs_kernels)
        return self._once((harm, about, needs_kernels), verdict)

    def _once(self, question: Hashable, find: Callable[[], T]) -> T:
        """An answer holds until the model's config, kernels or device are changed."""
        try:
            answers = _answers.setdefault(self.kind if self.model is None else self.model, {})
            settings = cast(Any, self.config).to_json_string(use_diff=False)
        except (TypeError, AttributeError):  # It is no model of transformers' kind.
            return find()
        kernels = setting(self.config, "_attn_implementation"), getattr(self.model, "device", None)
        if (key := (question, settings, kernels)) not in answers:
            answers[key] = find()
        return cast(T, answers[key])

    def _first_answer(self, question: Callable[..., T], about: tuple[Any, ...]) -> T | None:
        for witness in self._witnesses():
            if not isinstance(answer := self._put(question, witness, about), NoAnswer):
                return answer
        return None

    def _verdict(self, harm: Harm, about: tuple[Any, ...], needs_kernels: bool) -> Verdict:
        self._reasons, is_cleared = [], False
        for witness in self._witnesses():
            if isinstance(seen := self._put(harm, witness, about), NoAnswer):
                continue
            if seen is None:
                is_cleared = is_cleared or not (witness.is_miniature and self._has_virtual_tokens)
                if is_cleared and is_slow(self.model):
                    break
            elif needs_kernels and witness.may_lack_kernels:
                self._reasons.append(f"without GPU kernels, {seen}")
            else:
                return Verdict(harm=seen)
        if self._has_virtual_tokens:
            self._reasons.append("a miniature lacks its virtual tokens")
        return Verdict() if is_cleared else Verdict(doubt="; ".join(dict.fromkeys(self._reasons)))

    @property
    def _has_virtual_tokens(self) -> bool:
        adapters = getattr(self.model, "peft_config", None) or {}
        return any(getattr(each, "is_prompt_learning", False) for each in adapters.values())

    def _put(
        self, question: Callable[..., T], witness: Witness, about: tuple[Any, ...]
    ) -> T | NoAnswer:
        try:
            with unnoticed(witness.model):
                return question(witness, *about)
        except Exception as error:
            said = str(error) if isinstance(error, NoAnswer) else describe_error(error)
            self._reasons.append(f"a trial run failed ({said})")
            return NoAnswer()

    def _witnesses(self) -> Iterator[Witness]:
        """A slow model comes last, so that it is run only if its miniature settles nothing."""
        makers = [self._twin, self._miniature]
        for make in reversed(makers) if is_slow(self.model) else makers:
            if witness := make():
                yield witness

    def _twin(self) -> Witness | None:
        if self.model is None:
            return None
        if reason := why_not_run(self.model):
            self._reasons.append(reason)
            return None
        try:
            twin = twin_of(self.model)
        except Exception as error:
            self._reasons.append(f"it cannot be copied for a trial run ({describe_error(error)})")
            return None
        return Witness(twin, getattr(base_model(twin), "config", None))

    def _miniature(self) -> Witness | None:
        # Any other constructor may want more than a config, or download a checkpoint.
        if self.kind is None or not self.kind.__init__.__module__.startswith("transformers"):
            self._reasons.append("its class is none that transformers builds from a config")
            return None
        try:
            with unnoticed():
                model = twin_of(_miniature_of(self.kind, self.config))
        except Exception as error:
            self._reasons.append(f"no miniature of it can be built ({describe_error(error)})")
            return None
        return Witness(model, model.config, is_miniature=True)


def _miniature_of(kind: Any, config: Any) -> Any:
    wanted = kind.config_class
    if wanted is not type(config) and wanted is type(config.get_text_config()):
        config = config.get_text_config()
    small = miniature.narrowed(config)
    key = kind, small.to_json_string(use_diff=False)
    if (model := _miniatures.get(key)) is None:
        model = miniature.build(kind, small)
        for oldest in list(_miniatures)[: 1 - _MOST_MINIATURES]:
            _miniatures.pop(oldest, None)
        _miniatures[key] = model
    return model
