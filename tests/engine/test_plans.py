"""A collator that follows a plan must do just what one without a plan does."""

import copy
import warnings
from enum import Enum
from functools import cache, wraps
from itertools import product

import numpy as np
import pytest
import torch
from datasets.fingerprint import Hasher
from hypothesis import given, settings
from hypothesis import strategies as st

from collators import CausalLMCollator, ClassificationCollator, CollationError, Collator
from collators.data import FeatureStore
from collators.extend import rule
from collators.training import Trainer
from tests.strategies import junk
from tests.support import (
    BERT,
    CASED,
    CHAT,
    GPT2,
    ROBERTA,
    arguments,
    config,
    processor,
    refused,
    tiny,
    warned,
)

MANY = settings(max_examples=4 * settings.default.max_examples)
CONTAINERS = [
    list,
    lambda row: np.array(row, np.int64),
    lambda row: np.array(row, np.int64).astype(np.int32),
    lambda row: torch.tensor(row, dtype=torch.int64),
]
IDS = [{"input_ids": [101, 2000, 2001, 102]}, {"input_ids": [101, 2002, 102]}]


def warmed(collate, rows):
    for _ in range(9):
        collate(rows)
    assert collate._plans.batch_of(rows) is not None
    return collate


def described(value):
    if isinstance(value, (dict, tuple)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return type(value), [(key, described(each)) for key, each in items]
    return (type(value), value.dtype, value.tolist()) if hasattr(value, "dtype") else value


def outcome(collate, rows):
    collate._warned.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = described(collate(rows))
        except CollationError as error:
            result = error.diagnostics
    return repr((result, [str(each.message) for each in caught]))


def assert_as_without_plan(collate, rows):
    plain = copy.copy(collate)
    plain._batches = collate._batches
    assert outcome(collate, rows) == outcome(plain, rows)


def token_row(name, keys, body, prompt=1):
    tokenizer = processor(name)
    wrapping = tokenizer("")["input_ids"]
    ids = [*wrapping[:1], *body, *(wrapping[1:] or [tokenizer.eos_token_id])]
    row = {
        "input_ids": ids,
        "attention_mask": [1] * len(ids),
        "token_type_ids": [0] * len(ids),
        "labels": [-100] * prompt + ids[prompt:],
        "label": len(body) % 2,
        "text": "as it was",
        "id": 7,
    }
    return {key: row[key] for key in keys}


CASES = {
    "gpt2": (CausalLMCollator, GPT2, "input_ids attention_mask labels", {}),
    "gpt2 bare": (CausalLMCollator, GPT2, "input_ids text", {"return_tensors": "np"}),
    "chat": (CausalLMCollator, CHAT, "labels input_ids id", {"pad_to_multiple_of": 4}),
    "bert decoder": (CausalLMCollator, BERT, "input_ids labels", {"max_length": 7}),
    "types": (ClassificationCollator, CASED, "input_ids token_type_ids attention_mask label", {}),
    "classes": (ClassificationCollator, BERT, "input_ids token_type_ids label", {"num_labels": 2}),
    "buckets": (ClassificationCollator, ROBERTA, "input_ids label", {"buckets": [6, 8]}),
}


@cache
def planned(case):
    kind, name, keys, options = CASES[case]
    model = None if case == "bert decoder" else config(name)
    rows = [token_row(name, keys.split(), body) for body in ([2000, 2001], [2002])]
    return warmed(kind(processor(name), model, **options), rows)


@st.composite
def spoilt(draw, rows, odd_values):
    """The rows in some container, with up to three small changes."""
    for _ in range(draw(st.integers(0, 3))):
        row = draw(st.sampled_from(rows))
        key = draw(st.sampled_from(list(row)))
        if not isinstance(row[key], list) or not row[key]:
            row[key] = draw(odd_values)
            continue
        at, change = draw(st.integers(-2, 2)) % len(row[key]), draw(st.integers(0, 5))
        if change == 0:
            del row[key][at]
        elif change == 1:
            row[key] = [*row[key][1:], -100]
        elif change == 2:
            row[key][at:] = [draw(odd_values)] * len(row[key][at:])
        else:
            row[key][at] = draw(odd_values)
    contain = draw(st.sampled_from(CONTAINERS))
    rows = [{k: contain(v) if type(v) is list else v for k, v in row.items()} for row in rows]
    if draw(st.integers(0, 5)) == 5:
        row = draw(st.sampled_from(rows))
        row[draw(st.sampled_from([*row, "weight"]))] = draw(junk)
    return rows


@pytest.mark.parametrize("case", CASES)
@MANY
@given(st.data())
def test_token_plans_equal_the_plain_way(case, data):
    _, name, keys, _ = CASES[case]
    size = config(name).vocab_size
    special = processor(name).all_special_ids[:5]
    body = st.lists(st.sampled_from([2000, 2001, size - 1] * 4 + special), max_size=7)
    bodies = data.draw(st.lists(body, min_size=1, max_size=3))
    rows = [token_row(name, keys.split(), each, data.draw(st.integers(0, 1))) for each in bodies]
    odd = st.sampled_from([-100, -100, -1, 0, 1, 2, size, -size - 5, 2**32 + 2000, *special])
    assert_as_without_plan(planned(case), data.draw(spoilt(rows, odd)))


def test_every_way_to_mask_a_short_row_is_judged_as_the_plain_way_judges_it():
    for ids in product([5, 50256], repeat=4):
        for counts in product([False, True], repeat=4):
            labels = np.where(counts, ids, -100).tolist()
            row = {"input_ids": list(ids), "attention_mask": [1] * 4, "labels": labels}
            assert_as_without_plan(planned("gpt2"), [row, row])


def test_a_token_type_that_the_model_lacks_is_still_refused():
    row = {**IDS[1], "token_type_ids": [0, 1, 2], "attention_mask": [1, 1, 1], "label": 0}
    assert refused(planned("types"), [row]) == [("id-out-of-range", "token_type_ids", [0])]


@pytest.mark.parametrize(
    "options",
    [{}, {"pad_to_multiple_of": 4, "padding_side": "left"}, {"max_length": 3, "truncation": True}],
)
@pytest.mark.parametrize("form", [dict, lambda row: tuple(row.values())])
@MANY
@given(st.data())
def test_plans_without_a_schema_equal_the_plain_way(options, form, data):
    def row_of(ids):
        masks = {"attention_mask": [1] * len(ids), "labels": ids[::-1]}
        return {"input_ids": ids, **masks, "class": len(ids), "score": 0.5, "name": "a"}

    collate = warmed(Collator(**options), [form(row_of([1, 2])), form(row_of([3]))])
    lists = data.draw(st.lists(st.lists(st.integers(0, 3), max_size=5), min_size=1, max_size=3))
    rows = data.draw(spoilt(list(map(row_of, lists)), st.sampled_from([-100, 0, 2**40])))
    assert_as_without_plan(collate, list(map(form, rows)))


@pytest.mark.parametrize(
    "odd", [float("nan"), True, 2**70, np.float32(1), np.uint8(1), np.longdouble(1), np.str_("a")]
)
def test_a_plan_takes_single_values_as_the_plain_way_does(odd):
    collate = warmed(Collator(), [{"x": 1.0}, {"x": 2.0}])
    assert_as_without_plan(collate, [{"x": odd}, {"x": odd}])
    assert_as_without_plan(collate, [{"x": 1}, {"x": odd}])


def test_unsigned_labels_are_still_padded_with_the_ignored_value():
    collate = warmed(Collator(), [{"labels": [1, 2]}, {"labels": [1]}])
    rows = [{"labels": np.uint8([1, 2])}, {"labels": np.uint8([3])}]
    assert collate(rows)["labels"].tolist() == [[1, 2], [3, -100]]


def test_a_few_unknown_tokens_keep_the_plan_and_many_are_reported():
    collate = warmed(
        ClassificationCollator(processor(BERT)), [{**each, "label": 0} for each in IDS]
    )
    assert collate._plans.batch_of([{"input_ids": [101, 100, 2000, 102], "label": 0}])
    rows = [{"input_ids": [101, 100, 100, 2000, 102], "label": 0}]
    assert warned(collate, rows) == [("mostly-unknown", "input_ids", [0])]


@pytest.mark.parametrize(
    ("column", "harmless", "harmful"),
    [("weight", 1, 2), ("tools", [], ["look"]), ("loss_mask", [1, 1, 1], [1, 0, 1])],
)
def test_a_column_that_could_matter_is_never_passed_over(column, harmless, harmful):
    collate = CausalLMCollator(processor(GPT2))
    for _ in range(12):
        collate([{"input_ids": [5, 6, 7], column: harmless}])
    assert_as_without_plan(collate, [{"input_ids": [5, 6, 7], column: harmful}])


def test_a_second_label_column_that_fills_up_later_is_still_refused():
    collate = ClassificationCollator(processor(BERT))
    for _ in range(12):
        collate([{**IDS[0], "label": 1, "label_id": None}])
    assert refused(collate, [{**IDS[0], "label": 1, "label_id": 0}])[0][0] == "ambiguous-column"


def test_rules_and_subclasses_see_every_batch():
    @rule("acme/seven", "error", "{field} has a seven", cause="none", fix="none")
    def no_sevens(parts, flag):
        flag(parts.text, np.array([7 in row for row in parts.text.rows]))

    class Counting(CausalLMCollator):
        finished = 0

        def finish(self, parts, draft):
            self.finished += 1
            return super().finish(parts, draft)

    ruled, counting = CausalLMCollator(processor(GPT2), rules=no_sevens), Counting(processor(GPT2))
    for _ in range(12):
        ruled(IDS), counting(IDS)
    assert refused(ruled, [{"input_ids": [5, 7]}]) == [("acme/seven", "input_ids", [0])]
    assert counting.finished == 12


def test_a_config_that_changes_later_is_still_checked():
    settings_of_model = config(GPT2, pad_token_id=50256)
    rows = [{"input_ids": [5, 6], "label": 1}]
    collate = warmed(ClassificationCollator(processor(GPT2), settings_of_model), rows)
    settings_of_model.pad_token_id = 7
    assert "pad-token-unset" in outcome(collate, rows)


def test_rows_of_another_store_are_still_compared(tmp_path):
    collate = CausalLMCollator(processor(GPT2))
    own = FeatureStore.write(tmp_path / "own", IDS, collator=collate)
    other = FeatureStore.write(tmp_path / "other", own, prepared_by=processor(BERT))
    warmed(collate, own[:])
    assert warned(collate, [own[0], other[1]]) == [("prepared-differently", None, [1])]


def test_batches_share_no_memory_and_a_plan_leaves_the_hash_alone():
    collate = CausalLMCollator(processor(GPT2))
    before = Hasher.hash(collate)
    first = warmed(collate, IDS)(IDS)
    expected = described(first)
    for value in collate(IDS).values():
        value.fill_(9)
    assert described(first) == described(collate(IDS)) == expected
    assert first["labels"].data_ptr() != first["input_ids"].data_ptr()
    assert Hasher.hash(collate) == before


def test_a_late_fault_under_trainer_is_named_by_its_row_in_the_dataset(tmp_path):
    rows = [{"input_ids": [5, 6, 7]} for _ in range(30)]
    rows[27] = {"input_ids": [5, 6, 60000]}
    model = tiny(GPT2, "CausalLM")
    trainer = Trainer(
        model,
        arguments(tmp_path, per_device_eval_batch_size=2),
        data_collator=CausalLMCollator(processor(GPT2), model),
    )
    assert np.isfinite(trainer.evaluate(rows[:26])["eval_loss"])
    assert refused(trainer.evaluate, rows) == [("id-out-of-range", "input_ids", [27])]


@pytest.mark.parametrize("rows", [1, 2])
def test_ids_whose_dtype_states_its_byte_order_are_read(rows):
    swapped = np.array([5, 6, 7], np.dtype(np.int64).newbyteorder())
    ids = swapped.astype(swapped.dtype.newbyteorder())
    assert_as_without_plan(planned("gpt2 bare"), [{"input_ids": ids, "text": ""}] * rows)


def test_a_numpy_label_is_a_set_of_classes_if_labels_are_sparse():
    options = {"num_labels": 2, "problem_type": "single_label_classification"}
    collate = ClassificationCollator(processor(BERT), sparse_labels=True, **options)
    for _ in range(12):
        collate([{**IDS[0], "label": 1}])
    assert_as_without_plan(collate, [{**IDS[0], "label": np.int64(1)}])


def test_a_key_that_only_equals_a_usual_name_is_padded_as_the_plain_way_pads_it():
    key = Enum("Key", {"LABELS": "labels"}, type=str).LABELS
    collate = Collator()
    for _ in range(12):
        collate([{key: [5, 6]}, {key: [7, 8]}])
    assert_as_without_plan(collate, [{key: [5, 6]}, {key: [7]}])


def test_a_tokenizer_whose_own_call_passes_for_the_stock_one_is_not_bypassed():
    stock = type(processor(GPT2))

    class Shouting(stock):
        @wraps(stock.__call__)
        def __call__(self, text, **options):
            loud = text.upper() if isinstance(text, str) else [each.upper() for each in text]
            return super().__call__(loud, **options)

    batch = CausalLMCollator(Shouting.from_pretrained(GPT2), add_eos=False)(["so 1"])
    assert batch["input_ids"].tolist() == processor(GPT2)(["SO 1"])["input_ids"]


def test_a_tokenizer_that_returns_a_plain_dict_still_has_its_completions_found():
    class Plain(type(processor(GPT2))):
        def __call__(self, *texts, **options):
            return dict(super().__call__(*texts, **options))

    rows = [{"prompt": "One and one", "completion": " is two."}]
    batch = CausalLMCollator(Plain.from_pretrained(GPT2))(rows)
    assert described(batch) == described(CausalLMCollator(processor(GPT2))(rows))
