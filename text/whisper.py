"""Transcripts as Whisper was trained on them: prefix, leading space, text, end token."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.protocols import Tokenizer
from collators.text.timestamps import STEP, TIMESTAMP, WINDOW

START = "<|startoftranscript|>"
TASKS = ("transcribe", "translate")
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
            token[2:-2]: id_ for token, id_ in added if not TIMESTAMP.match(token)
        }
        codes = {code: code for code in TO_LANGUAGE_CODE.values()} | TO_LANGUAGE_CODE
        self._languages = {name: self._ids[c] for name, c in codes.items() if c in self._ids}
        self.start = self._ids[START[2:-2]]
        #: What opens the previous text.
        self.previous = self._ids.get("startofprev")
        self.first_timestamp = self._ids["notimestamps"] + 1
        self.multilingual = tokenizer.eos_token_id != _ENGLISH_ONLY_END

    def check_fits(self, vocab_size: int | None, tokens: int) -> None:
        """Timestamps end the vocabulary. large-v3 has one more language before them."""
        expected = self.first_timestamp + _TIMESTAMPS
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

    def for_generation(self, rows: Sequence[list[int]], as_ids: bool) -> dict[str, Any]:
        """The arguments of `generate` for rows that open with these `tokens`.

        It takes a language for each row, but one task for all. Rows of both tasks get their ids.
        """
        names = {id_: name for name, id_ in self._ids.items()}
        tasks = {names[ids[-2]] for ids in rows if len(ids) > 1}
        if any(len(ids) < 3 for ids in rows):  # It tells the languages by ear.
            return {"task": tasks.pop()} if len(tasks) == 1 and min(map(len, rows)) > 1 else {}
        if as_ids or len(tasks) > 1:
            return {"decoder_input_ids": np.array([[self.start, *ids] for ids in rows])}
        return {"language": [f"<|{names[ids[0]]}|>" for ids in rows], "task": tasks.pop()}

    def timestamp(self, seconds: float) -> int:
        return self.first_timestamp + round(min(seconds, WINDOW) / STEP)

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.first_timestamp) * STEP
