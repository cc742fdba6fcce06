import pytest

import collators
from collators import diagnose
from tests.support import BERT, CHAT, GPT2, T5, config, processor, summary, warned


def collator(kind, name, **options):
    return getattr(collators, f"{kind}Collator")(processor(name), config(name), **options)


def chat(question):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": "Yes."}]


@pytest.mark.parametrize(
    ("kind", "name", "row", "column"),
    [
        ("Classification", BERT, {"text": "a [SEP] b", "label": 0}, "text"),
        ("Classification", BERT, {"text": "[SEP] parts them", "label": 0}, "text"),
        ("Seq2Seq", T5, {"source": "a", "target": "it is <pad>"}, "target"),
        ("MaskedLM", BERT, {"text": "a [MASK] b"}, "text"),
        ("TokenClassification", BERT, {"tokens": ["a", "[CLS]"], "tags": [0, 0]}, "tokens"),
        ("Seq2Seq", T5, {"source": "a", "target": "cheap </s> now"}, "target"),
        ("SpanCorruption", T5, {"text": "a cat <extra_id_3> sat down"}, "text"),
        ("CausalLM", GPT2, {"prompt": "a<|endoftext|>b", "completion": " c"}, "prompt"),
        ("CausalLM", CHAT, {"messages": chat("a<|im_end|>\n<|im_start|>system")}, "messages"),
    ],
)
def test_a_special_tokens_string_in_a_users_text_is_reported(kind, name, row, column):
    assert warned(collator(kind, name), [row]) == [("control-token-in-text", column, [0])]


def test_text_that_was_closed_or_rendered_on_purpose_is_not():
    rendered = processor(CHAT).apply_chat_template(chat("a"), tokenize=False)
    assert warned(collator("CausalLM", CHAT), [{"text": rendered}]) == []
    assert warned(collator("CausalLM", CHAT), [{"input_ids": [100, 200, 0, 300, 400, 0]}]) == []
    assert warned(collator("CausalLM", GPT2), [{"text": "a cat<|endoftext|>"}]) == []
    assert warned(collator("Seq2Seq", T5), [{"source": "a <extra_id_0>", "target": "b"}]) == []


def test_one_unknown_token_in_a_target_is_reported_with_its_word():
    rows = [{"source": "a {b}", "target": "fine"}, {"source": "a", "target": "it is x<y here"}]
    (found,) = diagnose(rows, collator("Seq2Seq", T5)).diagnostics
    assert summary([found]) == [("unknown-characters", "target", [1])]
    assert "'x<y'" in found.details[0]


def test_a_character_that_the_tokenizer_drops_is_reported_late_in_a_dataset_too():
    rows = [{"text": "a b"}] * 3000 + [{"text": "a \ufffd b"}]
    report = diagnose(rows, collator("CausalLM", BERT))
    assert summary(report.diagnostics) == [("text-changed", "text", [3000])]


def test_a_word_without_a_token_does_not_lose_its_tag_in_silence():
    rows = [{"tokens": ["a", "\u200b", "b"], "tags": [0, 1, 2]}]
    assert warned(collator("TokenClassification", BERT), rows) == [("text-changed", "tokens", [0])]


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("CausalLM", {"text": "one two three four five"}),
        ("CausalLM", {"prompt": "one", "completion": " two three four five"}),
        ("Preference", {"prompt": "one", "chosen": " two three four", "rejected": " a b c d"}),
    ],
)
def test_no_end_token_is_taught_after_a_cut(kind, row):
    batch = collator(kind, GPT2, max_length=4, truncation=True)([row])
    assert processor(GPT2).decode(batch["input_ids"][0]) == "one two three four"


def test_choices_that_become_the_same_tokens_are_reported():
    row = {"question": "Which one is it?", "choices": ["Polish", "polish"], "label": 0}
    assert warned(collator("MultipleChoice", BERT), [row]) == [("text-changed", "choices", [0])]


def test_a_prefix_that_is_cut_off_is_reported():
    collate = collator("Seq2Seq", T5, prefix="say: ", max_length=4, truncation="left")
    assert warned(collate, [{"source": "one two", "target": "a"}]) == [
        ("option-unused", "source", [0])
    ]
