import pickle

import datasets
import numpy as np
import pytest
import transformers

from collators import AutoCollator, CollationError, Report, diagnose
from collators.data import read
from tests.support import BERT, WAV2VEC2, clip, processor, refused, summary

FAULTS = [("missing-value", "text", [7, 700]), ("empty-text", "text", [1199])]
ROWS = [{"text": "word " * (1 + n % 9), "label": 0} for n in range(1200)]
ROWS[7]["text"] = ROWS[700]["text"] = None
ROWS[1199]["text"] = ""


@pytest.fixture(scope="module")
def collate():
    return AutoCollator.from_pretrained(BERT, "classification")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("form", [list, iter, datasets.Dataset.from_list])
def test_rows_are_reported_by_their_index(collate, form, workers):
    report = diagnose(form(ROWS), collate, workers=workers)
    assert (summary(report.diagnostics), report.ok) == (FAULTS, False)
    assert report.valid_rows == [n for n in range(1200) if n not in (7, 700)]
    assert report.lengths[:3].tolist() == [3, 4, 5]
    assert report.diagnostics[0].details[1] == "row 700: found None; expected a string"


@pytest.mark.parametrize("form", [list, iter])
def test_shards_merge_into_the_whole(collate, form):
    parts = [
        pickle.loads(pickle.dumps(diagnose(form(ROWS), collate, shard=(n, 3)))) for n in (2, 0, 1)
    ]
    assert Report.merge(parts).to_dict() == diagnose(ROWS, collate).to_dict()
    assert refused(Report.merge, parts * 2)[0][0] == "bad-option"


def test_many_bad_rows_are_all_listed_and_few_are_worded():
    (found,) = diagnose([{"x": [None]}] * 1000).diagnostics
    assert (len(found.rows), len(found.details), found.details[-1][:6]) == (1000, 20, "row 19")


class Failing:
    def __init__(self, error):
        self.error = error

    def __len__(self):
        return 300

    def __getitem__(self, index):
        if index == 200:
            raise self.error
        return {"x": [index]}


def test_a_row_that_raises_is_a_finding():
    assert summary(diagnose(Failing(OSError("gone"))).diagnostics) == [
        ("unreadable-row", None, [200])
    ]
    broken = diagnose(iter(Failing(OSError("gone"))))
    assert (broken.complete, len(broken.valid_rows), broken.diagnostics[0].rows) == (
        False,
        200,
        (200,),
    )


def test_ctrl_c_gives_the_partial_report():
    report = diagnose(Failing(KeyboardInterrupt()))
    assert (report.complete, report.ok, 0 < report.checked <= 200) == (False, False, True)
    assert "Stopped after" in str(report)


def test_a_stale_pickle_gets_its_explanation():
    dataset = datasets.Dataset.from_list([{"x": [1]}])
    del dataset.data._batches  # As a table that was pickled before it had this attribute.
    assert diagnose(dataset).diagnostics[0].code == "stale-dataset-pickle"


def test_parts_of_a_dataset_that_would_clash_once_shuffled(collate):
    rows = [{"text": "a", "label": 0}] * 1024 + [{"text": "a"}] * 512
    assert summary(diagnose(rows, collate).diagnostics) == [
        ("missing-key", "label", [*range(1024, 1536)])
    ]
    rows = [{"x": [1]}] * 128 + [{"x": 1}] * 64
    assert diagnose(rows).valid_rows == list(range(128))


def test_the_figures():
    report = diagnose([{"x": [1] * size} for size in [1, 9] * 200])
    assert report.percentiles((0, 100)) == {0: 1, 100: 9}
    assert report.cut_by(5) == {"rows": 200, "share": 0.4}
    assert report.padding()["random"] == pytest.approx(4 / 9)
    assert report.padding()["budget"] == 0
    report.raise_errors()
    with pytest.raises(CollationError, match="empty-batch"):
        diagnose([]).raise_errors()


def test_unknown_characters_are_counted():
    rows = [{"audio": clip(), "text": text} for text in ("a, b, c", "d!")]
    assert diagnose(rows, AutoCollator.from_pretrained(WAV2VEC2)).unknown_characters == {
        ",": 2,
        "!": 1,
    }


def test_a_stock_collator_can_be_checked():
    rows = [{"input_ids": [101, 5, 102], "label": label} for label in (0, None, 1)]
    report = diagnose(rows, transformers.DataCollatorWithPadding(processor(BERT)))
    assert summary(report.diagnostics) == [("missing-value", "label", [1])]


@pytest.mark.parametrize("corpus", ["librispeech", "digits"])
def test_real_speech_gives_no_finding(real_data, corpus):
    assert (
        diagnose(read(real_data / corpus), AutoCollator.from_pretrained(WAV2VEC2)).diagnostics == []
    )


def test_corpora_of_different_feature_sizes_and_a_dataframe():
    rows = [{"x": np.ones((5 + n % 7, 80 if n < 128 else 40))} for n in range(192)]
    assert diagnose(rows).valid_rows == list(range(128))
    assert diagnose(datasets.Dataset.from_list([{"x": 1}]).to_pandas()).ok
