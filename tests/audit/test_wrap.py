import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from collators import AutoCollator, CollationError, diagnose, explained
from collators.sampling import lengths_of
from tests.support import BERT, GPT2, WAV2VEC2, assert_same, noise, processor, refused

IDS = [[101, 5, 102], [101, 5, 6, 102], [101, 7, 102]]


def stock(name="WithPadding", **options):
    return getattr(transformers, f"DataCollator{name}")(processor(BERT), **options)


def rows(**columns):
    return [
        {"input_ids": ids, **{k: v[n] for k, v in columns.items()}} for n, ids in enumerate(IDS)
    ]


class Pasted:
    """As the tutorials have it."""

    def __init__(self):
        self.processor = processor(WAV2VEC2)

    def __call__(self, features):
        clips = [{"input_values": each["input_values"]} for each in features]
        batch = self.processor.feature_extractor.pad(clips, return_tensors="pt")
        labels = [{"input_ids": each["labels"]} for each in features]
        return {
            **batch,
            "labels": self.processor.tokenizer.pad(labels, return_tensors="pt").input_ids,
        }


def test_healthy_batches_pass_unchanged():
    collate = pickle.loads(pickle.dumps(explained(stock(), check_first=1)))
    assert_same(collate(rows(label=[0, 1, 0])), stock()(rows(label=[0, 1, 0])))
    assert collate.tokenizer.name_or_path == BERT


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"label": [0, None, 1]}, ("missing-value", "label", [1])),
        ({"label": [None] * 3}, ("missing-value", "label", [0, 1, 2])),
        ({"label": [0, 1, "1"]}, ("not-a-number", "label", [2])),
        ({"label": [0, 1, "one"]}, ("bad-label", "label", [2])),
        ({"label": [0, 1, 0], "note": ["a", "b", "c"]}, ("not-a-number", "note", [0, 1, 2])),
        ({"labels": IDS}, ("ragged-unpadded", "labels", [1])),
        ({"label": [0, 1, 0], "weights": IDS}, ("ragged-unpadded", "weights", [1])),
    ],
)
def test_a_stock_collators_failure_gets_its_field_and_rows(columns, expected):
    assert refused(explained(stock()), rows(**columns)) == [expected]


def test_the_original_error_is_chained():
    with pytest.raises(CollationError, match="too-long") as caught:
        explained(stock(padding="max_length", max_length=3))(rows())
    assert "Unable to create tensor" in str(caught.value.__cause__)


def test_default_collate_and_a_missing_pad_token():
    pairs = [(torch.ones(size), 0) for size in (2, 3, 2)]
    assert refused(explained(default_collate), pairs) == [("ragged-unpadded", "0", [1])]
    unpadded = transformers.DataCollatorForLanguageModeling(processor(GPT2), mlm=False)
    assert refused(explained(unpadded), rows()) == [("no-pad-token", None, [])]


def test_a_pasted_collator():
    clips = [{"input_values": noise(size), "labels": [5] * (size // 4000)} for size in (4000, 8000)]
    assert refused(explained(Pasted(), check_first=1), clips) == [
        ("padding-in-loss", "labels", [0])
    ]
    stereo = {"input_values": np.stack([noise(4000)] * 2, 1), "labels": [5]}
    assert refused(explained(Pasted()), [*clips, stereo]) == [
        ("not-a-waveform", "input_values", [2])
    ]


def test_a_bug_in_the_collator_is_not_blamed_on_the_rows():
    def broken(features):
        return [1][len(features) - 1]

    assert refused(explained(broken), [{"x": [1]}, {"x": [2]}]) == [("step-failed", None, [])]


def test_a_column_that_the_collator_pads_is_never_blamed():
    def pasted(features):
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(f["input_ids"]) for f in features], True
        )
        return ids, [f["note"].strip() for f in features], torch.tensor([f["y"] for f in features])

    notes = ["a", "b", "c"]
    assert refused(explained(pasted), rows(note=notes, y=notes)) == [
        ("not-a-number", "y", [0, 1, 2])
    ]
    assert refused(explained(pasted), rows(note=notes, y=IDS)) == [("ragged-unpadded", "y", [1])]
    assert refused(explained(pasted), rows(note=notes)) == [("missing-column", "y", [])]
    nested = [{"a": {"x": torch.ones(size)}} for size in (1, 1, 2)]
    assert refused(explained(default_collate), nested) == [("ragged-unpadded", "a.x", [2])]


def message(collate, given):
    with pytest.raises(CollationError) as caught:
        explained(collate)(given)
    (found,) = caught.value.diagnostics
    return str(found)


def test_trainer_is_not_blamed_for_features_of_another_kind():
    said = message(Pasted(), [{"input_features": np.zeros((9, 160), "float32"), "labels": [5]}])
    assert ('"input_values" is not in the batch' in said, "Trainer" in said) == (True, False)


def test_a_line_that_fails_for_every_row_blames_none():
    def broken(features):
        return features[0].input_ids

    assert refused(explained(broken), rows()) == [("step-failed", None, [])]
    assert "in broken (test_wrap.py" in message(broken, rows())


def test_a_fixed_width_without_truncation_is_named_for_raw_text():
    def collate(texts):
        return processor(BERT)(texts, padding="max_length", max_length=4, return_tensors="pt")

    assert "does not cut long ones" in message(collate, ["a", "b", "c d e f g"])


def test_floats_are_shown_by_their_shape():
    def collate(features):
        return pad_sequence([torch.tensor(each["x"]) for each in features])

    said = message(collate, [{"x": [[0.25] * size]} for size in (900, 800)])
    assert ("a list of shape (1, 900)" in said, "0.25" in said) == (True, False)


def test_a_cut_that_our_collator_was_asked_for_is_no_fault():
    ours = AutoCollator.from_pretrained(BERT, "classification", max_length=4, truncation=True)
    given = [{"input_ids": [101, *range(5, 15), 102], "label": 0}] * 2
    assert explained(ours, check_first=1)(given)["input_ids"].shape == (2, 4)
    assert diagnose(given, lambda batch: ours(batch)).diagnostics == []


def test_a_collator_need_not_be_given_a_list_of_rows():
    collate = explained(lambda item: {"input_ids": item["ids"]}, check_first=1)
    assert collate({"ids": [[5, 6]], "epoch": 3}) == {"input_ids": [[5, 6]]}


def test_a_processor_of_the_users_own_making_is_found():
    pasted = Pasted()
    pasted.processor = SimpleNamespace(
        **{name: getattr(pasted.processor, name) for name in ("tokenizer", "feature_extractor")}
    )
    clips = [{"input_values": noise(size), "labels": [5] * (size // 4000)} for size in (4000, 8000)]
    assert refused(explained(pasted, check_first=1), clips) == [("padding-in-loss", "labels", [0])]


def test_someone_elses_audio_is_measured_in_samples():
    report = diagnose([{"input_values": noise(8000), "labels": [5]}], Pasted())
    assert lengths_of(report).tolist() == [8000]


def test_one_wrapped_row_is_not_taken_for_a_collator_that_does_not_pad():
    tokenizer = processor(BERT)
    rows = [tokenizer("Fine."), tokenizer("Far too long."), tokenizer(["Dull."])]
    found = refused(explained(transformers.DataCollatorWithPadding(tokenizer)), rows)
    assert {(code, tuple(at)) for code, _, at in found} == {("wrong-rank", (2,))}
