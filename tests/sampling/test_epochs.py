"""Each epoch has its own order, whether or not anything calls `set_epoch`."""

from functools import partial

import pytest
from torch.utils.data import DataLoader

from collators.sampling import BucketBatcher, BudgetBatchSampler, SortishBatchSampler

LENGTHS = [1 + n * 7 % 53 for n in range(60)]
BUILDS = [
    partial(BudgetBatchSampler, LENGTHS, 200),
    partial(BudgetBatchSampler, LENGTHS, 200, num_replicas=2, rank=1),
    partial(SortishBatchSampler, LENGTHS, 4),
    partial(BucketBatcher, LENGTHS, float, 200),
]


def told(build, epoch):
    sampler = build()
    sampler.set_epoch(epoch)
    first = list(sampler)
    assert list(sampler) == first
    return first


@pytest.mark.parametrize("build", BUILDS)
def test_each_pass_is_the_next_epoch_and_resumes_as_that(build):
    sampler, expected = build(), [told(build, epoch) for epoch in range(4)]
    assert [list(sampler), list(sampler)] == expected[:2] != expected[2:]
    next(iter(sampler))
    resumed = build()
    resumed.load_state_dict(sampler.state_dict())
    assert [list(resumed), list(resumed)] == [expected[2][1:], expected[3]]


def test_a_look_at_one_batch_does_not_put_a_rank_ahead():
    sampler = BUILDS[1]()
    next(iter(sampler))
    assert list(sampler) == told(BUILDS[1], 0)


def test_a_framework_can_say_the_epoch_unless_the_user_does():
    loader = DataLoader(LENGTHS, batch_sampler=(sampler := BUILDS[0]()))
    loader.batch_sampler.sampler.set_epoch(5)  # As Lightning and accelerate do.
    assert list(sampler) == told(BUILDS[0], 5)
    sampler.set_epoch(2)
    loader.batch_sampler.sampler.set_epoch(6)
    assert list(sampler) == told(BUILDS[0], 2)


@pytest.mark.parametrize("persistent", [False, True])
def test_so_is_each_pass_of_a_stream_through_workers(persistent):
    batcher = BUILDS[3]()
    loader = DataLoader(batcher, None, num_workers=2, persistent_workers=persistent)
    assert [list(loader) for _ in range(3)] == [told(BUILDS[3], epoch) for epoch in range(3)]
    assert batcher.state_dict()["epoch"] == 2
