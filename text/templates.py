"""A tokenizer's chat template, and its habits, which are learnt by rendering small chats."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from collators.diagnostics.errors import raise_if_shortage, refusal
from collators.diagnostics.wording import describe_error
from collators.protocols import Tokenizer
from collators.text.messages import Turn, are_plain, is_text

TAG = r"<[^<>\s]{1,60}>"
# Texts are compared in these units, since two different tags often start alike.
_UNIT = re.compile(rf"{TAG}|\[[^\[\]\s]{{1,60}}\]|\w+|.", re.DOTALL)
_MOST_TEMPLATES = 256

# The probes' texts. No template writes such words itself.
_ASKED, _ANSWERED, _AGAIN, _ARGUMENT, _RESULT = (
    "Qzask",
    "Qzanswer",
    "Qzagain",
    "Qzvalue",
    "Qzresult",
)
_KEY = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
_LOOK = {"name": "look", "description": "Looks.", "parameters": _KEY | {"required": ["key"]}}
_TOOLS = [{"type": "function", "function": _LOOK}]
_CALL_ID = "abcdefghi"


class Opening(NamedTuple):
    """What comes before an answer: the end of the turn before, and the generation prompt."""

    closer: str
    prompt: str


@dataclass
class Habits:
    """What a template takes, and what it writes around an answer.

    Attributes:
        openings: By whether a tool spoke last.
        ending, call_ending: What ends an answer in the middle of a chat, and one that calls tools.
        last_ending: All that follows a chat's last answer.
        always_opens: It writes the generation prompt even after that answer.
        skeletons: Kept here for `answers`, by the roles of a chat.
    """

    takes_strings: bool = True
    takes_parts: bool = False
    takes_arguments: bool = True
    needs_content: bool = False
    openings: dict[bool, Opening] = field(default_factory=dict)
    ending: str = ""
    call_ending: str = ""
    last_ending: str = ""
    always_opens: bool = False
    skeletons: dict[tuple[str, ...], Any] = field(default_factory=dict)


# Not on a collator, whose hash must not change with use.
_known: dict[tuple[Any, ...], Habits] = {}


class Template:
    """Renders chats with one row's `settings`: its tools, documents and template variables."""

    def __init__(self, tokenizer: Tokenizer, settings: Mapping[str, Any]) -> None:
        if not (source := getattr(tokenizer, "chat_template", None)):
            detail = "it holds messages, and the tokenizer has no chat template"
            fix = 'set tokenizer.chat_template, or pass "prompt" and "completion" as strings'
            raise refusal("not-text", detail, fix=fix)
        self.source, self.settings, self._tokenizer = str(source), settings, tokenizer
        self._variables = {key: each for key, each in settings.items() if key != "documents"}
        if "tools" in settings:
            self._variables["tools"] = _TOOLS
        edges = tokenizer.bos_token, tokenizer.eos_token
        key = (type(tokenizer), self.source, *edges, repr(self._variables))
        if (habits := _known.get(key)) is None:
            self.habits = habits = Habits()
            self._learn_forms()
            self._learn_edges()
            if len(_known) >= _MOST_TEMPLATES:
                _known.clear()
            _known[key] = habits
        self.habits = habits

    @property
    def names(self) -> list[str]:
        """Every word in its source. A variable that is not among them can have no effect."""
        return _words_in(self.source)

    def render(self, turns: Sequence[Turn], opened: bool = False) -> str:
        try:
            return self._render(turns, opened, self.settings)
        except Exception as error:
            raise_if_shortage(error)
            fix = "change the chat as the template asks, or use a template that takes it"
            detail = f"the chat template fails on it ({describe_error(error)})"
            if "tool_calls" not in self.names and any("tool_calls" in turn for turn in turns):
                detail = "the assistant calls a tool, and the chat template cannot write that"
                fix = "set tokenizer.chat_template to one with tools, or filter these rows out"
            raise refusal("step-failed", detail, fix=fix) from error

    def _render(self, turns: Sequence[Turn], opened: bool, settings: Mapping[str, Any]) -> str:
        is_ready = self.habits.takes_strings and are_plain(turns)
        messages = turns if is_ready else list(map(self._adapted, turns))
        options = {**settings, "tokenize": False, "add_generation_prompt": opened}
        return str(self._tokenizer.apply_chat_template(messages, **options))

    def _adapted(self, turn: Turn) -> Turn:
        habits, message = self.habits, dict(turn)
        if habits.needs_content:
            message.setdefault("content", "")
        content = message.get("content")
        if isinstance(content, list) and not habits.takes_parts and all(map(is_text, content)):
            message["content"] = "\n".join(part["text"] for part in content)
        elif isinstance(content, str) and not habits.takes_strings:
            message["content"] = _as_parts(content)
        if "tool_calls" in turn and not habits.takes_arguments:
            message["tool_calls"] = list(map(_with_json_arguments, turn["tool_calls"]))
        return message

    def _probe(self, *turns: Turn, opened: bool = False, **settings: Any) -> str:
        """Nothing, if the template cannot render it."""
        with suppress(Exception):
            return self._render(turns, opened, self._variables | settings)
        return ""

    def _learn_forms(self) -> None:
        habits = self.habits
        habits.takes_parts = True
        in_parts = self._probe(_user(_as_parts(_ASKED)), _assistant(_as_parts(_ANSWERED)))
        if re.search("['\"]text['\"]", in_parts):  # It has printed the list.
            in_parts = ""
        in_strings = self._probe(_user(_ASKED), _assistant(_ANSWERED))
        # A speech recogniser's template may leave out either text, in whatever form it comes.
        of_parts, of_strings = (
            {word for word in (_ASKED, _ANSWERED) if word in each}
            for each in (in_parts, in_strings)
        )
        habits.takes_parts = bool(of_parts) and of_parts >= of_strings
        habits.takes_strings = of_strings >= of_parts or not habits.takes_parts
        called = self._probe(_user(_ASKED), _call() | {"content": ""}, tools=_TOOLS)
        habits.takes_arguments = _ARGUMENT in called and "{'key'" not in called
        with_empty, without = (
            _after(self._probe(_user(_ASKED), _call() | content, tools=_TOOLS), _ARGUMENT)
            for content in ({"content": ""}, {})
        )
        # Without a content, a template may fail, or leave the turn without its end.
        habits.needs_content = len(with_empty) > len(without)

    def _learn_edges(self) -> None:
        habits, asked, answered = self.habits, _user(_ASKED), _assistant(_ANSWERED)
        habits.openings[False] = opening = self._opening_after([asked], _ASKED)
        habits.last_ending = last = _after(self._probe(asked, answered), _ANSWERED)
        inner = _after(self._probe(asked, answered, _user(_AGAIN)), _ANSWERED, _AGAIN)
        shared = shared_start(last, inner)
        habits.always_opens = last == "".join(opening) and last != shared and bool(shared.strip())
        # Where the two have nothing in common, the first thing after the answer must end it.
        habits.ending = shared if shared.strip() and not habits.always_opens else first_unit(inner)

        result = {"role": "tool", "name": "look", "tool_call_id": _CALL_ID, "content": _RESULT}
        turns = [asked, _call(), result]
        after_tool = self._opening_after(turns, _RESULT, tools=_TOOLS)
        habits.openings[True] = after_tool if any(after_tool) else opening
        last_call = _after(self._probe(*turns[:2], tools=_TOOLS), _ARGUMENT)
        inner = _after(self._probe(*turns, tools=_TOOLS), _ARGUMENT, _RESULT)
        shared = shared_start(last_call, inner)
        if habits.ending.strip() in shared or not inner:
            habits.call_ending = habits.ending
        elif shared == last_call and shared.strip() and last.strip():
            habits.call_ending = units(shared.rstrip())[-1]
        else:
            habits.call_ending = first_unit(inner[len(shared) :])

    def _opening_after(self, turns: list[Turn], mark: str, **settings: Any) -> Opening:
        opened = _after(self._probe(*turns, opened=True, **settings), mark)
        closer = shared_start(opened, _after(self._probe(*turns, **settings), mark))
        return Opening(closer, opened[len(closer) :])


@lru_cache(maxsize=16)
def _words_in(source: str) -> list[str]:
    return sorted(set(re.findall(r"\w+", source)))


def units(text: str) -> list[str]:
    return _UNIT.findall(text)


def first_unit(text: str) -> str:
    found = _UNIT.match(text.lstrip())
    return found[0] if found else ""


def shared_start(one: str, other: str) -> str:
    pairs = zip(units(one), units(other), strict=False)
    return "".join(unit for unit, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _after(text: str, mark: str, until: str | None = None) -> str:
    rest = text.partition(mark)[2]
    return rest if until is None else rest.partition(until)[0]


def _as_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _with_json_arguments(call: Mapping[str, Any]) -> dict[str, Any]:
    arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return {**call, "function": {**call["function"], "arguments": arguments}}


def _user(content: Any) -> Turn:
    return {"role": "user", "content": content}


def _assistant(content: Any) -> Turn:
    return {"role": "assistant", "content": content}


def _call() -> Turn:
    function = {"name": "look", "arguments": {"key": _ARGUMENT}}
    return {
        "role": "assistant",
        "tool_calls": [{"id": _CALL_ID, "type": "function", "function": function}],
    }
