import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import CollationWarning
from collators.data import Manifest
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
    [part(9, 1), part(1, 1, audio="other.wav"), part(1, 1, language="de")],
    ids=["a gap", "another recording", "another language"],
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


def test_speakers_at_once_share_a_cue_and_a_slight_overlap_gives_way():
    rows = [part(0, 3, "so"), part(3, 3, "hi"), part(3, 3, "hello"), part(5, 4, "well")]
    (window,) = join_segments(rows, max_gap=0)
    assert window["text"] == "<|0.00|> so<|3.00|><|3.00|> hi hello<|6.00|><|6.00|> well<|9.00|>"


def test_a_bad_segment_is_named_by_its_place_and_can_be_skipped():
    rows = Manifest([part(0, 1), part(1, 31)], places=["cue 1", "cue 7"])
    with pytest.warns(CollationWarning, match="cue 7"):
        assert len(join_segments(rows, on_error="skip")) == 1
    assert refused(join_segments, "talk.wav") == [("not-a-batch", None, [])]


def test_chinese_gains_no_spaces():
    rows = [part(0, 1, "今天天气很好"), part(1, 1, "我们去公园")]
    assert join_segments(rows, timestamps=False)[0]["text"] == "今天天气很好我们去公园"
