"""Prompts with completions, and rendered chats: which of their tokens are answers."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from collators.diagnostics.findings import Findings
from collators.padding.arrays import Array
from collators.text.encoding import Encoder, check_text

Encoded = tuple[list[int], Array]  # The ids, and whether each is part of an answer.
Span = tuple[int, int]


class Dialogue(NamedTuple):
    """A text, and the spans of characters that the model should learn to write."""

    text: str
    answers: list[Span]
    is_chat: bool

    @property
    def learnt(self) -> str:
        return "".join(self.text[start:stop] for start, stop in self.answers)


#: Stands in for a row that was refused.
NO_DIALOGUE = Dialogue("", [], is_chat=True)


def from_completion(prompt: Any, completion: Any) -> Dialogue:
    text = check_text(prompt) + check_text(completion)
    return Dialogue(text, [(len(prompt), len(text))], is_chat=False)


def encode(
    name: str, dialogues: Sequence[Dialogue], encoder: Encoder, end: int | None, findings: Findings
) -> list[Encoded]:
    """Tokenise a column of them. Plain text is closed with `end`."""
    results: list[Encoded] = [([], np.zeros(0, bool))] * len(dialogues)
    for is_chat in {each.is_chat for each in dialogues}:
        # A template writes the special tokens itself.
        options = {"add_special_tokens": not is_chat}
        texts = [each.text if each.is_chat == is_chat else "" for each in dialogues]
        encoded = encoder.rows(name, findings, texts, placed=True, **options)
        encodings = getattr(encoded, "encodings", None)
        for row, dialogue in enumerate(dialogues):
            if dialogue.is_chat != is_chat:
                continue
            ids = list(encoded["input_ids"][row])
            spans = dialogue.answers if findings.is_sound(row) else []
            if encodings:
                runs = _tokens_over(spans, encodings[row])
            else:
                runs = [_by_prefixes(dialogue.text, span, ids, encoder, options) for span in spans]
            is_answer = np.zeros(len(ids), bool)
            for first, stop in runs:
                is_answer[first:stop] = True
            if is_chat or end is None:
                results[row] = ids, is_answer
            elif lacks_end(encoder, dialogue.text, ids, end):
                results[row] = [*ids, end], np.append(is_answer, True)
            else:
                results[row] = ids, np.append(is_answer[:-1], True)
    return results


def _tokens_over(spans: Sequence[Span], encoding: Any) -> list[Span]:
    """For each span of characters, the tokens that have any of them."""

    # One at a time, since listing all offsets takes longer than the few that are searched.
    def place(token: int) -> Span:
        return encoding.token_to_chars(token) or (0, 0)

    ordered = range(len(encoding))
    while ordered and place(ordered[-1]) == (0, 0):  # Those that close a text have no place.
        ordered = ordered[:-1]
    return [
        (
            bisect_right(ordered, start, key=lambda token: place(token)[1]),
            bisect_left(ordered, stop, key=lambda token: place(token)[0]),
        )
        for start, stop in spans
    ]


def _by_prefixes(
    text: str, span: Span, ids: list[int], encoder: Encoder, options: dict[str, bool]
) -> Span:
    """The same for a tokenizer that gives no offsets, such as one that is written in Python."""
    before, through = encoder([text[:at] for at in span], **options)["input_ids"]
    return shared_length(before, ids), shared_length(through, ids)


def lacks_end(encoder: Encoder, text: str, ids: list[int], end: int | None) -> bool:
    """A rendered chat has its end token already, though a line break may follow it."""
    if end is None or ids[-1:] == [end]:
        return False
    return not (end in ids[-3:] and text.rstrip().endswith(encoder.tokenizer.eos_token or "\0"))


def shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """How many items two sequences start with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
