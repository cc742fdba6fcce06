import json
from itertools import chain, combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from collators import Axis
from collators.sampling import BudgetBatchSampler, SortishBatchSampler
from tests.support import refused, warned

LENGTHS = np.random.default_rng(0).lognormal(1.5, 0.4, 3000)
lengths = st.lists(st.integers(0, 50) | st.floats(0, 50), max_size=120)


def epoch(sampler, number):
    sampler.set_epoch(number)
    return list(sampler)


def cost(batch, sizes=LENGTHS):
    return len(batch) * max(sizes[row] for row in batch)


@given(lengths, st.floats(50, 400), st.none() | st.integers(1, 9), st.integers(0, 99))
def test_every_epoch_has_each_row_once_within_the_budget(sizes, budget, cap, seed):
    sampler = BudgetBatchSampler(sizes, budget=budget, max_rows=cap, seed=seed)
    for number in range(4):
        batches = epoch(sampler, number)
        assert len(batches) == len(sampler)
        assert sorted(chain(*batches)) == list(range(len(sizes)))
        assert all(cost(b, sizes) <= budget and len(b) <= (cap or 999) for b in batches)
        assert all(cost(b, sizes) <= cost(batches[0], sizes) * (1 + 1e-9) + 1e-9 for b in batches)


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(1, 20)), min_size=1, max_size=80))
def test_rounded_widths_and_targets_count(pairs):
    sizes, targets = zip(*pairs, strict=True)
    options = {"target_lengths": targets, "target_budget": 45}
    axis = Axis(multiple_of=8, buckets=(10, 30, 60))
    for batch in BudgetBatchSampler(
        sizes, 130, pad_to_multiple_of=8, buckets=axis.buckets, **options
    ):
        assert len(batch) * axis.width(max(sizes[row] for row in batch)) <= 130
        assert cost(batch, targets) <= 45


def test_the_order_follows_the_seed_and_the_epoch():
    sampler = BudgetBatchSampler(LENGTHS, 100)
    assert epoch(sampler, 1) == epoch(BudgetBatchSampler(LENGTHS, 100), 1)
    assert epoch(sampler, 1) != epoch(BudgetBatchSampler(LENGTHS, 100, seed=1), 1)
    assert len({*map(frozenset, epoch(sampler, 0))} & {*map(frozenset, epoch(sampler, 3))}) < 9
    assert not hasattr(sampler, "batch_size")


@pytest.mark.parametrize("kind", [BudgetBatchSampler, SortishBatchSampler])
def test_resuming_gives_the_rest_of_the_epoch(kind):
    sampler = kind(LENGTHS, 100, seed=5)
    whole, batches = epoch(sampler, 2), iter(sampler)
    next(batches), next(batches)
    resumed = kind(LENGTHS, 100)
    resumed.load_state_dict(json.loads(json.dumps(sampler.state_dict())))
    resumed.set_epoch(2)
    loader = DataLoader(range(3000), batch_sampler=resumed, collate_fn=list, num_workers=1)
    assert list(loader) == whole[2:]
    assert epoch(resumed, 3) == epoch(sampler, 3)
    assert (
        refused(kind(LENGTHS[1:], 100).load_state_dict, sampler.state_dict())[0][0] == "bad-option"
    )


@pytest.mark.parametrize("kind", [BudgetBatchSampler, SortishBatchSampler])
@given(sizes=lengths, ranks=st.integers(1, 5))
def test_ranks_get_equal_steps_and_every_row(kind, sizes, ranks):
    shares = [list(kind(sizes, 60, num_replicas=ranks, rank=rank)) for rank in range(ranks)]
    rows = list(chain(*chain(*shares)))
    assert len(set(map(len, shares))) == 1
    assert set(rows) == set(range(len(sizes)))
    assert len(rows) == len(sizes) or all(len(batch) == 1 for batch in chain(*shares))


def test_ranks_get_similar_work_in_each_step():
    one, other = (BudgetBatchSampler(LENGTHS, 100, num_replicas=2, rank=rank) for rank in (0, 1))
    assert np.mean([abs(cost(a) - cost(b)) for a, b in zip(one, other, strict=True)]) < 1


def test_rows_that_cannot_be_batched_are_named():
    assert refused(BudgetBatchSampler, [1, 11, 10], 10) == [("over-budget", None, [1])]
    assert refused(BudgetBatchSampler, [1, -1, np.nan], 10) == [("bad-length", "lengths", [1, 2])]
    assert refused(BudgetBatchSampler, [1, None], 10) == [("missing-value", "lengths", [1])]
    assert warned(BudgetBatchSampler, [1, 11], 10, on_error="skip") == [("over-budget", None, [1])]


def test_few_distinct_lengths_still_fill_the_budget():
    sizes = np.repeat([16, 32, 128, 512], 2000)
    assert len(BudgetBatchSampler(sizes, 4096)) <= sizes.sum() / 4096 + 4


def test_sortish_batches_have_one_size_and_little_padding():
    batches = list(SortishBatchSampler(LENGTHS, 16))
    assert [len(batch) for batch in batches] == [16] * 187 + [8]
    assert LENGTHS.argmax() in batches[0]
    assert LENGTHS.sum() / sum(map(cost, batches)) > 0.94


def test_common_voice_is_batched_tightly_and_mixed_well(real_data):
    seconds = np.loadtxt(real_data / "lengths" / "commonvoice_en_seconds.txt")
    sampler = BudgetBatchSampler(seconds, budget=200)
    epochs = [epoch(sampler, number) for number in (0, 1)]
    first, second = ({p for b in each for p in combinations(sorted(b), 2)} for each in epochs)
    assert 1 - seconds.sum() / sum(cost(batch, seconds) for batch in epochs[0]) <= 0.02
    assert len(first & second) / len(first) <= 0.032
