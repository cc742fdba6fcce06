import pickle

import datasets
import pandas
import pytest
import torch

from collators import AutoCollator, diagnose
from collators.data import ArrowRows, FeatureStore, Manifest
from collators.sampling import BudgetBatchSampler, lengths_of
from tests.support import BERT, refused

IDS = [[101, 5, 102], [101, 99999, 102], [101, 5, 6, 7, 102], [101, 5]]
ROWS = [{"input_ids": ids, "label": 0} for ids in IDS]


class Plain(torch.utils.data.Dataset):
    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return ROWS[index]


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(ROWS)


KINDS = {
    list: lambda folder: ROWS,
    tuple: lambda folder: tuple(ROWS),
    datasets.Dataset: lambda folder: datasets.Dataset.from_list(ROWS),
    ArrowRows: lambda folder: ArrowRows(datasets.Dataset.from_list(ROWS)),
    Manifest: lambda folder: Manifest(ROWS),
    FeatureStore: lambda folder: FeatureStore.write(folder / "store", ROWS),
    pandas.DataFrame: lambda folder: pandas.DataFrame(ROWS, index=[9, 8, 7, 6]),
    torch.utils.data.Subset: lambda folder: Plain(),
}


@pytest.fixture(scope="module")
def collate():
    return AutoCollator.from_pretrained(BERT, "classification")


@pytest.mark.parametrize("kind", KINDS)
def test_clean_keeps_the_kind_and_the_lengths(collate, kind, tmp_path):
    rows = KINDS[kind](tmp_path)
    report = diagnose(rows, collate)
    clean = pickle.loads(pickle.dumps(report.clean(rows)))
    assert (type(clean), lengths_of(clean).tolist(), len(rows)) == (kind, [3, 5, 2], 4)
    strict = diagnose(clean, collate).clean(clean, strict=True)
    assert diagnose(strict, collate).diagnostics == []
    assert sorted(BudgetBatchSampler(lengths_of(strict), 5)) == [[0], [1]]


@pytest.mark.parametrize("rows", [Stream(), datasets.Dataset.from_list(ROWS).to_iterable_dataset()])
def test_a_stream_stays_one(collate, rows):
    clean = diagnose(rows, collate).clean(rows, strict=True)
    assert isinstance(clean, torch.utils.data.IterableDataset)
    assert list(clean) == list(clean) == [ROWS[0], ROWS[2]]


def test_a_cleaned_manifest_still_cites_its_lines(collate):
    rows = Manifest(ROWS, places=list("abcd"))
    assert diagnose(rows, collate).clean(rows).locate(1) == "c"


def test_clean_takes_only_the_dataset_that_was_checked_whole(collate):
    report = diagnose(ROWS, collate)
    for other in (ROWS[1:], iter(ROWS), {"train": ROWS}, None):
        assert refused(report.clean, other)[0][0] == "bad-option"
    for shard in ((0, 2), (1, 2)):
        assert refused(diagnose(ROWS, collate, shard=shard).clean, ROWS)[0][0] == "bad-option"


@pytest.mark.parametrize(("rows", "size"), [(8, 4), (31, 15), (32, 16), (200, 16)])
def test_the_summary_compares_batches_that_are_smaller_than_the_dataset(rows, size):
    report = diagnose([{"x": [1] * (9 if row % 2 else 1)} for row in range(rows)])
    padding = report.padding(size)
    assert padding["budget"] < padding["random"]
    assert f"{padding['random']:.0%} in random batches of {size}, " in str(report)
    assert (report.to_dict()["batch_size"], report.to_dict()["padding"]) == (size, padding)
