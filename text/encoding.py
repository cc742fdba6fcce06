"""Calls a tokenizer on a whole column at once, and leaves the user's tokenizer as it was."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from collators.diagnostics.errors import raise_if_shortage, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.protocols import Tokenizer

_BACKEND_OPTIONS = {"add_special_tokens", "return_token_type_ids"}
# What a call passes through on its way to the backend, in one release of transformers or another.
_ENCODING_STEPS = (
    *("__call__", "_call_one", "batch_encode_plus", "_batch_encode_plus", "_encode_plus"),
    *("_convert_encoding", "set_truncation_and_padding"),
)


def check_text(value: Any) -> str:
    if not isinstance(value, str):
        code = "missing-value" if value is None else "not-text"
        if isinstance(value, (list, tuple)) and value and isinstance(value[0], str):
            raise refusal(code, f"found {brief(value)}", fix="give each row one string")
        raise refusal(code, f"found {brief(value)}; expected a string")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            detail = f"character {error.start} is a lone surrogate, left by a failed decoding"
            raise refusal("not-text", detail) from None
    return str(value)


def read_texts(name: str, values: Sequence[Any], findings: Findings) -> list[str]:
    """A column of strings. Any other value is reported, and reads as empty."""
    texts = [""] * len(values)
    for row, value in enumerate(values):
        try:
            texts[row] = check_text(value)
        except Exception as error:
            findings.blame(error, name, row)
    return texts


class Encoder:
    """A tokenizer without padding or truncation, which several threads may call at once.

    A fast tokenizer remembers those settings from each call, and a multilingual one switches its
    language for each. Whenever a call would change the tokenizer, a private copy is called
    instead, and no two calls share a copy.
    """

    def __init__(self, tokenizer: Tokenizer, **settings: Any) -> None:
        self.tokenizer = tokenizer
        self._settings = {name: value for name, value in settings.items() if value is not None}
        self._has_languages = hasattr(type(tokenizer), "_switch_to_input_mode")
        # The copies that no call is using, each with the state of the original that it had.
        self._idle: list[tuple[tuple[Any, ...], Tokenizer]] = []

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_idle": []}

    def __call__(self, *texts: Any, **options: Any) -> Any:
        options = {"return_attention_mask": False} | options
        # Mistral's own tokenizers have no token types, and refuse the very word.
        if "token_type_ids" in self.tokenizer.model_input_names:
            options.setdefault("return_token_type_ids", False)
        if not self._would_change(options):
            return self.tokenizer(*texts, **options, verbose=False)
        state = self._state()
        private = self._take_copy(state)
        encoded = private(*texts, **options, verbose=False)
        # Not after an error, which may have left it in the target's language.
        self._idle.append((state, private))
        return encoded

    def rows(self, name: str, findings: Findings, *columns: list[Any], **options: Any) -> Any:
        """Encode columns of text. A row that the tokenizer fails on is reported, and is empty.

        With `as_target`, the one column is encoded as a decoder's text. With `placed`, the result
        has a fast tokenizer's `encodings`, which know where in its text each token stands.
        """
        as_target, placed = options.pop("as_target", False), options.pop("placed", False)

        def encode(*texts: list[Any]) -> Any:
            if as_target:
                return self(text_target=texts[0], **options)
            if not placed and options.keys() <= _BACKEND_OPTIONS and self._is_only_its_backend():
                return self._by_backend(texts, **options)
            return self(*texts, **options)

        try:
            return encode(*columns)
        except Exception as error:
            raise_if_shortage(error)
        mended = [list(column) for column in columns]
        for row in range(len(columns[0])):
            try:
                encode(*(column[row : row + 1] for column in columns))
            except Exception as error:
                findings.blame(error, name, row)
                for column in mended:
                    column[row] = column[row][:0]
        return encode(*mended)

    def _is_only_its_backend(self) -> bool:
        """Whether a call to the tokenizer would do no more than pass the texts on."""
        tokenizer = self.tokenizer
        backend: Any = getattr(tokenizer, "backend_tokenizer", None)
        return (
            hasattr(backend, "encode_batch_fast")
            and _has_stock_encoding(type(tokenizer))
            and backend.encode_special_tokens == tokenizer.split_special_tokens
            and not self._would_change({})
        )

    def _by_backend(
        self,
        columns: Sequence[list[str]],
        add_special_tokens: bool = True,
        return_token_type_ids: bool = False,
    ) -> dict[str, list[list[int]]]:
        """A quarter faster, since it does not track where in its text each token stands."""
        texts = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        backend = self.tokenizer.backend_tokenizer
        encodings = backend.encode_batch_fast(texts, add_special_tokens=add_special_tokens)
        encoded = {"input_ids": [each.ids for each in encodings]}
        if return_token_type_ids:
            encoded["token_type_ids"] = [each.type_ids for each in encodings]
        return encoded

    def _would_change(self, options: dict[str, Any]) -> bool:
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        remembers = getattr(backend, "truncation", None) or getattr(backend, "padding", None)
        asks = "truncation" in options or "text_target" in options
        return bool(remembers or asks or self._settings or self._has_languages)

    def _state(self) -> tuple[Any, ...]:
        """What a user may still change in the original, and a copy must follow."""
        names = ["split_special_tokens"]
        if self._has_languages:
            names += ["src_lang", "tgt_lang"]
        return len(self.tokenizer), *(getattr(self.tokenizer, name, None) for name in names)

    def _take_copy(self, state: tuple[Any, ...]) -> Tokenizer:
        with suppress(IndexError):
            copied_in, private = self._idle.pop()
            if copied_in == state:
                return private
        private = copy.deepcopy(self.tokenizer)
        for name, value in self._settings.items():
            setattr(private, name, value)
        return private


@cache
def _has_stock_encoding(kind: type) -> bool:
    """False for a model's or a user's tokenizer class that has its own way with any step."""
    # Both are asked: a step may be patched into a stock class, and `wraps` copies a module's name.
    return all(
        each.__module__.startswith("transformers.tokenization_utils")
        for base in kind.__mro__
        for name in vars(base).keys() & _ENCODING_STEPS
        for each in (base, getattr(base, name))
    )
