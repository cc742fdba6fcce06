import pytest
import torch
import transformers

from collators import PreferenceCollator
from tests.chats import TOOLS, assistant, call, learnt, qwen, result, user
from tests.support import CHAT, GPT2, assert_same, processor, warned

END = 50256


def test_preference_batches_equal_trls():
    if transformers.__version__ < "5":
        pytest.skip("trl's current form needs transformers 5")
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    rows = [
        {"prompt_ids": [5, 6], "chosen_ids": [7, END], "rejected_ids": [8, 9, END]},
        {"prompt_ids": [5], "chosen_ids": [9, END], "rejected_ids": [END]},
    ]
    assert_same(PreferenceCollator(processor(GPT2))(rows), DataCollatorForPreference(END)(rows))


def test_preference_finds_the_prompt_in_conversations():
    def chat(answer):
        return [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": answer}]

    batch = PreferenceCollator(processor(CHAT))(
        [{"chosen": chat("Go on."), "rejected": chat("Go away.")}]
    )
    answers = map(torch.masked_select, batch["input_ids"], batch["completion_mask"].bool())
    assert list(map(processor(CHAT).decode, answers)) == [
        "Go on.<|im_end|>\n",
        "Go away.<|im_end|>\n",
    ]


def test_a_preference_prompt_is_neither_doubled_nor_dropped():
    collate = PreferenceCollator(processor(GPT2))
    plain = {"prompt": "Is it so?", "chosen": " Yes", "rejected": " No"}
    repeated = plain | {key: plain["prompt"] + plain[key] for key in ("chosen", "rejected")}
    assert_same(collate([repeated]), collate([plain]))
    assert warned(collate, [{"question": "Why?", "chosen": "a", "rejected": "b"}]) == [
        ("empty-text", "prompt", [0])
    ]
    masked = {
        "prompt_ids": [5],
        "chosen_ids": [6, 7],
        "chosen_attention_mask": [1, 0],
        "rejected_ids": [8],
    }
    assert collate([masked])["input_ids"].tolist() == [[5, 6], [5, 8]]


def test_a_tools_result_is_outside_the_mask_raw_or_prepared():
    row = {
        "prompt": [user("Tide?")],
        "chosen": [call({"place": "Hull"}), result("Ebbing"), assistant("Low.")],
        "rejected": [assistant("High.")],
        "tools": TOOLS,
    }
    tokenizer = qwen("qwen2_5")
    collate = PreferenceCollator(tokenizer)
    called, answered = learnt(collate([row]), tokenizer)
    assert called.startswith("<tool_call>")
    assert "Ebbing" not in called
    assert answered == "Low.<|im_end|>\n"
    assert learnt(collate([row]), tokenizer, 1) == ["High.<|im_end|>\n"]
    assert_same(collate(list(collate.prepare([row]))), collate([row]))


def test_a_sharegpt_pair_equals_one_of_messages():
    collate = PreferenceCollator(processor(CHAT))
    stored = {
        "conversations": [{"from": "human", "value": "Hi"}],
        "chosen": {"from": "gpt", "value": "Yes."},
        "rejected": {"from": "gpt", "value": "No."},
    }
    usual = {"prompt": [user("Hi")], "chosen": [assistant("Yes.")], "rejected": [assistant("No.")]}
    assert_same(collate([stored]), collate([usual]))
