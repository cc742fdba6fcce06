"""How a model is asked for a transcript, as its own processor would ask."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import describe_error
from collators.text.audio_parts import HEARD, MARK, texts_of, with_audio_parts
from collators.text.messages import Turn

#: For a model that has no such prompt of its own.
TRANSCRIBE = "Transcribe the audio."
_NOT_VARIABLES = ("tokenize", "return_dict", "add_generation_prompt", "continue_final_message")


class Request(NamedTuple):
    """The turns before an answer.

    Attributes:
        variables: For the chat template.
        prefill: What the answer starts with. It is part of the prompt, and is not learnt.
    """

    turns: list[Turn]
    variables: Mapping[str, Any] = {}
    prefill: str = ""


def plain_request(prompt: str) -> Request:
    return Request([with_audio_parts({"role": "user", "content": MARK + prompt})])


def request_options(processor: Any) -> list[str]:
    """What its own request takes. Nothing, if it has none."""
    ask = getattr(processor, "apply_transcription_request", None)
    return list(inspect.signature(ask).parameters) if ask else []


def own_request(processor: Any, prompt: str | None, language: str | None) -> Request:
    """The chat that the processor would hand to its template for one clip."""
    recorder = copy.copy(processor)
    kind: type = type(processor)
    recorder.__class__ = _recording(kind)
    given = {"prompt": prompt, "language": language}
    options = {name: given[name] for name in request_options(processor) if name in given}
    try:
        (messages,), settings = recorder.apply_transcription_request("clip.wav", **options)
    except ValueError as error:
        if language is None:
            raise
        raise refusal("unknown-language", describe_error(error)[:200]) from error
    turns = list(map(_with_our_part, messages))
    prefill = "".join(texts_of(turns.pop())) if turns[-1]["role"] == "assistant" else ""
    variables = {name: settings[name] for name in settings if name not in _NOT_VARIABLES}
    return Request(turns, variables, prefill)


def _with_our_part(message: Turn) -> Turn:
    if isinstance(message["content"], str):
        return message
    parts = [HEARD if part["type"] == "audio" else part for part in message["content"]]
    return {**message, "content": parts}


@cache
def _recording(kind: type) -> type:
    """A subclass that hands the chat back, after any changes that `kind` makes to it."""
    from transformers import ProcessorMixin

    def record(self: Any, conversations: Any, *_: Any, **settings: Any) -> Any:
        return conversations, settings

    recorder = type("Recorder", (ProcessorMixin,), {"apply_chat_template": record})
    return type(kind.__name__, (kind, recorder), {})
