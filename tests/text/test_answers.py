import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import CausalLMCollator, CollationError
from collators.text.answers import by_marks, find_answers
from collators.text.templates import Template
from tests.chats import (
    TEMPLATES,
    TOOLS,
    assistant,
    call,
    learnt,
    qwen,
    result,
    shipped,
    tokenizer_with,
    user,
)
from tests.support import refused, warned

QUIET = ["template-drops", "template-never-stops"]
PLAIN = [user("Heard1"), assistant("Said1."), user("Heard2"), assistant("Said2.")]
THOUGHT = dict.fromkeys(("reasoning_content", "thinking", "reasoning"), "Said0")


def rows_for(arguments):
    used = [user("Heard1"), call(arguments, "Said0"), result("Heard2"), assistant("Said2.")]
    return {
        "plain": {"messages": PLAIN},
        "system": {"messages": [{"role": "system", "content": "Heard0"}, *PLAIN]},
        "reasoning": {"messages": [*PLAIN[:3], assistant("Said2.", **THOUGHT)]},
        "tools": {"messages": [*used, user("Heard3"), assistant("Said3.")], "tools": TOOLS},
    }


def stock_text(tokenizer, row):
    with suppress(Exception):
        return tokenizer.apply_chat_template(
            row["messages"], tools=row.get("tools"), tokenize=False
        )
    return ""


@pytest.mark.parametrize("name", TEMPLATES)
def test_all_that_the_assistant_says_is_learnt_and_nothing_that_it_hears(name):
    tokenizer = shipped(name)
    collate = CausalLMCollator(tokenizer, ignore=QUIET)
    for shape, row in rows_for({"place": "Said9"}).items():
        if shape != "plain" and "Said2" not in stock_text(tokenizer, row):
            continue  # The template itself cannot render it.
        batch = collate([row])
        whole, answers = tokenizer.decode(batch["input_ids"][0]), learnt(batch, tokenizer)
        assert re.findall(r"Said\d", "".join(answers)) == re.findall(r"Said\d", whole), shape
        assert "Said2" in whole
        assert "Heard" not in "".join(answers), shape
        assert not any(answer.rstrip().endswith(".") for answer in answers), "nothing ends it"


@pytest.mark.parametrize("name", ["qwen2_5_training", "llama3_training", "gemma_training"])
def test_the_mask_is_transformers_own_where_a_template_has_markers(name):
    tokenizer = shipped(name)
    theirs = tokenizer.apply_chat_template(
        PLAIN, return_dict=True, return_assistant_tokens_mask=True
    )
    batch = CausalLMCollator(tokenizer, ignore=QUIET)([{"messages": PLAIN}])
    assert batch["input_ids"][0].tolist() == theirs["input_ids"]
    assert (batch["labels"][0] != -100).tolist() == theirs["assistant_masks"]


_WORDS = ["a", "Yes.", " ", "\n", "<think>", "</think>", "é", "[1]", "assistant", "Qzx0Z", "Qw1W"]
_texts = st.lists(st.sampled_from(_WORDS), max_size=4).map("".join)


@given(
    st.sampled_from(["qwen3", "llama3", "gemma", "gptoss", "glm4moe", "phi3"]),
    st.lists(st.tuples(_texts, _texts), min_size=1, max_size=3),
)
def test_a_known_skeleton_gives_what_marking_does(name, exchanges):
    turns = [turn for asked, said in exchanges for turn in (user(asked), assistant(said))]
    template = Template(shipped(name), {})
    quick, proved = find_answers(template, turns), by_marks(template, turns, template.render(turns))
    assert (quick.text, quick.answers) == (proved.text, proved.answers)


def test_an_answer_that_the_user_quotes_is_learnt_only_where_it_is_said():
    turns = [user("Say: Yes."), assistant("Yes."), user("Yes."), assistant("Yes.")]
    batch = CausalLMCollator(qwen("qwen2_5"))([{"messages": turns}])
    assert learnt(batch, qwen("qwen2_5")) == ["Yes.<|im_end|>\n"] * 2


def test_reasoning_and_tool_calls_are_learnt():
    turns = [user("Tide?"), call({"place": "Hull"}), result("Low"), assistant("Low.", **THOUGHT)]
    batch = CausalLMCollator(qwen())([{"messages": turns, "tools": TOOLS}])
    called = json.dumps({"name": "tide", "arguments": {"place": "Hull"}})
    assert learnt(batch, qwen()) == [
        f"<tool_call>\n{called}\n</tool_call><|im_end|>\n",
        "<think>\nSaid0\n</think>\n\nLow.<|im_end|>\n",
    ]


def test_the_next_turns_header_ends_an_answer_that_nothing_else_ends():
    tokenizer = shipped("glm4moe", "<|user|>")
    answers = learnt(CausalLMCollator(tokenizer)([{"messages": PLAIN}]), tokenizer)
    assert [answer[-14:] for answer in answers] == ["Said1.<|user|>", "Said2.<|user|>"]


def test_a_template_that_rewrites_the_answers_is_refused():
    source = "{% for m in messages %}<{{ m.role }}>{{ m.content | reverse }}<end>{% endfor %}"
    collate = CausalLMCollator(tokenizer_with(source))
    assert refused(collate, [{"messages": PLAIN}]) == [("not-text", "messages", [0])]


def test_a_chat_is_rendered_at_most_twice_however_long_it_is():
    tokenizer, renderings = tokenizer_with(qwen().chat_template, "<|im_end|>"), []
    collate, render = CausalLMCollator(tokenizer), tokenizer.apply_chat_template
    rows = [{"messages": [*PLAIN * 20, user("So?"), assistant("So.", **THOUGHT)]}]
    collate(rows)  # The template's habits are learnt once.
    tokenizer.apply_chat_template = lambda *a, **k: renderings.append(a) or render(*a, **k)
    collate(rows)
    assert len(renderings) == 2


def test_an_empty_answer_draws_a_warning_even_where_the_template_skips_it():
    tokenizer = shipped("glm4moe", "<|user|>")
    rows = [{"messages": [user("Heard1"), assistant(""), *PLAIN[2:]]}]
    assert warned(CausalLMCollator(tokenizer), rows) == [("empty-text", "messages", [0])]
    batch = CausalLMCollator(tokenizer, ignore=["empty-text"])(rows)
    assert learnt(batch, tokenizer)[-1] == "\n<think></think>\nSaid2.<|user|>"


def test_a_call_that_the_template_cannot_write_is_named_as_the_cause():
    source = "{% for m in messages %}{{ m.role + m.content }}<end>{% endfor %}"
    turns = [user("Tide?"), call({"place": "Hull"}, content=None)]
    with pytest.raises(CollationError, match="calls a tool"):
        CausalLMCollator(tokenizer_with(source))([{"messages": turns}])
