import json

import numpy as np
import pytest

from collators.text.messages import holds_messages, read_tools, read_turns
from tests.chats import TIDE, TOOLS, assistant, user
from tests.support import refused

CHAT = [user("Hi"), assistant("Yes.")]
FUNCTION = {"name": "tide", "arguments": {"place": "Hull"}}
CALLED = {"role": "assistant", "tool_calls": [{"type": "function", "function": FUNCTION}]}


@pytest.mark.parametrize(
    "stored",
    [
        json.dumps(CHAT),
        np.array(CHAT),
        [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes."}],
        [{"role": "User", "content": "Hi"}, {"role": "Assistant", "content": "Yes."}],
        [user([{"type": "text", "text": "Hi"}]), assistant([{"type": "text", "value": "Yes."}])],
        [user("Hi") | {"tool_calls": None, "name": None}, assistant("Yes.", tool_calls=[])],
    ],
)
def test_each_way_to_store_a_chat_gives_the_same_turns(stored):
    assert holds_messages(stored)
    assert read_turns(stored) == CHAT


def with_arguments(arguments):
    return assistant(None, tool_calls=[{"function": FUNCTION | {"arguments": arguments}}])


@pytest.mark.parametrize(
    "stored",
    [
        {"from": "function_call", "value": json.dumps(FUNCTION)},
        assistant(None, function_call=FUNCTION),
        assistant([{"type": "tool_call", "value": json.dumps(FUNCTION)}]),
        with_arguments('{"place": "Hull"}'),
        with_arguments(json.dumps('{"place": "Hull"}')),
        with_arguments({"place": "Hull", "of_another_row": None}),
    ],
)
def test_each_way_to_store_a_call_gives_decoded_arguments(stored):
    assert read_turns([stored]) == [CALLED]


@pytest.mark.parametrize(
    "message",
    [
        user([{"type": "image"}, {"type": "text", "text": "What is it?"}]),
        user([{"type": "image_url", "image_url": {"url": "cat.png"}}]),
        user("What is it?") | {"images": ["cat.png"]},
        user(5),
        {"content": "Who says so?"},
        assistant("Yes.", weight="heavy"),
        with_arguments("{'place': 'Hull'}"),
    ],
)
def test_what_cannot_be_used_is_refused(message):
    assert refused(read_turns, [message])[0][0] == "not-text"


def test_the_rows_are_left_as_they_were():
    stored = [{"from": "human", "value": "Hi"}, with_arguments('{"place": "Hull"}')]
    before = json.dumps(stored)
    read_turns(stored)
    assert json.dumps(stored) == before


def test_tools_in_json_are_wrapped_as_templates_expect():
    assert read_tools(json.dumps([TIDE]), wraps=False) == TOOLS
    assert read_tools(TOOLS, wraps=True) == TOOLS
    assert read_tools("", wraps=True) == []


def test_a_text_that_is_other_json_is_no_chat():
    assert not holds_messages('[{"name": "Ada"}]')
