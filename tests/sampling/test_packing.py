from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators.sampling import PackedRows, pack
from tests.support import refused, warned


def best_fit_one_by_one(lengths, size):
    rooms = []
    for length in sorted(lengths, reverse=True):
        room = min((room for room in rooms if room >= length), default=None)
        if room is not None:
            rooms.remove(room)
        rooms.append((size if room is None else room) - length)
    return len(rooms)


@given(st.lists(st.integers(0, 24), max_size=150), st.integers(24, 60))
def test_bins_hold_every_row_and_are_as_few_as_plain_best_fit(lengths, size):
    bins = pack(lengths, size)
    assert sorted(chain(*bins)) == list(range(len(lengths)))
    assert all(sum(lengths[row] for row in rows) <= size for rows in bins)
    assert len(bins) == best_fit_one_by_one(lengths, size)


ROWS = [{"input_ids": ids, "labels": [-n for n in ids]} for ids in ([1, 2], [3, 4, 5, 6, 7], [8])]


@pytest.mark.parametrize(
    ("overflow", "kept"), [("split", [1, 2, 3, 4, 5, 6, 7, 8]), ("truncate", [1, 2, 3, 4, 5, 6, 8])]
)
def test_nothing_is_split_or_lost_unless_asked(overflow, kept):
    assert refused(PackedRows, ROWS, 4) == [("over-budget", "input_ids", [1])]
    bins = list(PackedRows(ROWS, 4, overflow=overflow))
    assert sorted(chain(*(each["input_ids"] for each in bins))) == kept
    for each in bins:
        assert (each["labels"] == -each["input_ids"]).all()
        assert each["seq_lengths"].sum() == len(each["input_ids"]) <= 4


def test_misaligned_labels_are_not_joined_into_a_bin():
    rows = [{"input_ids": [1], "labels": [1, 2]}, {"input_ids": [3, 4], "labels": [3]}]
    assert refused(list, PackedRows(rows, 4)) == [("misaligned", "labels", [0, 1])]


def test_audio_is_not_left_out_of_bins_without_a_word():
    rows = [{"input_ids": [5, 6], "input_features": [[0.5, 0.25]]}]
    assert warned(PackedRows, rows, 4) == [("column-unused", "input_features", [])]
