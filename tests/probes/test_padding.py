import pytest
import torch
import transformers

from collators import CausalLMCollator, ClassificationCollator, PreferenceCollator
from tests import toys
from tests.support import warned

TEXTS = ["5 6 7 8 9", "10 11"]


def classifier(kind, **changes):
    return toys.model(kind, "SEQUENCE_CLASSIFICATION", **changes)


@pytest.mark.parametrize("kind", ["gpt2", "roberta", "bloom"])
def test_padding_on_the_left_keeps_each_models_own_positions(kind):
    model = toys.model(kind, **toys.SHALLOW)
    collate = CausalLMCollator(toys.tokenizer(), model, padding_side="left")
    alone = model(input_ids=torch.tensor([[10, 11, toys.END]])).logits[0]
    assert toys.is_close(model(**collate(TEXTS)).logits[1, -3:], alone)


@pytest.mark.parametrize(
    ("task", "kind", "head", "is_harmed"),
    [
        ("causal-lm", "bart", "CAUSAL_LM", True),
        ("classification", "bert", "SEQUENCE_CLASSIFICATION", True),
        ("classification", "llama", "SEQUENCE_CLASSIFICATION", False),
        ("seq2seq", "bart", "SEQ_TO_SEQ_CAUSAL_LM", True),
        ("seq2seq", "t5", "SEQ_TO_SEQ_CAUSAL_LM", False),
    ],
)
def test_only_harmful_left_padding_is_reported(task, kind, head, is_harmed):
    found = toys.codes(task, toys.model(kind, head), padding_side="left")
    assert found == ["left-padding-encoder"] * is_harmed


@pytest.mark.parametrize("template", ["$A", "$A </s>"])
@pytest.mark.parametrize(("kind", "reads_by_pad_id"), [("llama", True), ("bert", False)])
def test_a_wrong_pad_id_is_reported_where_the_head_reads_by_it(kind, reads_by_pad_id, template):
    model = classifier(kind, **toys.SHALLOW, pad_token_id=3)
    found = toys.codes("classification", model, toys.tokenizer(template))
    assert ("pad-token-unset" in found) == reads_by_pad_id


def test_the_fix_for_a_nested_config_works():
    config = toys.settings("gemma3")
    config.text_config.pad_token_id = 3
    collate, rows = ClassificationCollator(toys.tokenizer(), config), [{"text": "5"}]
    with pytest.warns(match=r"set model.config.get_text_config\(\).pad_token_id = 1"):
        collate(rows)
    config.get_text_config().pad_token_id = 1
    assert warned(collate, rows) == []


def test_a_head_that_reads_the_last_position_needs_left_padding():
    config = transformers.XLNetConfig(vocab_size=200, pad_token_id=toys.PAD)
    assert toys.codes("classification", config) == ["left-padding-needed"]
    assert toys.codes("classification", config, padding_side="left") == []


def test_a_decoder_that_takes_its_padding_to_be_on_the_left_gets_it_there():
    model = toys.model("kolibri1_1", num_hidden_layers=5)
    alone = model(input_ids=torch.tensor([[10, 11, toys.END]])).logits[0]
    batch = CausalLMCollator(toys.tokenizer(), model)(TEXTS)
    assert toys.is_close(model(**batch).logits[1, batch["attention_mask"][1] == 1], alone)
    assert toys.codes("causal-lm", model, padding_side="right") == ["left-padding-needed"]
    pair = {"prompt": "5", "chosen": " 6 7", "rejected": " 8"}
    assert PreferenceCollator(toys.tokenizer(), model)([pair])["attention_mask"][1, 0] == 0


@pytest.mark.parametrize(("width", "code"), [(128, "left-padding-encoder"), (1, "unverified")])
def test_a_miniature_that_is_deaf_to_its_input_clears_nothing(width, code):
    config = transformers.AlbertConfig(vocab_size=200, embedding_size=width)
    assert toys.codes("classification", config, padding_side="left") == [code]


def test_a_router_that_casts_itself_to_its_own_type_can_be_asked():
    model = toys.model("switch_transformers", "SEQ_TO_SEQ_CAUSAL_LM")
    assert toys.codes("seq2seq", model, padding_side="left") == []
