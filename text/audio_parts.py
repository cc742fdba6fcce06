"""The audio among a chat's messages. It is taken out, and a mark is left where it stood."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from collators.conventions import is_missing, is_missing_or_empty
from collators.diagnostics.errors import refusal
from collators.text.messages import Turn, from_json, holds_messages, is_text, read_turns

MARK = "<Qzclip>"
# Templates look for either key.
HEARD = {"type": "audio", "audio": "clip"}

AUDIO_KINDS = ("audio", "input_audio", "audio_url")
_SOURCES = (*AUDIO_KINDS, "path", "url", "value", "base64", "array", "bytes")
_LISTS = (list, tuple, np.ndarray)


class Slot(NamedTuple):
    """A place for a clip.

    Attributes:
        audio: As `load` takes it. None where a part only says where the row's audio goes.
        about: The part's other keys, which may state a rate, a segment or a channel.
    """

    audio: Any
    about: Mapping[Any, Any]


def read_marked_turns(value: Any, role_of_text: str | None = None) -> tuple[list[Turn], list[Slot]]:
    """As `read_turns`, with a mark in the text for each clip."""
    if isinstance(value, str) and holds_messages(value):
        value = from_json(value, "its messages")
    slots: list[Slot] = []
    if isinstance(value, Mapping):
        value = [value]
    if isinstance(value, _LISTS):
        value = [_marked_message(message, slots) for message in value]
    return read_turns(value, role_of_text), slots


def clips_in(holder: Mapping[Any, Any], name: str) -> list[Any]:
    """What a row or a message has under a name, be it one clip, several or none."""
    value: Any = holder.get(name)
    if is_missing_or_empty(value):
        return []
    is_list = isinstance(value, (list, tuple)) or getattr(value, "dtype", None) == np.dtype(object)
    if not is_list:
        return [value]
    # Samples end with a number, and so does a pair of samples and their rate, in one order.
    is_one = len(value) > 0 and (_is_number(value[0]) or _is_number(value[-1]))
    return [value] if is_one or (name != "audios" and _are_channels(value)) else list(value)


def _are_channels(items: Any) -> bool:
    are_samples = all(map(_are_numbers, items[:2]))
    return are_samples and len(items) > 1 and len(items[0]) == len(items[1])


def _are_numbers(value: Any) -> bool:
    is_sequence = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1
    return is_sequence and len(value) > 0 and _is_number(value[0]) and _is_number(value[-1])


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) or getattr(value, "ndim", None) == 0


def texts_of(turn: Turn) -> list[str]:
    content = turn.get("content", "")
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content if is_text(part)]


def with_texts(turn: Turn, texts: Sequence[str]) -> Turn:
    """A turn that has no audio parts yet, with other texts in the place of its own."""
    if isinstance(turn.get("content"), list):
        return {**turn, "content": [{"type": "text", "text": text} for text in texts]}
    return {**turn, "content": texts[0]} if "content" in turn else turn


def with_audio_parts(turn: Turn) -> Turn:
    """Each mark becomes the part that templates write a placeholder for."""
    texts = texts_of(turn)
    if not any(MARK in text for text in texts):
        return turn
    return {**turn, "content": [part for text in texts for part in _parts_of(text)]}


def _parts_of(text: str) -> Iterator[dict[str, str]]:
    for at, words in enumerate(text.split(MARK)):
        if at:
            yield HEARD
        if words:
            yield {"type": "text", "text": words}


def _marked_message(message: Any, slots: list[Slot]) -> Any:
    if not isinstance(message, Mapping):
        return message
    marked = {key: each for key, each in message.items() if key not in ("audio", "audios")}
    beside = [*clips_in(message, "audio"), *clips_in(message, "audios")]
    slots += [Slot(each, {}) for each in beside]
    key = "value" if is_missing(marked.get("content")) and "value" in marked else "content"
    content = marked.get(key)
    if isinstance(content, Mapping):
        content = [content]
    if isinstance(content, _LISTS):
        marked[key] = [MARK] * len(beside) + [_marked_part(part, slots) for part in content]
    elif beside:
        marked[key] = [MARK] * len(beside) + ([] if is_missing(content) else [content])
    return marked


def _marked_part(part: Any, slots: list[Slot]) -> Any:
    if not isinstance(part, Mapping):
        return part
    filled = {key: each for key, each in part.items() if not is_missing(each)}
    has_audio = not filled.keys().isdisjoint(AUDIO_KINDS)
    if filled.get("type", "audio" if has_audio else None) not in AUDIO_KINDS:
        return part
    key = next((key for key in _SOURCES if key in filled), None)
    audio = None if key is None else _unwrapped(key, filled[key])
    slots.append(Slot(audio, {name: filled[name] for name in filled if name != key}))
    return MARK


def _unwrapped(key: str, value: Any) -> Any:
    """OpenAI's parts hold a dict, with a URL or with base64 in it."""
    if isinstance(value, Mapping) and value.get("url") is not None:
        value = value["url"]
    elif isinstance(value, Mapping) and value.get("data") is not None:
        key, value = "base64", value["data"]
    if not isinstance(value, str):
        return value
    if value.startswith("data:"):
        key, value = "base64", value.partition(",")[2]
    if key != "base64":
        return value.removeprefix("file://") or None
    try:
        return base64.b64decode(value)
    except (binascii.Error, ValueError):
        raise refusal("not-audio", "an audio part should hold base64, and does not") from None
