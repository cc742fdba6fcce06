"""The writer for a processor that has a Jinja template, as nearly all do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from collators.audio.probe import noise, repeatable
from collators.engine.draft import Draft
from collators.padding.arrays import Array
from collators.processors.audio_chat import requests
from collators.processors.audio_chat.renderer import Renderer
from collators.processors.audio_chat.requests import Request
from collators.processors.audio_chat.rows import Chat
from collators.processors.audio_chat.writer import Outline, Written, arrays_in, join_features
from collators.processors.chats import RowChat
from collators.processors.next_tokens import encode_dialogues
from collators.processors.text_input import TextInput
from collators.protocols import extractor_of
from collators.text.audio_parts import texts_of
from collators.text.conversations import NO_DIALOGUE, Dialogue


class TemplatedWriter:
    """Learns the processor's habits by running it on noise."""

    def __init__(self, processor: Any, text: TextInput) -> None:
        self._processor, self._text = processor, text
        self._rate = int(extractor_of(processor).sampling_rate)
        self._renderer = Renderer(processor, text.stop_tokens())
        self._options = requests.request_options(processor)
        self.takes_language = "language" in self._options

        prompt = self._renderer.apply_chat_template(requests.plain_request("").turns)
        ids = np.array(text.encoder(prompt, add_special_tokens=False)["input_ids"], np.int64)
        self._bare = Outline(prompt, ids, np.zeros(len(ids), bool))
        clip = noise(self._rate)
        with repeatable():
            one, two = self._process(prompt, [clip]), {}
            with suppress(ValueError):
                two = self._process(2 * prompt, [clip, clip])
        self._takes_several = bool(two)
        #: Phi-4 gives its mask only where there are two clips.
        self.only_for_several: Sequence[str] = [key for key in two if key not in one]
        shape = one.pop("input_ids").shape
        self._types = [key for key in one if one[key].shape == shape and key != "attention_mask"]
        # A processor may open a text with the tokenizer's start token, where a template has none.
        opening, filled = text.vocabulary.opening, self.fill(self._bare, [clip]).ids
        is_added = tuple(filled[: len(opening)]) == opening != tuple(ids[: len(opening)])
        self._opening = np.array(opening if is_added else (), np.int64)

    def request(self, prompt: str | None, language: str | None) -> Request:
        if self._options and (prompt is None or "prompt" in self._options):
            return requests.own_request(self._processor, prompt, language)
        return requests.plain_request(requests.TRANSCRIBE if prompt is None else prompt)

    def outlines(self, draft: Draft, chats: Mapping[int, Chat], opened: bool) -> dict[int, Outline]:
        dialogues = [NO_DIALOGUE] * len(draft)
        for index, chat in chats.items():
            with draft.findings.blaming(chat.name, index):
                dialogues[index] = self._dialogue(draft, index, chat, opened)
        name = next((chat.name for chat in chats.values()), "messages")
        encoded = encode_dialogues(draft, self._text, name, dialogues, None)
        return {
            index: Outline(dialogues[index].text, np.array(ids, np.int64), is_answer)
            for index, (ids, is_answer) in enumerate(encoded)
            if index in chats and draft.findings.is_sound(index)
        }

    def fill(self, outline: Outline, clips: Sequence[Array]) -> Written:
        if not clips:
            ids = np.append(self._opening, outline.ids)
            return Written(ids, {key: np.zeros_like(ids) for key in self._types}, {})
        if self._takes_several or len(clips) == 1:
            return self._written(outline.text, clips)
        # The model takes several clips, though its processor does not.
        placeholder = self._processor.audio_token
        before, *rest = outline.text.split(placeholder)
        texts = [before + placeholder + rest[0], *(placeholder + each for each in rest[1:])]
        pieces = [
            self._written(text, [clip], goes_on=at > 0)
            for at, (text, clip) in enumerate(zip(texts, clips, strict=True))
        ]
        return Written(
            np.concatenate([each.ids for each in pieces]),
            {key: np.concatenate([each.types[key] for each in pieces]) for key in self._types},
            join_features([each.features for each in pieces]),
        )

    def alone(self, clip: Array) -> tuple[Outline, Written]:
        return self._bare, self.fill(self._bare, [clip])

    def _dialogue(self, draft: Draft, index: int, chat: Chat, opened: bool) -> Dialogue:
        request = chat.request or Request([])
        row = RowChat(draft, self._text, index, chat.name, self._renderer, request.variables)
        if opened:
            return Dialogue(row.opened(chat.turns) + request.prefill, [], is_chat=True)
        if not request.prefill:
            return row.answered(chat.turns, chat.first)
        *prompt, answer = chat.turns
        answer = {**answer, "content": request.prefill + "".join(texts_of(answer))}
        dialogue = row.answered([*prompt, answer], chat.first)
        spans = [
            (dialogue.text.index(request.prefill, start) + len(request.prefill), stop)
            for start, stop in dialogue.answers
        ]
        return dialogue._replace(answers=spans)

    def _written(self, text: str, clips: Sequence[Array], goes_on: bool = False) -> Written:
        output = self._process(text, clips, goes_on)
        if self.only_for_several and len(clips) == 1:
            doubled = self._process(2 * self._bare.text, [*clips, *clips])
            output |= {key: doubled[key][: len(doubled[key]) // 2] for key in self.only_for_several}
        output.pop("attention_mask", None)
        ids = output.pop("input_ids")[0]
        return Written(ids, {key: output.pop(key)[0] for key in self._types}, output)

    def _process(
        self, text: str, clips: Sequence[Array], goes_on: bool = False
    ) -> dict[str, Array]:
        # Given flat, these options would reach the extractor too, and cut the audio.
        for_text = {"padding": False, "truncation": False}
        if goes_on or text.startswith(self._text.tokenizer.bos_token or "\0"):
            for_text["add_special_tokens"] = False
        output = self._processor(
            text=[text],
            audio=[np.array(clip) for clip in clips],  # Some extractors add dither in place.
            sampling_rate=self._rate,
            return_tensors="pt",
            text_kwargs=for_text,
        )
        return arrays_in(output)
