import json
import os
from itertools import chain, count, islice

import datasets
import numpy as np
import pytest
import soundfile
from torch.utils.data import DataLoader

from collators import CollationError
from collators.data import mix
from collators.sampling import BucketBatcher
from tests.streams import Shards, Unsplit, corpus
from tests.support import noise, refused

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


def over(rows):
    return BucketBatcher(rows, "input_ids", 30, buffer_size=5)


def through(stream, workers, stop=None, **options):
    loader = DataLoader(stream, batch_size=None, collate_fn=list, num_workers=workers, **options)
    return ids(islice(loader, stop))


def in_legs(build, legs, **options):
    """The batches of one epoch, with a new batcher for each (workers, batches) of `legs`."""
    seen, state = [], None
    for workers, stop in legs:
        stream = over(build())
        if state:
            stream.load_state_dict(json.loads(state))
        seen += through(stream, workers, stop, **options)
        state = json.dumps(stream.state_dict(consumed=len(seen)))
    return seen


def shuffled():
    stream = datasets.Dataset.from_list(corpus("a", 30)).to_iterable_dataset(num_shards=2)
    return stream.shuffle(seed=1, buffer_size=4)


def uneven():
    return Shards("a", [3, 25, 9])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("build", "legs"),
    [
        (uneven, [(3, 1), (3, 1), (3, 8), (3, None)]),
        (uneven, [(2, 3), (0, 8), (1, 2), (2, None)]),
        (shuffled, [(0, 3), (2, None)]),
        (lambda: corpus("a", 30), [(2, 3), (0, 2), (2, None)]),
        (lambda: mix([uneven(), Unsplit(corpus("b", 9))], [1, 2]), [(2, 5), (2, 9), (0, None)]),
    ],
)
def test_a_resume_gives_the_same_batches_in_the_same_order(build, legs):
    assert in_legs(build, legs) == through(over(build()), legs[0][0])


def test_a_released_state_means_the_batches_that_the_loader_gave():
    whole, resumed = through(over(uneven()), 2), over(uneven())
    state = {"seed": 0, "epoch": 0, "position": 15, "fingerprint": resumed._fingerprint}
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert through(resumed, 2) == whole[15:]


def test_a_stream_that_worker_init_fn_splits_resumes_with_as_many_workers():
    source = Unsplit(corpus("a", 30))

    def split(worker):
        source.rows = source.rows[:8] if worker else source.rows[8:]

    seen = in_legs(lambda: source, [(2, 1), (2, 1), (2, 8), (2, None)], worker_init_fn=split)
    assert sorted(seen) == sorted(through(over(source), 2, worker_init_fn=split))
    with pytest.raises(CollationError, match="resume with the num_workers"):
        in_legs(lambda: source, [(2, 1), (0, None)], worker_init_fn=split)


def test_a_generator_around_a_sharded_stream_loses_no_row():
    batches = through(over(row for row in uneven()), 2)
    assert sorted(chain(*batches)) == sorted(row["id"] for row in uneven())


def test_set_epoch_and_a_state_reach_persistent_workers():
    stream = over(uneven())
    options = {"num_workers": 2, "persistent_workers": True}
    loader = DataLoader(stream, batch_size=None, collate_fn=list, **options)
    first = ids(loader)
    stream.set_epoch(1)
    second = ids(loader)
    state = stream.state_dict(consumed=3)
    assert first != second == through(stream, 2)
    stream.set_epoch(0)
    assert ids(loader) == first
    stream.load_state_dict(state)
    assert [ids(loader), ids(loader)] == [second[3:], second]


def test_a_damaged_state_is_refused():
    stream = over(uneven())
    for damage in ({"part_0": 1}, {"part_0": "0"}, {"turn": 2}, {"position": None}):
        assert refused(stream.load_state_dict, stream.state_dict() | damage)[0][0] == "bad-option"


def open_files():
    return len(os.listdir("/dev/fd"))


def test_decoders_wait_closed_and_come_back_as_they_were(tmp_path):
    try:
        import torchcodec.decoders  # noqa: F401
    except (ImportError, OSError, RuntimeError):
        pytest.skip("torchcodec cannot be loaded")
    soundfile.write(path := tmp_path / "a.wav", noise(1600).reshape(800, 2), 16000)
    rows = datasets.Dataset.from_dict({"audio": [str(path)] * 40})
    rows = rows.cast_column("audio", datasets.Audio(sampling_rate=8000, num_channels=1))
    expected, before = rows[0]["audio"].get_all_samples(), open_files()
    batches = iter(BucketBatcher(mix([rows.to_iterable_dataset(), rows]), "audio", 0.1))
    samples = next(batches)[0]["audio"].get_all_samples()
    assert open_files() < before + 10
    assert (samples.sample_rate, samples.data.tolist()) == (8000, expected.data.tolist())


def test_a_buffer_is_full_at_so_many_open_files_but_not_at_slices_of_one(tmp_path):
    np.save(path := tmp_path / "a.npy", np.zeros(300))
    each_its_own = ({"x": np.load(path, mmap_mode="r")[:1]} for _ in range(300))
    assert list(map(len, BucketBatcher(each_its_own, "x", 999))) == [128, 128, 44]
    whole = np.load(path, mmap_mode="r")
    assert list(map(len, BucketBatcher(({"x": whole[:1]} for _ in range(300)), "x", 999))) == [300]
