"""A processor's chat template, made fit for training.

Many were written only to prompt a model. They leave out the answer, or the token that ends it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from collators.diagnostics.errors import refusal
from collators.text.audio_parts import HEARD, texts_of
from collators.text.messages import Turn, is_text
from collators.text.templates import first_unit

_ANSWER = "Qzanswer"
_ASKING = {"role": "user", "content": [HEARD, {"type": "text", "text": "Qzask"}]}


def template_of(processor: Any) -> str | None:
    for owner in (processor, processor.tokenizer):
        template = getattr(owner, "chat_template", None)
        if template := template.get("default") if isinstance(template, dict) else template:
            return str(template)
    return None


class Renderer:
    """Takes the tokenizer's place for `Template`. `stops` are the tokens that end generation."""

    def __init__(self, processor: Any, stops: Collection[str]) -> None:
        self._tokenizer = tokenizer = processor.tokenizer
        self._placeholder = processor.audio_token
        self.chat_template = template_of(processor)
        self.bos_token, self.eos_token = tokenizer.bos_token, tokenizer.eos_token
        self._takes_audio_parts = True
        shown = self._probe(_ASKING)
        self._takes_audio_parts = self._placeholder in shown
        if not self._takes_audio_parts and self._placeholder not in self._probe(_ASKING):
            has = "no chat template" if self.chat_template is None else "a template without audio"
            fix = f"set processor.chat_template to one that writes {self._placeholder} for a clip"
            raise refusal("bad-option", f"{type(processor).__name__} has {has}", fix=fix)
        forms = (_ANSWER, [{"type": "text", "text": _ANSWER}])
        answers = ({"role": "assistant", "content": content} for content in forms)
        answer = next((each for each in answers if _ANSWER in self._probe(_ASKING, each)), None)
        self._writes_answers = answer is not None
        is_ended = answer is not None and self._ends(answer, stops)
        self._missing_end = "" if is_ended else tokenizer.eos_token or ""

    def apply_chat_template(self, messages: Sequence[Turn], **settings: Any) -> str:
        if messages[-1]["role"] != "assistant":
            return self._render(messages, **settings)
        if self._writes_answers:
            return self._render(messages, **settings) + self._missing_end
        prompt = self._render(messages[:-1], **settings | {"add_generation_prompt": True})
        return prompt + "".join(texts_of(messages[-1])) + self._missing_end

    def _render(self, messages: Sequence[Turn], **settings: Any) -> str:
        if not self._takes_audio_parts:
            messages = list(map(self._as_string, messages))
        settings |= {"chat_template": self.chat_template, "tokenize": False}
        return str(self._tokenizer.apply_chat_template(list(messages), **settings))

    def _as_string(self, turn: Turn) -> Turn:
        if not isinstance(parts := turn.get("content"), list) or HEARD not in parts:
            return turn
        shown = [part for part in parts if is_text(part) or part == HEARD]
        return {**turn, "content": "".join(part.get("text", self._placeholder) for part in shown)}

    def _ends(self, answer: Turn, stops: Collection[str]) -> bool:
        """The next turn's header may be what ends an answer. `find_answers` then adds it."""
        last = self._probe(_ASKING, answer).partition(_ANSWER)[2]
        inner = self._probe(_ASKING, answer, _ASKING).partition(_ANSWER)[2]
        return bool(last.strip()) or first_unit(inner) in stops

    def _probe(self, *turns: Turn) -> str:
        with suppress(Exception):
            return self._render(turns)
        return ""
