"""Finds the tokenizer or processor that someone else's code uses."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from collators.protocols import extractor_of, is_a, tokenizer_of

_DEEPEST = 3  # Wrappers and helper functions that are looked through.


def processor_in(code: Any) -> Any:
    """The one that a collator holds, closes over or names as a global. None if that is unclear."""
    holders = [code]
    for _ in range(_DEEPEST):
        held = [value for each in holders for value in _held_by(each)]
        if processors := list(filter(is_processor, held)):
            return fullest(processors)
        holders = [each for each in held if callable(each) and not _is_library_object(each)]
    for name in ("processor", "tokenizer", "feature_extractor"):  # Of any class, by a usual name.
        named = getattr(code, name, None)
        if tokenizer_of(named) is not None or extractor_of(named) is not None:
            return named
    return None


def is_processor(value: Any) -> bool:
    # By its class, since some objects make up any attribute that they are asked for.
    return is_a(value, "PreTrainedTokenizerBase", "ProcessorMixin", "SequenceFeatureExtractor")


class Pair:
    """A tokenizer and a feature extractor that were loaded apart."""

    def __init__(self, tokenizer: Any, feature_extractor: Any) -> None:
        self.tokenizer, self.feature_extractor = tokenizer, feature_extractor


def fullest(processors: Iterable[Any]) -> Any:
    """One that stands for all of them, or None if they have different tokenizers."""
    given = [each for each in processors if each is not None]
    tokenizers = [each for each in map(tokenizer_of, given) if each is not None]
    extractors = [each for each in map(extractor_of, given) if each is not None]
    if len({(type(each), len(each)) for each in tokenizers}) > 1:
        return None
    if not (tokenizers and extractors):
        return next(iter(given), None)
    whole = (each for each in given if None not in (tokenizer_of(each), extractor_of(each)))
    return next(whole, Pair(tokenizers[0], extractors[0]))


def _held_by(code: Any) -> Iterator[Any]:
    if isinstance(code, partial):
        yield from (code.func, *code.args, *code.keywords.values())
    elif inspect.ismethod(code):
        yield from (code.__self__, code.__func__, *_attributes(code.__self__))
    elif inspect.isfunction(code):
        yield from _named_by(code)
    else:
        yield from _attributes(code)
        if inspect.isfunction(call := inspect.getattr_static(code, "__call__", None)):
            yield from _named_by(call)


def _attributes(holder: Any) -> Iterable[Any]:
    return list(getattr(holder, "__dict__", {}).values())


def _named_by(function: Any) -> Iterator[Any]:
    yield from function.__defaults__ or ()
    yield from _attributes(function)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    codes = [function.__code__]
    for code in codes:  # A comprehension has code of its own.
        codes += filter(inspect.iscode, code.co_consts)
        yield from (
            function.__globals__[name] for name in code.co_names if name in function.__globals__
        )


def _is_library_object(value: Any) -> bool:
    return isinstance(value, (type, ModuleType)) or hasattr(type(value), "named_modules")
