from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from collators.speech.cutting import cuts

NONE = np.zeros(0)


def words(pauses_and_lengths):
    edges = np.cumsum(np.ravel(pauses_and_lengths))
    return edges[::2], edges[1::2]


@given(
    st.lists(st.tuples(st.floats(0, 5), st.floats(0.02, 1)), min_size=1, max_size=60),
    st.floats(2, 20),
)
def test_each_word_lies_whole_in_one_cut(spoken, longest):
    starts, ends = words(spoken)
    found = list(cuts(starts, ends, NONE, ends[-1], longest))
    assert [word for cut in found for word in range(cut.first, cut.stop)] == [*range(len(starts))]
    for cut in found:
        assert 0 <= cut.start <= starts[cut.first] < ends[cut.stop - 1] <= cut.end <= ends[-1]
        assert cut.end - cut.start <= longest + 1e-9
    assert all(earlier.end <= later.start for earlier, later in pairwise(found))


def test_the_widest_pause_is_taken():
    starts, ends = words([(0.6 if n == 7 else 0.1, 0.9) for n in range(14)])
    assert [cut.stop for cut in cuts(starts, ends, NONE, 15, 10)] == [7, 14]


def test_no_cut_holds_speech_that_the_text_lacks():
    starts, ends = words([(0, 1), (2, 1)])
    first, second = cuts(starts, ends, np.array([1.2, 2.9]), 4, 20)
    assert first.end < 1.2 < 2.9 < second.start
