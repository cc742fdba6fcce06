"""A row as a chat, with the audio that each of its places is for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from collators.audio.rows import looks_like_audio
from collators.conventions import CLIP_COLUMNS, TRANSCRIPT_COLUMNS, is_missing_or_empty
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count, listing
from collators.engine.draft import Draft
from collators.engine.spellings import Layout
from collators.processors.audio_chat.requests import Request
from collators.processors.text_input import TextInput
from collators.processors.whisper_prompts import own_setting
from collators.text.audio_parts import (
    MARK,
    Slot,
    clips_in,
    read_marked_turns,
    texts_of,
    with_audio_parts,
    with_texts,
)
from collators.text.encoding import check_text
from collators.text.messages import Turn, holds_messages

Row = Mapping[Any, Any]

CHATS = ("messages", "conversation", "conversations")
PROMPTS = ("prompt", "instruction", "question")
_ANSWERS = (*TRANSCRIPT_COLUMNS, "answer", "response", "output", "completion")
_TAG = "<audio>"  # LLaMA-Factory's and ms-swift's.


class Chat(NamedTuple):
    """What a row says.

    Attributes:
        name, audio_name: The columns that findings about its text and its audio are reported for.
        request: For a row of audio and text, the turns before the answer.
        first: The turns before this one are a prompt, whoever speaks them.
    """

    name: str
    turns: list[Turn]
    first: int
    audio_name: str
    slots: list[Slot]
    request: Request | None = None


@dataclass(frozen=True)
class ChatReader:
    """Reads messages, or else audio with an answer, and perhaps a prompt.

    Attributes:
        request: Makes the turns that ask about one clip, from a prompt and a language.
        placeholder: The token that stands for a clip, which a user may have written by hand.
    """

    text: TextInput
    request: Callable[[str | None, str | None], Request]
    placeholder: str
    audio_column: str | None
    prompt: str | None
    language: str | None

    def audio_name(self, row: Row) -> str | None:
        """The column that is meant to hold the row's audio, be it filled or not."""
        if self.audio_column is not None:
            return self.audio_column if self.audio_column in row else None
        names = [name for name in CLIP_COLUMNS if name in row]
        meant = [name for name in names if "audio" in name or looks_like_audio(row[name])]
        return next((name for name in meant if clips_in(row, name)), next(iter(meant), None))

    def is_plain_text(self, row: Row) -> bool:
        """Whether nothing about the row, or about the options, suggests audio or a chat."""
        if self.audio_column or self.prompt or self.audio_name(row):
            return False
        names = (*CHATS, *PROMPTS, *self.text.columns)
        return not any(holds_messages(row.get(name)) for name in names)

    def layouts(self, draft: Draft, needs_answers: bool) -> dict[Layout, list[int]]:
        """The rows, by the column of their messages or their answer."""
        if named := self.text.columns:
            if len(named) > 2:
                detail = f"text_column names {listing(named)}; this task takes 1 or 2"
                raise refusal("bad-option", detail, fix="join the columns that belong together")
            draft.set_aside(named)
            usual: list[tuple[str, ...]] = [named[-1:]]
        else:
            usual = [CHATS, _ANSWERS if needs_answers else ()]
        tiers = [[(name,) for name in names if name in draft.keys] for names in usual]
        if any(tiers):
            return draft.group("text_column", tiers)
        if needs_answers:
            raise draft.missing(usual[0][0], ["input_ids", *(n for names in usual for n in names)])
        return {("prompt",): list(range(len(draft)))}

    def read(self, draft: Draft, index: int, name: str, needs_answer: bool) -> Chat:
        row = draft.rows[index]
        audio_name = self.audio_name(row)
        clips = clips_in(row, audio_name) if audio_name else []
        draft.set_aside((name, audio_name or name))
        if self._is_chat(name, row.get(name), needs_answer):
            turns, slots = read_marked_turns(row.get(name))
            first = 0
        else:
            prompt = self._prompt(draft, row)
            answer, in_answer = list[Turn](), list[Slot]()
            if needs_answer:
                answer, in_answer = _read_answer(row.get(name))
            else:
                draft.set_aside(_ANSWERS)
            if self._is_request(prompt, clips) and not in_answer:
                self.text.control_tokens.check_one(name, index, [prompt, answer], draft.findings)
                request = self._request_for(draft, row, prompt)
                turns, slots = request.turns, [Slot(clips[0], {})]
                return Chat(name, turns + answer, len(turns), str(audio_name), slots, request)
            turns, slots = self._prompt_turns(draft, prompt, audio_name, clips)
            turns, slots, first = turns + answer, slots + in_answer, len(turns)

        said = [text.replace(self.placeholder, "") for turn in turns for text in texts_of(turn)]
        self.text.control_tokens.check_one(name, index, said, draft.findings)
        if any(slot.audio is not None for slot in slots):
            _check_own_audio(draft, index, slots, audio_name, clips)
            audio_name = name
        else:
            turns, slots = self._placed(turns, slots, clips)
        if any(MARK in "".join(texts_of(turn)) for turn in turns if turn["role"] == "assistant"):
            fix = "move it to the user's turn; these models hear audio, and write only text"
            raise refusal("not-text", "an answer has audio in it", fix=fix)
        return Chat(name, list(map(with_audio_parts, turns)), first, audio_name or name, slots)

    def _is_chat(self, name: str, value: Any, needs_answer: bool) -> bool:
        if name in CHATS:
            return needs_answer or not is_missing_or_empty(value)
        return len(self.text.columns) == 1 and holds_messages(value)

    def _prompt(self, draft: Draft, row: Row) -> Any:
        named = self.text.columns[:-1]
        for name in named or PROMPTS:
            if not is_missing_or_empty(row.get(name)):
                draft.set_aside((name,))
                return row[name]
        if named and self.prompt is None:
            raise refusal("missing-value", "it has no prompt", field=named[0])
        return self.prompt

    def _is_request(self, prompt: Any, clips: list[Any]) -> bool:
        """Whether it is one clip, and the prompt does not say where that goes."""
        if len(clips) != 1 or holds_messages(prompt):
            return False
        return prompt is None or not any(
            at in check_text(prompt) for at in (_TAG, self.placeholder)
        )

    def _request_for(self, draft: Draft, row: Row, prompt: str | None) -> Request:
        draft.set_aside(("language",))
        language = own_setting(row, "language", self.language)
        return self.request(prompt, None if language is None else str(language))

    def _prompt_turns(
        self, draft: Draft, prompt: Any, audio_name: str | None, clips: list[Any]
    ) -> tuple[list[Turn], list[Slot]]:
        if prompt is not None:
            return read_marked_turns(prompt, "user")
        if clips:
            detail = f"it has {count(len(clips), 'clip')}, and no prompt that says what to do"
            raise refusal("missing-column", detail, field="prompt", fix="add one, or pass prompt=")
        if audio_name is None:
            raise draft.missing("audio", [self.audio_column] if self.audio_column else CLIP_COLUMNS)
        raise refusal("missing-value", "it has no audio, and no prompt", field=audio_name)

    def _placed(
        self, turns: list[Turn], places: list[Slot], clips: list[Any]
    ) -> tuple[list[Turn], list[Slot]]:
        """Give each of the row's clips a place: an empty part, a tag, or else the very start."""
        said = _said(turns)
        if clips and not places and _TAG in said:
            turns = list(map(_with_tags_marked, turns))
            places = [Slot(None, {})] * _said(turns).count(MARK)
        elif not places and self.placeholder in said:
            places = [Slot(None, {})] * said.count(self.placeholder)
        elif clips and not places:
            turns, places = _opened_with(turns, len(clips)), [Slot(None, {})] * len(clips)
        if len(places) != len(clips):
            detail = (
                f"it has {count(len(clips), 'clip')}, and {count(len(places), 'place')} for one"
            )
            fix = "give each audio part or tag one clip; name their column with audio_column="
            raise refusal("placeholder-mismatch", detail, fix=fix)
        return turns, [
            place._replace(audio=clip) for place, clip in zip(places, clips, strict=True)
        ]


def _said(turns: list[Turn]) -> str:
    return "".join(text for turn in turns for text in texts_of(turn))


def _read_answer(value: Any) -> tuple[list[Turn], list[Slot]]:
    """An answer that is JSON is what the model is to write."""
    if isinstance(value, str) or not holds_messages(value):
        return [{"role": "assistant", "content": check_text(value)}], []
    return read_marked_turns(value)


def _with_tags_marked(turn: Turn) -> Turn:
    if turn["role"] == "assistant":
        return turn
    return with_texts(turn, [text.replace(_TAG, MARK) for text in texts_of(turn)])


def _opened_with(turns: list[Turn], clips: int) -> list[Turn]:
    at = next(at for at, turn in enumerate([*turns, {"role": ""}]) if turn["role"] != "system")
    if at == len(turns) or turns[at]["role"] != "user":
        return [*turns[:at], {"role": "user", "content": MARK * clips}, *turns[at:]]
    first, *rest = texts_of(turns[at])
    return [*turns[:at], with_texts(turns[at], [MARK * clips + first, *rest]), *turns[at + 1 :]]


def _check_own_audio(
    draft: Draft, index: int, slots: list[Slot], column: str | None, clips: list[Any]
) -> None:
    """The messages bring their audio. Datasets often have the same in a column too."""
    if any(slot.audio is None for slot in slots):
        fix = "put the audio into every part, or into none and all of it into a column"
        raise refusal("missing-value", "an audio part is empty, and others are not", fix=fix)
    own = {_label(slot.audio) for slot in slots}
    if column and not own.issuperset(map(_label, clips)):
        draft.report_unused(index, column, "put it among the messages, whose own audio is used")


def _label(audio: Any) -> Any:
    """Something that two mentions of one clip have in common."""
    if isinstance(audio, Mapping):
        keys = ("path", "array", "bytes")
        return _label(next((audio[key] for key in keys if audio.get(key) is not None), None))
    if isinstance(audio, tuple) and audio:
        return _label(audio[0])
    is_long = isinstance(audio, (bytes, list)) or getattr(audio, "ndim", 0) > 0
    return len(audio) if is_long else str(audio).replace("\\", "/").rpartition("/")[2]
