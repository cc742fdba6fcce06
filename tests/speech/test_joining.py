import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators.speech import join_segments
from collators.text.timestamps import cues_in
from tests.support import refused


def part(start, seconds, text="a", audio="talk.wav", **more):
    return {"audio": audio, "offset": start, "duration": seconds, "text": text, **more}


@given(st.lists(st.tuples(st.floats(0, 4), st.floats(0.1, 25)), max_size=20), st.randoms())
def test_each_segment_is_in_one_window_at_its_true_times(gaps_and_lengths, random):
    rows, reached = [], 0
    for number, (gap, seconds) in enumerate(gaps_and_lengths):
        rows.append(part(reached + gap, seconds, f"w{number}"))
        reached += gap + seconds
    windows = join_segments(random.sample(rows, len(rows)))
    found = [(each, cue) for each in windows for cue in cues_in(each["text"], each["duration"])]
    for row, (window, cue) in zip(rows, found, strict=True):
        times = (window["offset"] + cue.start, window["offset"] + cue.end)
        assert (cue.words, window["duration"] <= 30) == (row["text"], True)
        assert times == pytest.approx((row["offset"], row["offset"] + row["duration"]), abs=0.0101)


@pytest.mark.parametrize(
    "other",
    [part(9, 1), part(1, 1, audio="other.wav"), part(1, 1, language="de"), part(0.2, 0.5)],
    ids=["a gap", "another recording", "another language", "an overlap"],
)
def test_what_ends_a_window(other):
    assert len(join_segments([part(0, 1), part(1, 1)])) == 1
    assert len(join_segments([part(0, 1), other])) == 2


def test_previous_text_is_what_was_just_said():
    rows = [part(0, 20, "one"), part(20, 20, "two"), part(60, 5, "three")]
    windows = join_segments(rows, timestamps=False, previous_text=True)
    found = [(each["previous_text"], each["text"]) for each in windows]
    assert found == [("", "one"), ("one", "two"), ("", "three")]


def test_text_ends_a_window_too():
    assert len(join_segments([part(n, 1, "x" * 200) for n in range(4)])) == 2


def test_a_segment_that_no_window_holds_is_refused():
    assert refused(join_segments, [part(0, 1), part(1, 31)]) == [("too-long", "audio", [1])]
