"""Prompts, completions and chat messages as text, and which of their tokens are answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.padding.arrays import Array
from collators.protocols import Tokenizer
from collators.text.encoding import Encoder, check_text

Messages = Sequence[Mapping[str, Any]]
_ASSISTANTS = ("assistant", "ai", "bot", "gpt", "model")


class Dialogue(NamedTuple):
    """A text, and the spans of characters that the model should learn to write."""

    text: str
    answers: list[tuple[int, int]]
    is_chat: bool


def from_completion(
    tokenizer: Tokenizer, prompt: Any, completion: Any, tools: Any = None
) -> Dialogue:
    """Two strings, or two lists of messages. Turns within the prompt are not learned."""
    if isinstance(prompt, str) and isinstance(completion, str):
        text = check_text(prompt) + check_text(completion)
        return Dialogue(text, [(len(prompt), len(text))], is_chat=False)
    prompt, completion = _as_turn("user", prompt), _as_turn("assistant", completion)
    return from_messages(tokenizer, [*prompt, *completion], tools, first=len(prompt))


def _as_turn(role: str, value: Any) -> Messages:
    return [{"role": role, "content": value}] if isinstance(value, str) else checked_messages(value)


def checked_messages(value: Any) -> Messages:
    if not isinstance(value, (list, tuple)) or not value:
        code = "missing-value" if value is None else "not-text"
        raise refusal(code, f"found {brief(value)}; expected a list of messages")
    for turn in value:
        if not (isinstance(turn, Mapping) and isinstance(turn.get("role"), str)):
            detail = f'found {brief(turn)}; a message is a dict with "role" and "content"'
            raise refusal("not-text", detail, fix='write each as {"role": ..., "content": ...}')
        if turn["role"] != "assistant" and turn["role"].lower() in _ASSISTANTS:
            detail = f"a turn has the role {turn['role']!r}, so it would not be learnt"
            raise refusal("not-text", detail, fix='write that role as "assistant"')
        if not isinstance(turn.get("content"), list) and not turn.get("tool_calls"):
            check_text(turn.get("content"))
    return list(value)


def from_messages(
    tokenizer: Tokenizer, messages: Any, tools: Any = None, first: int = 0
) -> Dialogue:
    """A chat in the tokenizer's template. The assistant's turns from `first` on are answers."""
    messages = checked_messages(messages)
    render = partial(_render, tokenizer, tools)
    text, answers = render(messages), []
    for index, turn in enumerate(messages):
        if turn["role"] != "assistant" or index < first:
            continue
        before = render(messages[:index], opened=True) if index else None
        through = render(messages[: index + 1])
        if before is not None and through.startswith(before) and text.startswith(through):
            answers.append((len(before), len(through)))
        else:
            answers.append(_find_turn(text, through, before or "", turn.get("content")))
    return Dialogue(text, answers, is_chat=True)


def opened(tokenizer: Tokenizer, prompt: Any, tools: Any = None) -> str:
    """A chat without its last answer, ready for the assistant to speak."""
    messages = list(_as_turn("user", prompt))
    while len(messages) > 1 and messages[-1]["role"] == "assistant":
        del messages[-1]
    return _render(tokenizer, tools, messages, opened=True)


def _render(tokenizer: Tokenizer, tools: Any, turns: Messages, opened: bool = False) -> str:
    if not getattr(tokenizer, "chat_template", None):
        detail = "it holds messages, and the tokenizer has no chat template"
        fix = 'set tokenizer.chat_template, or pass "prompt" and "completion" as strings'
        raise refusal("not-text", detail, fix=fix)
    options = {"tools": tools, "tokenize": False, "add_generation_prompt": opened}
    return str(tokenizer.apply_chat_template(turns, **options))


def _find_turn(text: str, through: str, before: str, content: Any) -> tuple[int, int]:
    """For templates that rewrite earlier turns, as those that drop reasoning do."""
    shown = content.rpartition("</think>")[2].strip() if isinstance(content, str) else ""
    closing = through[through.rfind(shown) + len(shown) :]
    start = text.find(shown + closing, shared_length(before, text))
    if not shown or start < 0:
        fix = 'pass "input_ids" with "labels", made as this template needs'
        raise refusal(
            "not-text", f"the template does not show the answer {brief(content)}", fix=fix
        )
    return start, start + len(shown) + len(closing)


def encode(encoder: Encoder, dialogue: Dialogue, end: int | None) -> tuple[list[int], Array]:
    """The ids, and whether each is part of an answer. Plain text is closed with `end`."""
    # A template writes the special tokens itself.
    options = {"add_special_tokens": not dialogue.is_chat}
    has_offsets = getattr(encoder.tokenizer, "is_fast", False)
    encoded = encoder(dialogue.text, return_offsets_mapping=has_offsets, **options)
    ids = list(encoded["input_ids"])
    answer = np.zeros(len(ids), bool)
    for start, stop in dialogue.answers:
        if has_offsets:
            first, last = np.array(encoded["offset_mapping"], np.int64).reshape(-1, 2).T
            answer |= (last > start) & (first < stop)
        else:
            heads = encoder([dialogue.text[:start], dialogue.text[:stop]], **options)["input_ids"]
            answer[slice(*(shared_length(head, ids) for head in heads))] = True
    if dialogue.is_chat or end is None:
        return ids, answer
    if lacks_end(encoder, dialogue.text, ids, end):
        return [*ids, end], np.append(answer, True)
    return ids, np.append(answer[:-1], True)


def lacks_end(encoder: Encoder, text: str, ids: list[int], end: int | None) -> bool:
    """A rendered chat has its end token already, though a line break may follow it."""
    if end is None or ids[-1:] == [end]:
        return False
    return not (end in ids[-3:] and text.rstrip().endswith(encoder.tokenizer.eos_token or "\0"))


def shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """How many items two sequences start with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
