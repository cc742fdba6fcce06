import json

import pandas as pd
import pytest

from collators.cli import main
from collators.data import FeatureStore
from tests.support import BERT

CALL = ("--model", BERT, "--task", "classification")


def saved(folder, labels, suffix):
    rows, path = [{"text": "a", "label": label} for label in labels], folder / f"rows.{suffix}"
    if suffix == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        getattr(pd.DataFrame(rows), f"to_{suffix}")(path, index=False)
    return str(path)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["2", "10", "1"], [2, 10, 1]),
        ([2.0, 0.0, 1.0], [2, 0, 1]),
        ([5, 4, 2.5], [5.0, 4.0, 2.5]),
        (["5", "4", "2.5"], [5.0, 4.0, 2.5]),
        (["pos", "neg", "1"], [2, 1, 0]),
        (["09", "10", "11"], [0, 1, 2]),
        (["b", "b ", " a"], [1, 1, 0]),
    ],
)
def test_labels_do_not_depend_on_the_files_format(tmp_path, labels, expected, suffix):
    assert main(["prepare", saved(tmp_path, labels, suffix), str(tmp_path / "out"), *CALL]) == 0
    stored = [row["labels"] for row in FeatureStore(tmp_path / "out")]
    assert [(float(each), "." in str(each)) for each in stored] == [
        (each, isinstance(each, float)) for each in expected
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    "labels",
    [[0, 1] * 100 + [0.5], [f"The answer is {n} apples." for n in range(9)], ["3,8", "2,5", "4"]],
)
def test_neither_a_slip_nor_free_text_becomes_a_kind_of_label(tmp_path, labels, suffix):
    assert main(["check", saved(tmp_path, labels, suffix), *CALL]) == 1
