"""`diagnose` judges the very callable that it is given."""

import functools

import pytest
import torch
import transformers
from torch.utils.data import default_collate

from collators import AutoCollator, Collator, Field, diagnose, explained
from tests.support import BERT, WAV2VEC2, clip, processor, summary, warned

OURS = Collator({"y": Field(("t",))})


class Renaming(Collator):
    def __call__(self, rows):
        return super().__call__([{"y": row["x"]} for row in rows])


def sorting(rows):
    return OURS(sorted(({"y": row["x"]} for row in rows), key=lambda row: -len(row["y"])))


def in_place(rows):
    for row in rows:
        row["y"] = row.pop("x")
    return OURS(rows[::-1])


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "collate", [Renaming({"y": Field(("t",))}), sorting, in_place, explained(sorting)]
)
def test_findings_and_lengths_lead_back_to_the_datasets_rows(collate, workers):
    rows = [{"x": [1]}, {"x": [1, None, 3]}, {"x": [1, 2]}, {"other": 1}]
    report = diagnose(rows[:3], collate, workers=workers)
    assert summary(report.diagnostics) == [("missing-value", "y", [1])]
    assert report.lengths.tolist() == [1, 0, 2]
    report = diagnose(rows, collate)
    assert summary(report.diagnostics) == [("missing-value", "y", [1]), ("step-failed", None, [3])]


def test_rows_that_only_clash_with_each_other():
    rows = [{"x": [1]}, {"x": 1}, {"x": [2]}]
    assert summary(diagnose(rows, Renaming()).diagnostics) == [("wrong-rank", "y", [1])]


def test_a_clash_behind_code_that_sorts_and_copies():
    ours = AutoCollator.from_pretrained(BERT, "classification")
    rows = [{"text": "a " * (9 - n), "label": None if n == 2 else 1} for n in range(8)]
    report = diagnose(rows, lambda batch: ours([dict(row) for row in reversed(batch)]))
    assert summary(report.diagnostics) == [("missing-value", "label", [2])]


def test_code_that_needs_two_rows_and_changes_them():
    def appending(rows):
        for row in (*rows, rows[1]):
            row["x"] += [] if row["x"][-1] == 9 else [9]
        return OURS([{"y": row["x"]} for row in rows])

    rows = [{"x": [1]}, {"x": [None]}, {"x": [1, 2]}]
    report = diagnose(rows, appending)
    assert summary(report.diagnostics) == [("missing-value", "y", [1])]
    assert (report.lengths.tolist(), rows[0]) == ([2, 0, 3], {"x": [1]})


def test_a_collator_that_uses_ours_for_a_side_column_is_still_judged_itself():
    class Pasted(transformers.DataCollatorWithPadding):
        def __call__(self, rows):
            return super().__call__(rows) | OURS([{"y": [1]} for _ in rows])

    rows = [{"input_ids": [101, id_, 102]} for id_ in (5, 99999)]
    report = diagnose(rows, Pasted(processor(BERT)))
    assert summary(report.diagnostics) == [("id-out-of-range", "input_ids", [1])]


def test_what_the_users_code_mends_or_leaves_out_is_no_fault():
    @functools.wraps(default_collate)
    def only_x(rows):
        return default_collate([{"x": row["x"]} for row in rows])

    def filtering(rows):
        return OURS([{"y": row["other"]} for row in rows if row["other"] is not None])

    rows = [{"x": 1, "other": [1]}, {"x": 2, "other": None}, {"x": 3, "other": [1, 2]}]
    assert diagnose(rows, only_x).diagnostics == diagnose(rows, filtering).diagnostics == []
    rows[2]["x"] = torch.nan
    assert summary(diagnose(rows, only_x).diagnostics) == [("not-finite", "x", [2])]


def test_a_fault_after_our_collator_is_found():
    @functools.wraps(OURS)
    def broken(rows):
        return OURS(rows)["y"].view(2, 2)

    report = diagnose([{"y": [1]}, {"y": [1, 2]}, {"y": [3]}], broken)
    assert {each.code for each in report.diagnostics} == {"step-failed"}
    assert "in broken (test_judging.py" in report.diagnostics[0].details[0]


def test_a_wrapped_collator_is_not_augmented_and_keeps_its_warnings_for_training():
    collate = AutoCollator.from_pretrained(WAV2VEC2, augment=lambda samples: samples[:8000])
    rows = [{"audio": clip(), "text": "a"}, {"audio": clip(), "text": "4"}]
    report = diagnose(rows, functools.partial(collate))
    assert summary(report.diagnostics) == [("unknown-characters", "text", [1])]
    assert (report.lengths.tolist(), report.sampling_rate) == ([16000] * 2, 16000)
    assert warned(collate, rows) == summary(report.diagnostics)
