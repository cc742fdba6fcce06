"""Chat messages as people store them, in the one form that templates are given."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

import numpy as np

from collators.conventions import is_missing
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.text.encoding import check_text

#: A role and, unless it only calls tools, a content: a string, or a list of parts.
Turn = dict[str, Any]

REASONING = ("reasoning_content", "thinking", "reasoning")
_WEIGHTS = ("weight", "loss_weight", "train")
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function"), "tool"),
    "system": "system",
}
_USUAL_ROLES = frozenset(("user", "assistant", "system"))
_ROLE_AND_CONTENT = itemgetter("role", "content")
_TEXT_PARTS = ("text", "input_text", "output_text")
_MEDIA = ("image", "images", "audio", "audios", "video", "videos")
_ONLY_TEXT = 'filter these rows out; only text is read, and audio by the task "audio-chat"'
_DEEPEST = 32


def holds_messages(value: Any) -> bool:
    """Whether this is a chat or one message, and not a plain text."""
    if not isinstance(value, str):
        return isinstance(value, (list, tuple, Mapping, np.ndarray))
    opening = "".join(value[:40].split())
    has_roles = any(key in value for key in ('"role"', '"from"', "'role'", "'from'"))
    return opening.startswith(('[{"', "[{'")) and has_roles


def read_turns(value: Any, role_of_text: str | None = None) -> list[Turn]:
    """A list of messages, one message, or JSON of them. Plain text needs `role_of_text`."""
    if isinstance(value, str):
        if role_of_text and not holds_messages(value):
            return [{"role": role_of_text, "content": check_text(value)}]
        value = from_json(value, "its messages")
    messages = [value] if isinstance(value, Mapping) else value
    if not isinstance(messages, (list, tuple, np.ndarray)) or not len(messages):
        code = "missing-value" if value is None else "not-text"
        raise refusal(code, f"found {brief(value)}; expected a list of messages")
    if are_plain(plain := list(messages)):
        return cast(list[Turn], plain)
    turns = list(map(_turn_from, messages))
    _name_results(turns)
    return turns


def read_tools(value: Any, wraps: bool) -> list[Any]:
    """Tools as templates take them. ShareGPT and JSON often hold only each one's function."""
    wraps = wraps or isinstance(value, str)
    tools = from_json(value.strip() or "[]", "its tools") if isinstance(value, str) else value
    tools = without_gaps([tools] if isinstance(tools, Mapping) else tools) or []
    if not isinstance(tools, list):
        raise refusal("not-text", f"found {brief(value)}; expected a list of tools")
    tools = [from_json(each, "a tool") if isinstance(each, str) else each for each in tools]
    return [
        {"type": "function", "function": each}
        if wraps and isinstance(each, dict) and "function" not in each
        else each
        for each in tools
    ]


def from_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        detail = f"{what} should be JSON; found {brief(text)}"
        raise refusal("not-text", detail, fix="write it with json.dumps, not str") from None


def without_gaps(value: Any, depth: int = 0) -> Any:
    """Arrow gives each dict the keys of all the others, with None. Templates would write those."""
    if depth > _DEEPEST:
        raise refusal("too-deep", f"it has more than {_DEEPEST} levels")
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, Mapping):
        filled = {key: each for key, each in value.items() if not is_missing(each)}
        return {key: without_gaps(each, depth + 1) for key, each in filled.items()}
    if isinstance(value, (list, tuple)):
        return [without_gaps(each, depth + 1) for each in value]
    return value


def are_plain(messages: Sequence[Any]) -> bool:
    """Whether each has only a usual role and a string. Most chats do, so this is quick."""
    try:
        roles, contents = zip(*map(_ROLE_AND_CONTENT, messages), strict=True)
        "".join(contents).encode()
        return sum(map(len, messages)) == 2 * len(messages) and _USUAL_ROLES.issuperset(roles)
    except (LookupError, TypeError, ValueError):
        return False


def is_text(part: Mapping[str, Any]) -> bool:
    return bool(part["type"] == "text")


def is_empty(turn: Turn) -> bool:
    return "tool_calls" not in turn and not str(turn["content"]).strip()


def _turn_from(message: Any) -> Turn:
    turn = without_gaps(message)
    speaker = _take_speaker(turn, message)
    turn["role"] = _ROLES.get(speaker.lower(), speaker)
    if "content" not in turn and "value" in turn:
        turn["content"] = turn.pop("value")
    if media := [key for key in _MEDIA if turn.get(key)]:
        raise refusal("not-text", f'a message has "{media[0]}"', fix=_ONLY_TEXT)
    calls = _listed(turn.pop("tool_calls", None)) + _listed(turn.pop("function_call", None))
    if speaker.lower() == "function_call":
        calls += _listed(turn.pop("content", None))
    if isinstance(turn.get("content"), list):
        calls += _take_parts(turn)
    if calls:
        turn["tool_calls"] = list(map(_call_from, calls))
    if reasoning := next(filter(None, map(turn.get, REASONING)), None):
        turn.update(dict.fromkeys(REASONING, check_text(reasoning)))
    if not isinstance(turn.get("content"), list) and ("content" in turn or not calls):
        check_text(turn.get("content"))
    if weights := [turn.pop(key) for key in _WEIGHTS if key in turn]:
        turn["weight"] = _checked_weight(weights[0])
    return dict(turn)


def _take_speaker(turn: Any, message: Any) -> str:
    """ShareGPT has "from" where others have "role"."""
    if isinstance(turn, dict):
        speaker = turn.get("role") or turn.pop("from", None)
        if isinstance(speaker, str):
            return speaker
    detail = f'found {brief(message)}; a message is a dict with "role" and "content"'
    raise refusal("not-text", detail, fix='write each as {"role": ..., "content": ...}')


def _listed(calls: Any) -> list[Any]:
    if isinstance(calls, str):
        calls = from_json(calls.strip() or "[]", "a tool call")
    if isinstance(calls, list):
        return calls
    return [calls] if calls else []


def _take_parts(turn: Turn) -> list[Any]:
    """Leave only text in its content, and give the tool calls that were among the parts."""
    texts: list[str] = []
    thoughts: list[str] = []
    calls = []
    for each in turn.pop("content"):
        part = {"text": each} if isinstance(each, str) else each
        kind = part.get("type", "text" if "text" in part else None) if type(part) is dict else None
        if kind not in (*_TEXT_PARTS, *REASONING, "tool_call"):
            detail = f"a message has a part that is no text: {brief(kind or each)}"
            raise refusal("not-text", detail, fix=_ONLY_TEXT)
        value = next((part[key] for key in (kind, "text", "value", "content") if key in part), None)
        if kind == "tool_call":
            calls += _listed(value or part)
        else:
            (thoughts if kind in REASONING else texts).append(check_text(value))
    if thoughts:
        turn[REASONING[0]] = "\n".join(thoughts)
    if len(texts) > 1:
        turn["content"] = [{"type": "text", "text": text} for text in texts]
    elif texts or not calls:
        turn["content"] = "".join(texts)
    return calls


def _call_from(call: Any) -> dict[str, Any]:
    """OpenAI's form, but with arguments that are no longer JSON."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        fix = 'write each as {"name": ..., "arguments": {...}}'
        raise refusal("not-text", f"found the tool call {brief(call)}", fix=fix)
    arguments = function.get("arguments", function.get("parameters", {}))
    for _ in range(2):  # Some corpora have encoded them twice already.
        if isinstance(arguments, str):
            arguments = from_json(arguments.strip() or "{}", "a tool's arguments")
    others = {key: call[key] for key in call if function is not call or key == "id"}
    function = {"name": function["name"], "arguments": arguments}
    return {"type": "function", **others, "function": function}


def _checked_weight(weight: Any) -> float:
    if not (isinstance(weight, (int, float)) and weight >= 0):
        fix = "give it 0 to leave it out of the loss, or 1"
        raise refusal("not-text", f"a message has the weight {brief(weight)}", fix=fix)
    return weight


def _name_results(turns: list[Turn]) -> None:
    """Some templates write a tool's name over its result, which ShareGPT does not state."""
    waiting: list[dict[str, Any]] = []
    for turn in turns:
        if "tool_calls" in turn:
            waiting = [call for call in turn["tool_calls"] if "id" not in call]
        elif waiting and turn["role"] == "tool":
            turn.setdefault("name", waiting.pop(0)["function"]["name"])
