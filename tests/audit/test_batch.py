import copy
from functools import cache

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import collators
from collators import AutoCollator, check_batch, show
from tests.strategies import sides
from tests.support import (
    BERT,
    GPT2,
    T5,
    TEXTS,
    WAV2VEC2,
    WHISPER,
    clip,
    config,
    noise,
    processor,
    summary,
    tiny,
    warned,
)
from tests.tasks.samples import TASKS, options_for


def padded_with(value, key="labels"):
    return lambda batch: batch[key].masked_fill_(batch[key] == -100, value)


def setting(key, make):
    return lambda batch: batch.update({key: make(batch)})


def with_start_token(batch):
    batch["labels"] = torch.nn.functional.pad(batch["labels"], (1, 0), value=50258)
    del batch["decoder_input_ids"]


ones = setting("attention_mask", lambda batch: torch.ones_like(next(iter(batch.values()))).long())
FAULTS = [
    ("causal-lm", padded_with(50256), "padding-in-loss", [0, 2]),
    ("seq2seq", padded_with(0), "padding-in-loss", [1, 2]),
    ("token-classification", padded_with(0), "padding-in-loss", [0, 2]),
    ("ctc", padded_with(0), "padding-in-loss", [0, 1]),
    ("speech-seq2seq", padded_with(50257), "padding-in-loss", [0, 1]),
    (
        "causal-lm",
        lambda b: b["labels"].masked_fill_(b["labels"] == 50256, -100),
        "special-token-missing",
        [0, 1, 2],
    ),
    (
        "speech-seq2seq",
        lambda b: b["labels"].masked_fill_(b["labels"] == 50257, -100),
        "special-token-missing",
        [0, 1, 2],
    ),
    ("classification", ones, "bad-mask", [0, 2]),
    ("classification", lambda b: b["attention_mask"][1, -3:].zero_(), "bad-mask", [1]),
    ("classification", lambda b: b.pop("attention_mask"), "mask-missing", [0, 2]),
    (
        "ctc",
        setting("attention_mask", lambda b: (b["input_values"] != 0).long()),
        "mask-not-wanted",
        [],
    ),
    (
        "seq2seq",
        setting("decoder_input_ids", lambda b: b["labels"].clamp(0)),
        "decoder-inputs-unshifted",
        [0, 1, 2],
    ),
    ("speech-seq2seq", with_start_token, "doubled-special-token", [0, 1, 2]),
    ("classification", lambda b: b["input_ids"][1, 1].fill_(101), "doubled-special-token", [1]),
    ("ctc", setting("labels", lambda b: torch.full((3, 12), 5)), "ctc-target-too-long", [0]),
    ("ctc", lambda b: b["input_values"][2, 9].fill_(torch.nan), "not-finite", [2]),
]


@pytest.mark.parametrize(
    ("task", "spoil", "code", "rows"), FAULTS, ids=[f"{f[0]} {f[2]}" for f in FAULTS]
)
def test_a_silent_fault_is_found(task, spoil, code, rows):
    name, _, samples = TASKS[task]
    batch = AutoCollator.from_pretrained(name, task)(samples)
    spoil(batch)
    found = check_batch(batch, processor(name), config=config(name))
    assert [(each.code, list(each.rows)) for each in found] == [(code, rows)]


def test_packed_rows_leak_with_a_mask_or_a_cache():
    batch = AutoCollator.from_pretrained(GPT2, padding_free=True)(TEXTS)
    assert check_batch(batch, processor(GPT2), config(GPT2)) == []
    for change in ({"use_cache": True}, {"attention_mask": torch.ones_like(batch["input_ids"])}):
        assert [d.code for d in check_batch(batch | change, processor(GPT2))] == [
            "packed-rows-leak"
        ]


def test_the_stock_collator_loses_the_end_token_when_it_is_the_pad_token():
    tokenizer = copy.deepcopy(processor(GPT2))
    tokenizer.pad_token = tokenizer.eos_token
    stock = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    assert check_batch(stock([tokenizer(text) for text in TEXTS]), tokenizer) == []
    batch = stock([tokenizer(text + tokenizer.eos_token) for text in TEXTS])
    assert summary(check_batch(batch, tokenizer)) == [
        ("special-token-missing", "labels", [0, 1, 2])
    ]


def test_healthy_stock_batches_raise_no_alarm():
    masked = transformers.DataCollatorForLanguageModeling(processor(BERT), seed=1)
    assert check_batch(masked([processor(BERT)(text) for text in TEXTS]), processor(BERT)) == []
    rows = [processor(T5)(text, text_target=text) for text in TEXTS]
    batch = transformers.DataCollatorForSeq2Seq(processor(T5))(rows)
    assert check_batch(batch, processor(T5)) == check_batch(batch, processor(T5), config(T5)) == []


def test_a_batch_is_shown_aligned_and_as_text():
    batch = AutoCollator.from_pretrained(GPT2)(
        [{"prompt": "<b", "completion": " x"}, {"prompt": "a b c", "completion": " x"}]
    )
    view = show(batch, processor(GPT2), rows=1)
    assert str(view).splitlines() == [
        "row 0",
        "  input_ids       <  b  Ġx  <|endoftext|>  <|endoftext|>",
        "  attention_mask  1  1  1   1              0",
        "  labels          .  .  Ġx  <|endoftext|>  .",
        "and 1 more row",
    ]
    assert "&lt;|endoftext|&gt;" in view._repr_html_()


@pytest.mark.parametrize("name", [WAV2VEC2, WHISPER])
def test_audio_is_shown_by_its_shape(name):
    batch = AutoCollator.from_pretrained(name)(TASKS["speech-seq2seq"][2])
    assert "no mask\n" in str(show(batch, processor(name)))


def test_healthy_batches_that_look_padded():
    vectors = {"input_ids": [[101, 5, 6, 102]], "attention_mask": [[1] * 4], "labels": [[0, 1, 0]]}
    assert check_batch(vectors, processor(BERT)) == []
    block = [[464, 50256, 464, 3797, 50256, 50256]]
    joined = {"input_ids": block, "attention_mask": [[1] * 6], "labels": block}
    assert check_batch(joined, processor(GPT2)) == []
    rows = [
        processor(T5)(text, text_target=text + ".") for text in ("She went home", "I like cats")
    ]
    batch = transformers.DataCollatorForSeq2Seq(processor(T5), pad_to_multiple_of=8)(rows)
    assert check_batch(batch, processor(T5)) == []


def test_masks_and_padding_that_were_made_by_value():
    ids = torch.tensor([[5, 6, 7, 50256], [5, 6, 50256, 50256]])
    compared = {
        "input_ids": ids,
        "attention_mask": ids != 50256,
        "labels": ids.where(ids != 50256, -100),
    }
    assert summary(check_batch(compared, processor(GPT2))) == [
        ("special-token-missing", "labels", [0, 1])
    ]
    ids = [[5, 6, 7, 8], [5, 6, 0, 0]]
    found = check_batch({"input_ids": ids, "labels": ids}, processor(GPT2))
    assert summary(found) == [("padding-in-loss", "labels", [1])]


@cache
def collator(task, **options):
    name, head, _ = TASKS[task]
    return AutoCollator.from_model(tiny(name, head), processor(name), task, **options)


@given(
    st.lists(st.lists(st.integers(1, 50255), min_size=2, max_size=9), min_size=1, max_size=3),
    st.sampled_from([[], [50256]]),
    st.sampled_from(
        [{"max_length": n, "padding": "max_length"} for n in (10, 11)]
        + [{"pad_to_multiple_of": 3, "padding_free": free} for free in (False, True)]
    ),
    sides,
)
def test_no_width_or_side_of_a_healthy_batch_raises_an_alarm(rows, end, widths, side):
    collate = collator("causal-lm", padding_side=side, **widths)
    batch = collate([row + end for row in rows])
    assert check_batch(batch, processor(GPT2)) == check_batch(batch, collate) == []


NOISE = noise(16000)


@pytest.mark.parametrize(
    ("task", "row", "codes"),
    [
        ("causal-lm", {"input_ids": [464, 50256, 464, 3797, 50256, 50256]}, []),
        ("causal-lm", {"input_ids": [50256, 50256, 464, 3797]}, ["doubled-special-token"]),
        ("causal-lm", {"input_ids": [5, 6, 7], "labels": [6, 7, -100]}, ["labels-already-shifted"]),
        ("causal-lm", {"input_ids": [5, 6], "labels": [5, -100]}, ["nothing-to-learn"]),
        (
            "causal-lm",
            {"input_ids": [5, 6, 50256], "attention_mask": [1] * 3, "labels": [5, 6, -100]},
            ["special-token-missing"],
        ),
        ("classification", {"input_ids": [101, 100, 100, 100, 102]}, ["mostly-unknown"]),
        ("classification", {"input_ids": [5, 6], "label": 0}, ["special-token-missing"]),
        ("seq2seq", {"input_ids": [5, 6, 1], "labels": [7, 2, 8, 1]}, ["unknown-characters"]),
        (
            "seq2seq",
            {"input_ids": [5, 6, 1], "labels": [2, 2, 2, 1]},
            ["mostly-unknown", "unknown-characters"],
        ),
        ("seq2seq", {"input_ids": [5, 6, 1], "labels": [7, 8]}, ["special-token-missing"]),
        ("ctc", {"input_values": NOISE, "labels": [5, 3, 6, 7]}, ["unknown-characters"]),
        ("ctc", {"input_values": NOISE * 0, "labels": [5, 6]}, ["silent-audio"]),
        ("speech-seq2seq", {"audio": clip(), "labels": [5, 50257]}, ["prefix-missing"]),
    ],
)
def test_a_collator_and_check_batch_agree(task, row, codes):
    name, head, _ = TASKS[task]
    collate = AutoCollator.from_model(tiny(name, head), processor(name), task)
    batches = []
    assert [code for code, _, _ in warned(lambda: batches.append(collate([row])))] == codes
    for judge in (collate, processor(name)):
        assert [each.code for each in check_batch(batches[0], judge)] == codes


@pytest.mark.parametrize("task", TASKS)
def test_what_is_not_given_is_not_held_against_a_batch(task):
    name, head, rows = TASKS[task]
    batch, settings = collator(task, **options_for(task))(rows), tiny(name, head).config
    assert check_batch(batch) == check_batch(batch, None, settings) == []
    assert check_batch(batch, getattr(processor(name), "tokenizer", None), settings) == []


def test_ctc_is_checked_by_its_config_alone():
    batch = {"input_values": [NOISE[:1000]], "labels": [[5, 6, 7]]}
    found = check_batch(batch, config=config(WAV2VEC2))
    assert summary(found) == [("ctc-target-too-long", "labels", [0])]


@pytest.mark.parametrize("task", ["causal-lm", "preference", "classification"])
def test_kept_columns_are_not_asked_of_a_finished_batch(task):
    rows = [row | {"meta": {"id": 1}} for row in TASKS[task][2]]
    collate = collator(task, keep="meta")
    assert check_batch(collate(rows), collate) == []


def test_an_encoder_decoders_labels_may_be_tags_or_as_wide_as_its_input():
    words = collator("seq2seq").tokenizer
    tags = collators.TokenClassificationCollator(words)(TASKS["token-classification"][2])
    assert check_batch(tags, words, config(T5)) == []
    batch = collators.Seq2SeqCollator(words)(TASKS["seq2seq"][2])
    batch["labels"][0] = -100
    assert summary(check_batch(batch, words)) == [("nothing-to-learn", "labels", [0])]


@given(st.lists(st.integers(2, 6), min_size=1, max_size=4), st.booleans())
def test_a_batch_with_lengths_is_judged_by_its_values_and_masks(lengths, with_collator):
    rows = [{"input_ids": [7] * n, "labels": [7] * n, "weights": [0.5] * n} for n in lengths]
    rows.append({"input_ids": [7] * 8, "labels": [7] * 8, "weights": [0.5] * 8})
    collate = collators.Collator(return_lengths=True)
    batch = collate(rows)
    judge = collate if with_collator else None

    assert check_batch(batch, judge) == []
    assert "attention_mask" in str(show(batch))
    batch["labels"].values[0, -1] = 0
    found = check_batch(batch, judge)
    assert [(each.code, each.rows) for each in found] == [("padding-in-loss", (0,))]


def test_lengths_are_no_fault_for_a_model_that_takes_no_mask():
    rows = [{"input_values": noise(samples)} for samples in (5000, 7000)]
    batch = collators.Collator(return_lengths=True)(rows)
    assert check_batch(batch, processor(WAV2VEC2)) == []


@pytest.mark.parametrize("look", [check_batch, show])
def test_a_tuple_batch_is_asked_for_names(look):
    with pytest.raises(collators.CollationError, match="names each part"):
        look(collators.Collator()([([1, 2], 0), ([3], 1)]))
