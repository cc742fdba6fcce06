"""Each name and option of transformers' collators works here, or the docs say why not."""

import inspect

import pytest
import transformers
from transformers.data import data_collator

import collators
from tests.support import BERT, GPT2, ROOT, T5, assert_same, processor, refused

PAGE = (ROOT / "docs" / "migrating.md").read_text()
COUNTERPARTS = {
    "DataCollatorWithPadding": ("Classification", BERT, {}),
    "DataCollatorForTokenClassification": ("TokenClassification", BERT, {}),
    "DataCollatorForMultipleChoice": ("MultipleChoice", BERT, {}),
    "DataCollatorForSeq2Seq": ("Seq2Seq", T5, {}),
    "DataCollatorForLanguageModeling": ("MaskedLM", BERT, {}),
    "DataCollatorWithFlattening": ("CausalLM", GPT2, {"padding_free": True}),
}
ROWS = [{"input_ids": [5, 6, 7]}, {"input_ids": [8, 9]}]


def test_every_stock_collator_is_named():
    names = [name for name in dir(data_collator) if "datacollator" in name.lower().replace("_", "")]
    assert [name for name in names if f"`{name}" not in PAGE] == []


@pytest.mark.parametrize("stock", COUNTERPARTS)
def test_every_stock_option_is_taken(stock):
    kind, name, options = COUNTERPARTS[stock]
    parameters = inspect.signature(getattr(transformers, stock)).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    defaults = {key: value for key, value in defaults.items() if not key.startswith("tf_")}
    collate = getattr(collators, f"{kind}Collator")(processor(name), **defaults | options)
    typed = [key for key, value in defaults.items() if value is not None]
    assert [key for key in typed if key not in repr(collate)] == []


@pytest.mark.parametrize(
    "options",
    [
        {"position_ids_start": 2},
        {"separator_id": 50256},
        {"return_position_ids": False, "return_seq_idx": True},
    ],
)
def test_the_options_for_joined_rows_do_what_the_stock_ones_do(options):
    batch = collators.CausalLMCollator(processor(GPT2), padding_free=True, **options)(ROWS)
    assert batch.pop("use_cache") is False
    if not set(options) <= set(
        inspect.signature(transformers.DataCollatorWithFlattening).parameters
    ):
        pytest.skip("this version of transformers lacks the option")
    assert_same(batch, transformers.DataCollatorWithFlattening(**options)(ROWS))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"return_position_ids": False}, "packed-rows-leak"),
        ({"separator_id": -1}, "bad-option"),
        ({"position_ids_start": 2, "padding_free": False}, "bad-option"),
    ],
)
def test_those_that_would_spoil_the_batch_are_refused(options, code):
    options = {"padding_free": True} | options
    assert refused(collators.CausalLMCollator, processor(GPT2), **options) == [(code, None, [])]


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_causal_models_rows_under_the_seq2seq_collator(side):
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2, padding_side=side)
    tokenizer.pad_token = tokenizer.eos_token
    rows = [{"input_ids": ids, "labels": [-100, *ids[1:]]} for ids in ([5, 6, 7, 8], [8, 9])]
    stock = transformers.DataCollatorForSeq2Seq(tokenizer)([dict(row) for row in rows])
    batch = collators.Seq2SeqCollator(tokenizer)(rows)
    assert_same({key: batch[key] for key in stock}, stock)
