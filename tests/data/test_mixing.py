import pickle
from collections import Counter
from itertools import count, islice

import datasets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from collators import CausalLMCollator, CollationError, CollationWarning, Collator, diagnose
from collators.data import FeatureStore, mix, read
from collators.sampling import BucketBatcher, BudgetBatchSampler, PackedClips, lengths_of
from tests.streams import Shards, Unsplit, corpus, ids
from tests.support import CLIPS, GPT2, processor, refused

sizes_and_weights = st.lists(
    st.tuples(st.integers(1, 30), st.integers(1, 9)), min_size=1, max_size=4
)


def corpora_of(pairs):
    return [corpus(name, size) for name, (size, _) in zip("abcd", pairs, strict=False)]


def loaded(rows, workers, **options):
    return ids(DataLoader(rows, batch_size=None, num_workers=workers, **options))


@pytest.fixture
def manifest(tmp_path):
    """Its third line has a hole."""
    lines = ['{"id": "m0", "input_ids": [1]}', "", '{"id": "m1", "input_ids": [1, null]}']
    lines += [f'{{"id": "m{n}", "input_ids": [{n}]}}' for n in (2, 3)]
    (tmp_path / "small.jsonl").write_text("\n".join(lines))
    return read(tmp_path / "small.jsonl")


@given(sizes_and_weights, st.booleans(), st.integers(0, 9))
def test_without_weights_every_row_comes_once(pairs, as_stream, seed):
    corpora = corpora_of(pairs)
    first = iter(corpora[0]) if as_stream else corpora[0]
    mixed = mix([first, *corpora[1:]], seed=seed)
    assert sorted(ids(mixed)) == sorted(row["id"] for each in corpora for row in each)


@given(sizes_and_weights, st.booleans(), st.integers(0, 9))
def test_weights_are_the_shares_and_the_epoch_ends_with_the_last_new_row(pairs, as_stream, seed):
    corpora, weights = corpora_of(pairs), np.array([weight for _, weight in pairs])
    drawn = ids(mix(list(map(Unsplit, corpora)) if as_stream else corpora, weights, seed=seed))
    times = Counter(drawn)
    repeats = [[times[row["id"]] for row in each] for each in corpora]
    assert all(1 <= min(each) >= max(each) - 1 for each in repeats)
    assert min(map(max, repeats)) == 1
    for stop in (len(drawn) // 2, len(drawn)):
        seen = Counter(name[0] for name in drawn[:stop])
        for name, share in zip("abcd", weights / weights.sum(), strict=False):
            assert abs(seen[name] - share * stop) <= len(pairs)


@pytest.mark.parametrize("kind", [list, Unsplit])
def test_the_seed_decides_the_order_and_a_pickle_keeps_it(kind):
    def build(seed):
        return mix([kind(corpus("a", 20)), corpus("b", 9), []], [1, 1, 0], seed=seed)

    assert ids(pickle.loads(pickle.dumps(build(1)))) == ids(build(1)) != ids(build(2))


def test_each_corpus_is_measured_its_own_way_and_each_row_once(tmp_path):
    reads = Counter()

    class Counting(list):
        def __getitem__(self, index):
            reads[index] += 1
            return super().__getitem__(index)

    corpora = [
        FeatureStore.write(tmp_path / "store", corpus("a", 40)),
        datasets.Dataset.from_list(corpus("b", 7)),
        Counting(corpus("c", 12)),
    ]
    mixed = mix(corpora, [1, 1, 2])
    lengths = lengths_of(mixed, "input_ids")
    assert set(reads.values()) == {1}
    mixed.set_epoch(3)
    assert lengths.tolist() == [len(row["input_ids"]) for row in mixed]
    loader = DataLoader(mixed, batch_sampler=BudgetBatchSampler(lengths, 60), collate_fn=Collator())
    assert max(batch["input_ids"].numel() for batch in loader) <= 60


def test_seconds_go_with_seconds_and_not_with_tokens():
    clips, windows = read(CLIPS), PackedClips(read(CLIPS), seconds=8)
    mixed = mix([clips, [{"duration": 2}], windows])
    expected = [*lengths_of(clips), 2, *[8] * len(windows)]
    assert sorted(lengths_of(mixed)) == sorted(expected)
    (batch,) = BucketBatcher(mix([iter(clips[:1]), [{"duration": 2}]]), None, 99)
    assert len(batch) == 2
    before = windows.rows_in(0), windows.rows_in(1)
    mixed.set_epoch(1)
    assert (windows.rows_in(0), windows.rows_in(1)) != before
    with pytest.raises(CollationError, match=r"corpus 0 is measured in seconds.*corpus 1 in pos"):
        lengths_of(mix([clips, corpus("a", 2)]))


def test_errors_name_the_corpus_and_its_line(manifest, tmp_path):
    mixed, place = mix([corpus("a", 9), manifest], [1, 1]), "corpus 1, small.jsonl, line 3"
    stream = mix([Unsplit(corpus("a", 9)), manifest], [1, 1])
    for use in (
        lambda: list(DataLoader(mixed, 4, collate_fn=Collator())),
        lambda: list(DataLoader(BucketBatcher(stream, None, 50), None, collate_fn=Collator())),
        lambda: FeatureStore.write(tmp_path / "a", mixed, collator=Collator()),
        lambda: FeatureStore.write(tmp_path / "a", stream, collator=Collator()),
        lambda: diagnose(mixed).raise_errors(),
        lambda: diagnose(stream).raise_errors(),
    ):
        with pytest.raises(CollationError, match=place):
            use()
    with pytest.raises(CollationError, match=r"\(corpus 1, its row 0\): .*gone.wav"):
        lengths_of(mix([read(CLIPS), [{"audio": "gone.wav"}]]))
    with pytest.raises(CollationError, match=rf"\({place}\): it takes 2"):
        list(BucketBatcher(mix([iter(corpus("a", 1)), manifest]), None, 1))


def test_a_corpus_that_raises_is_named():
    class Failing(list):
        def __getitem__(self, index):
            return {"input_ids": [1 // (index - 2)]}

    mixed = mix([corpus("a", 3), Failing(range(4))])
    with pytest.raises(CollationError, match="corpus 1, its row 2: ZeroDivisionError"):
        list(mixed)
    assert str(diagnose(mixed)).count("corpus 1, its row 2") == 1
    with pytest.raises(CollationError, match="corpus 1, after its row 1: ZeroDivisionError"):
        list(mix([corpus("a", 3), (1 // n for n in (2, 1, 0))]))


@pytest.mark.parametrize("kind", [list, Unsplit])
def test_a_clean_mix_has_no_bad_row_in_any_epoch(kind, manifest):
    rows = corpus("a", 9)
    rows[4] = {"id": "a4", "input_ids": None}
    mixed = mix([kind(rows), manifest], [1, 1])
    clean = diagnose(mixed).clean(mixed)
    good = {*ids(rows), *ids(manifest)} - {"a4", "m1"}
    clean.set_epoch(1)
    assert set(ids(clean)) == set(loaded(clean, 2)) == good
    if kind is list:
        assert lengths_of(clean).tolist() == [len(row["input_ids"]) for row in clean]


@pytest.mark.parametrize("kind", [list, Unsplit])
def test_a_repeat_for_the_share_is_no_duplicate_but_a_row_in_two_corpora_is(kind):
    def rows(first, stop):
        return kind([{"input_ids": [n] * 40} for n in range(first, stop)])

    collate = CausalLMCollator(processor(GPT2))
    assert diagnose(mix([rows(0, 100), rows(100, 130)], [1, 1]), collate).diagnostics == []
    (found,) = diagnose(mix([rows(0, 100), rows(70, 100)]), collate).diagnostics
    assert (found.code, len(found.rows)) == ("duplicate-row", 30)


def test_a_store_of_a_mix_holds_its_rows(tmp_path):
    mixed = mix([datasets.Dataset.from_list(corpus("a", 9)), corpus("b", 2)], [1, 1])
    assert ids(FeatureStore.write(tmp_path / "store", mixed)) == ids(mixed)


def every_kind():
    hugging_face = datasets.Dataset.from_list(corpus("e", 7)).to_iterable_dataset(num_shards=3)
    generator = (row for row in Shards("f", [2, 3]))
    return [
        *(corpus("a", 9), Unsplit(corpus("b", 5)), Shards("c", [4, 1, 3]), Shards("d", [6])),
        *(hugging_face, generator, mix([Shards("g", [3, 3]), corpus("h", 1)])),
    ]


def test_workers_give_each_row_once_whether_or_not_a_corpus_splits_itself():
    expected = sorted(row["id"] for each in every_kind() for row in each)
    assert sorted(loaded(mix(every_kind()), 2)) == expected


def test_a_stream_that_asks_for_its_worker_only_once_loses_no_row():
    class Remembering(Unsplit):
        mine = None

        def __iter__(self):
            self.mine = self.mine or list(self.rows)
            return iter(self.mine)

    mixed = mix([Remembering(Shards("a", [3, 3]))], [1])
    loader = DataLoader(mixed, batch_size=None, num_workers=2, persistent_workers=True)
    assert sorted(ids(loader)) == sorted(ids(loader)) == ids(corpus("a", 6))


def test_workers_keep_the_shares_of_a_corpus_with_one_shard():
    drawn = loaded(mix([Shards("a", [60]), Shards("b", [3, 9]), corpus("c", 1)], [3, 2, 1]), 2)
    assert sorted(name for name in drawn if name[0] == "a") == sorted(ids(corpus("a", 60)))
    assert len(set(drawn)) == 73
    assert Counter(name[0] for name in drawn) == pytest.approx({"a": 60, "b": 40, "c": 20}, abs=2)


def test_set_epoch_reaches_spawned_persistent_workers_and_their_corpora():
    mixed = pickle.loads(pickle.dumps(mix([Shards("a", [4, 4]), corpus("b", 8)])))
    options = {"multiprocessing_context": "spawn", "persistent_workers": True}
    loader, orders = DataLoader(mixed, batch_size=None, num_workers=1, **options), []
    for epoch in (0, 1):
        mixed.set_epoch(epoch)
        orders.append(ids(loader))
        assert orders[-1] == ids(mixed)
    assert orders[0] != orders[1]


def test_an_endless_stream_makes_an_endless_mix_and_a_spent_one_says_so():
    assert Counter(map(type, islice(mix([count(), ["x"]], [3, 1]), 40))) == {int: 30, str: 10}
    mixed = mix([iter("ab"), range(9)], [1, 1])
    with pytest.warns(CollationWarning, match="corpus 0 has ended and cannot be read again"):
        assert len(list(mixed)) == 11
    with pytest.raises(CollationError, match="corpus 0 has no rows"):
        list(mixed)


@pytest.mark.parametrize(
    ("corpora", "weights", "said"),
    [
        ([], None, "it takes a list of datasets"),
        ({"a": [1]}, None, "it takes a list of datasets"),
        ([[1], []], None, "corpus 1 has no rows"),
        ([[1], Unsplit([])], [1, 1], "corpus 1 has no rows"),
        ([[1], "train.csv"], None, "collators.data.read"),
        ([{"train": [1]}], None, "corpus 0 is a dict"),
        ([[1], None], None, "corpus 1 is None"),
        ([[1], [2]], [1], "it takes a list of 2 numbers"),
        ([[1], [2]], 0.5, "it takes a list of 2 numbers"),
        ([[1], [2]], [1, -1], "the weight of corpus 1 is -1"),
        ([[1], [2]], [float("nan"), 1], "the weight of corpus 0 is nan"),
        ([[1], [2]], ["1", 1], "the weight of corpus 0 is '1'"),
        ([[1], [2]], [0, 0], "every weight is 0"),
        ([[1], [2]], [1, 1e-12], "so an epoch would have"),
    ],
)
def test_what_cannot_be_mixed_is_refused(corpora, weights, said):
    with pytest.raises(CollationError, match=said):
        list(mix(corpora, weights))


def test_a_bad_seed_is_refused():
    assert refused(mix, [[1]], seed=None) == [("bad-option", None, [])]
