from itertools import chain, count, islice

import pytest
from torch.utils.data import DataLoader

from collators.sampling import BucketBatcher
from tests.support import refused

ROWS = [{"id": n, "input_ids": [1] * (1 + n * 7 % 20)} for n in range(300)]


def batcher(**options):
    return BucketBatcher(ROWS, "input_ids", 60, buffer_size=70, **options)


def ids(batches):
    return [[row["id"] for row in batch] for batch in batches]


@pytest.mark.parametrize(("workers", "start"), [(0, None), (2, "fork"), (1, "spawn")])
def test_each_row_comes_once_within_the_budget(workers, start):
    options = {"num_workers": workers, "multiprocessing_context": start}
    batches = list(DataLoader(batcher(), batch_size=None, collate_fn=list, **options))
    assert ids(batches) == ids(batcher())
    assert sorted(chain(*ids(batches))) == list(range(300))
    assert max(len(b) * max(len(row["input_ids"]) for row in b) for b in batches) <= 60


def test_it_reads_no_further_than_its_buffer():
    endless = count(1)
    next(iter(BucketBatcher(endless, lambda row: 1, 4, buffer_size=10)))
    assert next(endless) == 11


def test_it_resumes_and_changes_by_epoch():
    first, resumed = batcher(), batcher()
    list(islice(first, 30))
    resumed.load_state_dict(first.state_dict())
    assert ids(resumed) == ids(batcher())[30:]
    resumed.set_epoch(1)
    assert ids(resumed) != ids(batcher())


def test_ranks_share_the_rows_in_equally_many_batches():
    one, other = (ids(batcher(num_replicas=2, rank=rank)) for rank in (0, 1))
    assert len(one) == len(other)
    assert sorted(chain(*one, *other)) == list(range(300))


def test_a_long_row_is_named_by_its_place_in_the_stream():
    stream = BucketBatcher([1] * 25 + [9], float, 4, buffer_size=10)
    assert refused(list, stream) == [("over-budget", None, [25])]


@pytest.mark.parametrize("length", [None, 0])
def test_a_stream_of_tuples(length):
    rows = [(row["input_ids"], row["id"]) for row in ROWS]
    batches = BucketBatcher(rows, length, 60, buffer_size=70)
    assert [[id_ for _, id_ in batch] for batch in batches] == ids(batcher())
