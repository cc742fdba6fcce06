"""Transcripts as Whisper was trained on them: prefix, leading space, text, end token."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.protocols import Tokenizer

START = "<|startoftranscript|>"
TASKS = ("transcribe", "translate")
_TIMESTAMP = re.compile(r"<\|(\d{1,2}\.\d\d)\|>")
_SECONDS_A_STEP = 0.02
_TIMESTAMPS = 1501
_ENGLISH_ONLY_END = 50256  # The .en models keep GPT-2's vocabulary, and take no language.


def is_whisper(tokenizer: Tokenizer) -> bool:
    """Canary and Cohere have the same start token, and another prompt."""
    return {START, "<|notimestamps|>"} <= set(tokenizer.get_added_vocab())


def check_task(task: Any) -> None:
    if task is not None and not (isinstance(task, str) and task in TASKS):
        raise refusal("unknown-language", f"found {brief(task)}", fix=f"use one of {TASKS}")


class WhisperPrefix:
    """Builds each row's prefix itself: the tokenizer's is one setting for all rows."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        added = sorted(tokenizer.get_added_vocab().items())
        self._ids: dict[str, int] = {
            token[2:-2]: id_ for token, id_ in added if not _TIMESTAMP.match(token)
        }
        codes = {code: code for code in TO_LANGUAGE_CODE.values()} | TO_LANGUAGE_CODE
        self._languages = {name: self._ids[c] for name, c in codes.items() if c in self._ids}
        self.start = self._ids[START[2:-2]]
        self.multilingual = tokenizer.eos_token_id != _ENGLISH_ONLY_END

    def check_fits(self, vocab_size: int | None, tokens: int) -> None:
        """Timestamps end the vocabulary. large-v3 has one more language before them."""
        expected = self._ids["notimestamps"] + 1 + _TIMESTAMPS
        if vocab_size is not None and abs(vocab_size - expected) == 1 and vocab_size != tokens:
            detail = (
                f"the model's vocabulary has {vocab_size:,} ids, and the tokenizer's {expected:,}"
            )
            raise refusal("tokenizer-mismatch", detail)

    def knows(self, language: Any) -> bool:
        return self._find_language(language) is not None

    def tokens(self, language: Any, task: Any, timestamps: bool) -> list[int]:
        """What follows the start token, which the model adds itself."""
        check_task(task)
        prefix = [] if language is None else [self.language_id(language)]
        if not self.multilingual:
            if prefix not in ([], [self._languages["en"]]) or task == "translate":
                raise refusal("unknown-language", "this model only transcribes English")
            prefix = []
        elif prefix or task:
            prefix.append(self._ids[task or "transcribe"])
        return prefix if timestamps else [*prefix, self._ids["notimestamps"]]

    def language_id(self, language: Any) -> int:
        if (found := self._find_language(language)) is None:
            raise refusal("unknown-language", f"found {brief(language)}")
        return found

    def _find_language(self, language: Any) -> int | None:
        name = language.lower().strip("<|> ") if isinstance(language, str) else ""
        # A locale such as "pt-BR" names its language first.
        return self._languages.get(name) or self._languages.get(re.split("[-_]", name)[0])

    def id_of(self, token: str) -> int:
        """That of a task, or of "notimestamps"."""
        return self._ids[token]

    def is_complete(self, ids: list[int]) -> bool:
        """Whether labels, without their start token, open as the model expects."""
        if self.start in ids:  # A prompt comes first.
            ids = ids[ids.index(self.start) + 1 :]
        if not self.multilingual:
            return bool(ids) and ids[0] >= self._ids["notimestamps"]
        tasks = [self._ids[task] for task in TASKS]
        return len(ids) > 1 and ids[0] in self._languages.values() and ids[1] in tasks

    def timestamp(self, seconds: float) -> int:
        if seconds > 30:
            raise refusal("not-text", f"it has a timestamp at {seconds} s; the last is at 30 s")
        return self._ids["notimestamps"] + 1 + round(seconds / _SECONDS_A_STEP)


def between_timestamps(change: Callable[[str], str], text: str) -> str:
    """The text with its words changed, and its timestamps as they are."""
    parts = _TIMESTAMP.split(text)
    parts[::2] = [change(words) if words.strip() else words for words in parts[::2]]
    parts[1::2] = [f"<|{seconds}|>" for seconds in parts[1::2]]
    return "".join(parts)


def without_timestamps(text: str) -> str:
    return _TIMESTAMP.sub(" ", text)


def pieces(text: str, seconds: float | None) -> list[str | float]:
    """A transcript as text and timestamps. Given `seconds`, plain text gets a pair around it."""
    parts = _TIMESTAMP.split(text)
    if len(parts) == 1 and seconds is not None:
        parts = ["", "0", text, str(min(seconds, 30))]
    # The model writes a space before the first word; without it the loss nearly doubles.
    return [
        float(part) if index % 2 else f" {part.strip()}"
        for index, part in enumerate(parts)
        if part.strip()
    ]
