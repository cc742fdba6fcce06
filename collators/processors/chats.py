"""A row's chat with all that belongs to it, and an account of what the template made of it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from collators.conventions import is_missing
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, listing
from collators.engine.draft import Draft
from collators.processors.text_input import TextInput
from collators.text.answers import Rendering, find_answers
from collators.text.conversations import Dialogue
from collators.text.encoding import check_text
from collators.text.messages import (
    Turn,
    from_json,
    holds_messages,
    is_empty,
    read_tools,
    read_turns,
    without_gaps,
)
from collators.text.templates import Template

Row = Mapping[Any, Any]

#: Read only where a row has no text or messages under a more usual name.
OTHER_CHATS = (("conversations",), ("instruction", "output"), ("instruction", "response"))
_SYSTEM = ("system", "system_prompt")
_INPUTS = ("input", "context")  # Alpaca's and Dolly's second half of an instruction.
_VARIABLES = "chat_template_kwargs"
_OF_A_CHAT = (*_SYSTEM, "tools", "functions", "documents", _VARIABLES)
_SPLIT_THE_CHAT = (
    "use a template that keeps it; if only the last answer's reasoning is kept, "
    "make each answer the last of a row of its own"
)


def is_chat(prompt: Any, *answers: Any) -> bool:
    """After a plain prompt, an answer that is JSON is what the model is to write."""
    return holds_messages(prompt) or any(
        holds_messages(each) and not isinstance(each, str) for each in answers
    )


def is_instruction(text: TextInput, names: Sequence[str]) -> bool:
    """Columns that the user named are a prompt and its completion as they are."""
    return names[0] == "instruction" and not text.columns


def instruction_turns(draft: Draft, index: int) -> list[Turn]:
    """An Alpaca row up to its answer."""
    row = draft.rows[index]
    draft.set_aside(("history", *_INPUTS))
    turns = []
    for exchange in _filled(row, "history") or ():
        if not (isinstance(exchange, list) and len(exchange) == 2):
            raise refusal("not-text", f"its history has {brief(exchange)}; expected pairs of texts")
        turns += read_turns(exchange[0], "user") + read_turns(exchange[1], "assistant")
    parts = [row.get("instruction"), *filter(None, (_filled(row, name) for name in _INPUTS))]
    return [*turns, {"role": "user", "content": "\n\n".join(map(check_text, parts))}]


def with_system(draft: Draft, text: TextInput, index: int, turns: list[Turn]) -> list[Turn]:
    """The turns after the system prompt, if the row has a column for that."""
    draft.set_aside(_SYSTEM)
    for name in _SYSTEM:
        if not (system := _filled(draft.rows[index], name)):
            continue
        text.control_tokens.check_one(name, index, system, draft.findings)
        if turns[0]["role"] != "system":
            turns = read_turns(system, "system") + turns
        elif turns[0].get("content") != system:
            fix = "keep one system prompt; the one among the messages is used"
            draft.report_unused(index, name, fix)
    return turns


def is_learnt(turn: Turn) -> bool:
    return turn["role"] == "assistant" and bool(turn.get("weight", 1))


def without_last_answer(turns: list[Turn]) -> list[Turn]:
    turns = list(turns)
    while len(turns) > 1 and turns[-1]["role"] == "assistant":
        del turns[-1]
    return turns


class RowChat:
    """Renders the chats of one row.

    Args:
        name: The column that findings are reported for.
        renderer: What applies the template, if not the tokenizer.
        variables: For the template, unless the row has its own.
    """

    def __init__(
        self,
        draft: Draft,
        text: TextInput,
        index: int,
        name: str,
        renderer: Any = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self._draft, self._text, self._index, self._name = draft, text, index, name
        self._row = draft.rows[index]
        draft.set_aside(_OF_A_CHAT)
        self._of_processor = variables or {}
        settings = {**self._of_processor, **self._settings()}
        self._template = Template(text.tokenizer if renderer is None else renderer, settings)

    def answered(self, turns: list[Turn], first: int = 0) -> Dialogue:
        """The assistant's turns from `first` on are answers, unless their weight is 0."""
        whole = self._whole(turns)
        first += len(whole) - len(turns)
        learnt = {at for at, turn in enumerate(whole) if at >= first and is_learnt(turn)}
        rendering = find_answers(self._template, whole)
        self._read_back(rendering, whole, learnt)
        spans = [(start, stop) for turn, start, stop in rendering.answers if turn in learnt]
        return Dialogue(rendering.text, spans, is_chat=True)

    def opened(self, turns: list[Turn]) -> str:
        """The chat without its last answer, ready for the assistant to speak."""
        return self._template.render(self._whole(without_last_answer(turns)), opened=True)

    def _whole(self, turns: list[Turn]) -> list[Turn]:
        turns = with_system(self._draft, self._text, self._index, turns)
        return self._text.abridge_row(self._draft, self._index, turns)

    def _settings(self) -> dict[str, Any]:
        row = self._row
        if row.keys().isdisjoint(_OF_A_CHAT):
            return {}
        settings = dict(self._variables())
        tools = _filled(row, "tools") or _filled(row, "functions") or settings.pop("tools", None)
        is_bare = "conversations" in row or "functions" in row
        if tools := read_tools(tools, wraps=is_bare):
            settings["tools"] = tools
        if documents := _filled(row, "documents"):
            is_json = isinstance(documents, str)
            settings["documents"] = from_json(documents, "its documents") if is_json else documents
        return settings

    def _variables(self) -> Mapping[str, Any]:
        given = _filled(self._row, _VARIABLES) or {}
        variables = from_json(given, _VARIABLES) if isinstance(given, str) else given
        if not isinstance(variables, Mapping):
            raise refusal("not-text", f"{_VARIABLES} is {brief(given)}; expected a dict")
        # Among these is "chat_template", by which a row could bring code of its own.
        reserved = inspect.signature(self._text.tokenizer.apply_chat_template).parameters
        if taken := [key for key in variables if key in reserved and key not in _OF_A_CHAT]:
            detail = f"{_VARIABLES} has {listing(taken)}, which is no variable of the template"
            raise refusal("not-text", detail, fix="remove it from the rows")
        return variables

    def _read_back(self, rendering: Rendering, turns: list[Turn], learnt: set[int]) -> None:
        shown = {answer.turn for answer in rendering.answers}
        for piece in rendering.dropped:
            role = turns[piece.turn]["role"]
            # Templates leave out the reasoning of answers that are only context, by design.
            if piece.text and (piece.turn in learnt or piece.turn not in shown):
                detail = f"it lacks {brief(piece.text)}, of turn {piece.turn} ({brief(role)})"
                self._add("template-drops", detail, _SPLIT_THE_CHAT if piece.turn in shown else "")
                break
        for at in learnt:
            turn = turns[at]
            if (weight := turn.get("weight", 1)) != 1:
                detail = f"turn {at} has the weight {weight}, and counts as any other"
                self._add("column-unused", detail, "use weights of 0 and 1, or a loss of your own")
            if is_empty(turn):
                self._add("empty-text", f"turn {at} has no words")
        if self._template.settings:
            self._check_settings(rendering.text)
        self._draft.once("stops", self._check_stops)

    def _check_settings(self, text: str) -> None:
        template = self._template
        functions = [each for each in template.settings.get("tools", ()) if isinstance(each, dict)]
        names = [each.get("function", each).get("name") for each in functions]
        shown = text if "tools" in template.names else ""  # A call has a tool's name too.
        if unshown := [name for name in names if isinstance(name, str) and name not in shown]:
            self._add("template-drops", f"it lacks the tools {listing(unshown)}")
        known = (*template.names, "tools", *self._of_processor)
        if unread := [key for key in template.settings if key not in known]:
            detail = f"the chat template has no variable {listing(unread)}"
            self._add("column-unused", detail, "use a template that has it, or remove it")

    def _check_stops(self) -> None:
        habits, stops = self._template.habits, self._text.stop_tokens()
        written = habits.last_ending if habits.last_ending.strip() else habits.ending
        if stops and not any(stop in written for stop in stops):
            ending = brief(written.strip()) if written.strip() else "nothing"
            detail = f"it ends an answer with {ending}, and generation stops at {listing(stops)}"
            self._draft.findings.add("template-never-stops", None, None, detail)

    def _add(self, code: str, detail: str, fix: str = "") -> None:
        self._draft.findings.add(code, self._name, self._index, detail, fix)


def _filled(row: Row, name: str) -> Any:
    value = row.get(name)
    return None if is_missing(value) else without_gaps(value)
