"""Calls a tokenizer on a whole column at once, and leaves the user's tokenizer as it was."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.protocols import Tokenizer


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
    """A tokenizer without padding or truncation.

    A fast tokenizer remembers those settings from each call, and a multilingual one its languages.
    Whenever a call would change them, a private copy is called instead.
    """

    def __init__(self, tokenizer: Tokenizer, **settings: Any) -> None:
        self.tokenizer = tokenizer
        self._settings = {name: value for name, value in settings.items() if value is not None}
        self._copy: Tokenizer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_copy": None}

    def __call__(self, *texts: Any, **options: Any) -> Any:
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        remembers = getattr(backend, "truncation", None) or getattr(backend, "padding", None)
        tokenizer = self.tokenizer
        if remembers or self._settings or "truncation" in options or "text_target" in options:
            tokenizer = self._private()
        defaults = {"return_attention_mask": False, "return_token_type_ids": False}
        return tokenizer(*texts, **defaults | options, verbose=False)

    def _private(self) -> Tokenizer:
        if self._copy is None or len(self._copy) != len(self.tokenizer):
            self._copy = copy.deepcopy(self.tokenizer)
            for name, value in self._settings.items():
                setattr(self._copy, name, value)
        return self._copy
