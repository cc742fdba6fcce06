import numpy as np
import pytest
import torch
import transformers

from collators import CausalLMCollator, CollationError
from collators.sampling import PackedRows
from tests.support import CHAT, GPT2, TEXTS, assert_same, processor, refused, tiny, warned

END = 50256


def learnt(batch, name):
    return [processor(name).decode(row[row != -100]) for row in batch["labels"]]


def test_the_real_end_token_is_a_target_and_padding_is_not():
    rows = [{"input_ids": [5, 6, END]}, {"input_ids": [7, END]}]
    batch = CausalLMCollator(processor(GPT2))(rows)
    assert batch["labels"].tolist() == [[5, 6, END], [7, END, -100]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1], [1, 1, 0]]
    batch = CausalLMCollator(processor(GPT2), padding_side="left")(rows)
    assert batch["labels"].tolist() == [[5, 6, END], [-100, -100, END]]
    assert batch["position_ids"].tolist() == [[0, 1, 2], [0, 0, 1]]


def test_the_users_labels_and_masks_are_kept():
    collate = CausalLMCollator(processor(GPT2))
    for extra in ({"labels": [-100, 6, 7]}, {"completion_mask": [0, 1, 1]}):
        assert collate([{"input_ids": [5, 6, 7], **extra}])["labels"].tolist() == [[-100, 6, 7]]


def test_only_the_completion_is_learnt():
    batch = CausalLMCollator(processor(GPT2))([{"prompt": "2 + 2 =", "completion": " four"}])
    assert learnt(batch, GPT2) == [" four<|endoftext|>"]


def test_only_the_assistants_turns_are_learnt():
    turns = zip(["user", "assistant"] * 2, ["Hi", "Hello.", "Hello?", "Yes."], strict=True)
    messages = [{"role": role, "content": content} for role, content in turns]
    batch = CausalLMCollator(processor(CHAT))([{"messages": messages}])
    assert learnt(batch, CHAT) == ["Hello.<|im_end|>\nYes.<|im_end|>\n"]
    template = processor(CHAT).apply_chat_template(messages, tokenize=False)
    assert processor(CHAT).decode(batch["input_ids"][0]) == template


@pytest.mark.parametrize("name", [GPT2, CHAT])
def test_packed_rows_do_not_attend_to_each_other(name):
    model = tiny(name, "CausalLM", initializer_range=0.5).float().eval()
    collate = CausalLMCollator(processor(name), model.config, padding_free=True)
    rows = sorted(collate.prepare(TEXTS), key=lambda row: -len(row["input_ids"]))
    together = model(**collate(list(PackedRows(rows, 64)))).logits
    alone = torch.cat([model(**collate([row])).logits for row in rows], dim=1)
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)


def test_a_model_that_would_leak_is_refused():
    with pytest.raises(CollationError, match="packed-rows-leak"):
        CausalLMCollator(processor(GPT2), transformers.BloomConfig(), padding_free=True)
    packed = [{"input_ids": [5, 6, 7], "seq_lengths": [2, 1]}]
    assert refused(CausalLMCollator(processor(GPT2)), packed)[0][0] == "packed-rows-leak"


def test_chat_as_pandas_holds_it_or_rendered_already():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes."}]
    collate, text = (
        CausalLMCollator(processor(CHAT)),
        processor(CHAT).apply_chat_template(messages, tokenize=False),
    )
    assert_same(collate([{"messages": np.array(messages)}]), collate([{"messages": messages}]))
    assert learnt(collate([text]), CHAT) == [text]


def test_packing_keeps_boundaries_and_warnings():
    collate = CausalLMCollator(processor(GPT2), padding_free=True)
    rows = [{"input_ids": [[5, 6, 7, 8]], "seq_lengths": [2, 2]}, {"input_ids": [[9, 10]]}]
    assert collate(list(PackedRows(rows, 8)))["position_ids"].tolist() == [[0, 1, 0, 1, 0, 1]]
    shifted = [{"input_ids": [n, n + 1], "label": [n + 1, n + 2]} for n in (5, 15)]
    assert warned(collate, list(PackedRows(shifted, 8)))[0][0] == "labels-already-shifted"
