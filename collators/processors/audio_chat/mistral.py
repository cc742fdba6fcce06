"""The writer for a processor whose tokenizer is mistral-common's, which has no template.

That tokenizer never reads a special token from text, so chats can be taken apart by their ids.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from collators.audio.probe import noise
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import describe_error
from collators.engine.draft import Draft
from collators.padding.arrays import Array
from collators.processors import chats
from collators.processors.audio_chat.requests import Request, plain_request
from collators.processors.audio_chat.rows import Chat
from collators.processors.audio_chat.writer import Outline, Written, arrays_in, join_features
from collators.processors.text_input import TextInput
from collators.protocols import extractor_of
from collators.text.audio_parts import HEARD, texts_of
from collators.text.messages import Turn

_ASKING = {"role": "user", "content": [HEARD]}


class MistralWriter:
    takes_language = True
    only_for_several: Sequence[str] = ()

    def __init__(self, processor: Any, text: TextInput) -> None:
        self._processor, self._text = processor, text
        self._rate = int(extractor_of(processor).sampling_rate)
        self._stand_in = noise(self._rate // 10)
        self._placeholder = text.tokenizer.convert_tokens_to_ids(processor.audio_token)
        ids = self._ids([_ASKING])
        self._bare = Outline("", ids, np.zeros(len(ids), bool))

    def request(self, prompt: str | None, language: str | None) -> Request:
        if prompt is None:  # That is no chat, but a request of its own kind.
            return Request([_ASKING], {"language": language})
        return plain_request(prompt)

    def outlines(self, draft: Draft, given: Mapping[int, Chat], opened: bool) -> dict[int, Outline]:
        outlines = {}
        for index, chat in given.items():
            with draft.findings.blaming(chat.name, index):
                turns = chats.with_system(draft, self._text, index, chat.turns)
                first = chat.first + len(turns) - len(chat.turns)
                turns = chats.without_last_answer(turns) if opened else turns
                if chat.request and chat.request.variables and turns[0] == _ASKING:
                    ids = self._transcription(turns[1:], chat.request.variables["language"])
                else:
                    ids = self._ids(turns)
                outlines[index] = Outline("", ids, self._answers(ids, turns, first))
        return outlines

    def fill(self, outline: Outline, clips: Sequence[Array]) -> Written:
        counts, features = [], []
        for clip in clips:
            apply = self._processor.apply_chat_template
            output = self._accepted(apply, [_ASKING], clip, return_tensors="pt")[0]
            arrays = arrays_in(output)
            arrays.pop("attention_mask", None)
            counts.append(np.count_nonzero(arrays.pop("input_ids") == self._placeholder))
            features.append(arrays)
        repeats = np.ones(len(outline.ids), np.int64)
        repeats[outline.ids == self._placeholder] = counts
        return Written(np.repeat(outline.ids, repeats), {}, join_features(features))

    def alone(self, clip: Array) -> tuple[Outline, Written]:
        return self._bare, self.fill(self._bare, [clip])

    def _ids(self, turns: list[Turn]) -> Array:
        if any("tool_calls" in turn or turn["role"] == "tool" for turn in turns):
            fix = 'filter these rows out, or pass "input_ids" with "labels"'
            raise refusal(
                "not-text", "tool calls need a Jinja template, and there is none", fix=fix
            )
        apply = self._text.tokenizer.apply_chat_template
        output, is_extended = self._accepted(apply, turns, self._stand_in)
        ids = self._collapsed(output["input_ids"])
        if not is_extended:
            return ids
        if turns[-1]["role"] == "assistant":
            return ids[: np.flatnonzero(ids == self._text.vocabulary.end)[-1] + 1]
        return ids[: self._answer_start(ids, len(ids) - 1)]

    def _accepted(
        self, apply: Callable[..., Any], turns: list[Turn], clip: Array, **options: Any
    ) -> tuple[Any, bool]:
        """Its mode says who must speak last. Also gives whether a turn was added for that."""
        part = {"type": "audio", "base64": self._as_wav(clip)}
        messages = [_message(turn, part) for turn in turns]
        mode = self._text.tokenizer.mode
        last = "assistant" if getattr(mode, "value", mode) == "finetuning" else "user"
        is_extended = turns[-1]["role"] != last
        if is_extended:
            messages.append({"role": last, "content": "."})
        return apply(messages, tokenize=True, return_dict=True, **options), is_extended

    def _transcription(self, answer: list[Turn], language: str | None) -> Array:
        try:
            output = self._processor.apply_transcription_request(
                [self._stand_in],
                model_id="",
                language=language,
                sampling_rate=self._rate,
                format=["wav"],
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        except ValueError as error:
            raise refusal("unknown-language", describe_error(error)[:200]) from error
        ids = self._collapsed(output["input_ids"][0]).tolist()
        for turn in answer:
            spelt = self._text.encoder("".join(texts_of(turn)), add_special_tokens=False)
            ids += [*spelt["input_ids"], self._text.vocabulary.end]
        return np.array(ids, np.int64)

    def _answers(self, ids: Array, turns: list[Turn], first: int) -> Array:
        spoken = [at for at, turn in enumerate(turns) if turn["role"] == "assistant"]
        ends = np.flatnonzero(ids == self._text.vocabulary.end).tolist()
        if len(ends) != len(spoken):
            detail = "the tokenizer joins its answers, so they cannot be found for certain"
            raise refusal("not-text", detail, fix="put a turn of the user's between two answers")
        is_answer = np.zeros(len(ids), bool)
        for at, end in zip(spoken, ends, strict=True):
            is_learnt = at >= first and chats.is_learnt(turns[at])
            is_answer[self._answer_start(ids, end) : end + 1] = is_learnt
        return is_answer

    def _answer_start(self, ids: Array, end: int) -> int:
        return int(np.flatnonzero(np.isin(ids[:end], self._text.vocabulary.special))[-1]) + 1

    def _collapsed(self, given: Any) -> Array:
        """With one placeholder for each run of them."""
        ids = np.asarray(given, np.int64)
        is_repeat = (ids == self._placeholder) & (ids == np.roll(ids, 1))
        return np.asarray(ids[~is_repeat])

    def _as_wav(self, clip: Array) -> str:
        import soundfile

        file = io.BytesIO()
        soundfile.write(file, clip, self._rate, format="WAV", subtype="FLOAT")
        return base64.b64encode(file.getvalue()).decode()


def _message(turn: Turn, audio: dict[str, str]) -> Turn:
    content = turn["content"]
    if isinstance(content, list):
        content = [audio if part == HEARD else part for part in content]
    return {"role": turn["role"], "content": content}
