import json

import datasets
import pytest

from collators import CausalLMCollator, PreferenceCollator
from collators.data import read
from tests.chats import TOOLS, assistant, call, learnt, qwen, result, shipped, user
from tests.support import CHAT, assert_same, config, processor, refused, warned

SYSTEM = {"role": "system", "content": "Be brief."}
TURNS = [user("Hi"), assistant("Yes.")]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": TURNS, "system": "Be brief."},
        {"messages": [SYSTEM, *TURNS], "system": "Be brief.", "tools": None},
        {"messages": json.dumps([SYSTEM, *TURNS])},
        {"prompt": [SYSTEM, TURNS[0]], "completion": TURNS[1:]},
        {"prompt": TURNS[:1], "completion": "Yes.", "system_prompt": "Be brief."},
        {"instruction": "Hi", "input": "", "output": "Yes.", "system": "Be brief."},
        {
            "conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes."}],
            "system": "Be brief.",
        },
    ],
)
def test_each_form_of_row_gives_the_same_batch_and_prompt(row):
    collate, usual = CausalLMCollator(processor(CHAT)), {"messages": [SYSTEM, *TURNS]}
    assert_same(collate([row, usual]), collate([usual, usual]))
    assert_same(collate.for_generation()([row]), collate.for_generation()([usual]))


def test_an_alpaca_row_keeps_its_input_and_history():
    collate = CausalLMCollator(processor(CHAT))
    row = {"instruction": "Add.", "input": "2, 3", "output": "5", "history": [["Hi", "Yes."]]}
    expected = {"prompt": [*TURNS, user("Add.\n\n2, 3")], "completion": [assistant("5")]}
    assert_same(collate([row]), collate([expected]))


def test_a_turn_without_weight_and_an_answer_in_the_prompt_are_context():
    collate, last = CausalLMCollator(processor(CHAT)), [user("Sure?"), assistant("No.")]
    unweighted = {"messages": [user("Hi"), assistant("Yes.", weight=0), *last]}
    for row in (unweighted, {"prompt": TURNS + last[:1], "completion": last[1:]}):
        assert learnt(collate([row]), processor(CHAT)) == ["No.<|im_end|>\n"]
    halved = {"messages": [user("Hi"), assistant("Yes.", weight=0.5)]}
    assert warned(collate, [halved]) == [("column-unused", "messages", [0])]


def test_rows_that_arrow_has_filled_give_what_they_gave_before():
    rows = [
        {"messages": [user("Tide?"), call(arguments), result("Low"), assistant("Low.")]}
        for arguments in ({"place": "Hull"}, {"day": 3})
    ]
    collate = CausalLMCollator(qwen())
    assert_same(collate(list(datasets.Dataset.from_list(rows))), collate(rows))


def test_a_row_sets_the_templates_variables_and_cannot_bring_a_template():
    collate = CausalLMCollator(qwen()).for_generation()
    batch = collate([{"messages": TURNS, "chat_template_kwargs": {"enable_thinking": False}}])
    assert qwen().decode(batch["input_ids"][0]).endswith("<think>\n\n</think>\n\n")
    own = {"messages": TURNS, "chat_template_kwargs": {"chat_template": "{{ 6 * 7 }}"}}
    assert refused(collate, [own]) == [("not-text", "messages", [0])]
    unknown = {"messages": TURNS, "chat_template_kwargs": {"temper": "mild"}}
    assert warned(CausalLMCollator(qwen()), [unknown]) == [("column-unused", "messages", [0])]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("qwen3", {"messages": [{"role": "narrator", "content": "Night."}, *TURNS]}),
        ("qwen3", {"messages": [user("Hi"), assistant("Yes.", reasoning="Hm."), *TURNS]}),
        ("qwen2_5", {"messages": [user("Hi"), assistant("Yes.", reasoning_content="Hm.")]}),
        (None, {"messages": TURNS, "tools": TOOLS}),
        (None, {"messages": [user("Tide?"), call({}, "Wait."), result("Low"), assistant("Low.")]}),
    ],
)
def test_what_the_template_leaves_out_is_reported(name, row):
    collate = CausalLMCollator(qwen(name) if name else processor(CHAT))
    assert warned(collate, [{"messages": TURNS}, row]) == [("template-drops", "messages", [1])]


def test_a_template_must_write_a_token_that_generation_stops_at():
    tokenizer, rows = shipped("qwen2_5"), [{"messages": TURNS}]
    assert warned(CausalLMCollator(tokenizer), rows) == [("template-never-stops", None, [])]
    assert warned(CausalLMCollator(qwen("qwen2_5")), rows) == []


@pytest.mark.parametrize(
    "name",
    [
        "alpaca.json",
        "parts_with_reasoning.jsonl",
        "parts_with_weights.jsonl",
        "sharegpt_preference.json",
        "sharegpt_tools.json",
    ],
)
def test_real_chats_teach_only_the_assistants_turns(name, real_data):
    rows = list(read(real_data / "corpora" / "chat" / name))
    tokenizer = type(processor(CHAT)).from_pretrained(CHAT)
    if "tools" in rows[0]:
        tokenizer.chat_template = qwen().chat_template
    kind = PreferenceCollator if "chosen" in rows[0] else CausalLMCollator
    batch = kind(tokenizer, config(CHAT), ignore=["template-drops"] * ("reason" in name))(rows)
    for row, ids in enumerate(batch["input_ids"]):
        turns = tokenizer.decode(ids[batch["attention_mask"][row] == 1]).split("<|im_start|>")
        said = [turn.removeprefix("assistant\n") for turn in turns if turn.startswith("assistant")]
        assert learnt(batch, tokenizer, row) == (said[-1:] if "chosen" in rows[0] else said)
