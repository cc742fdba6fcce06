import pickle

import datasets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import AutoCollator
from collators.data import read
from collators.sampling import PackedClips
from collators.text.timestamps import cues_in
from tests.support import CLIPS, WHISPER, clip, processor, refused, warned

RATE = 1000


def level(number, samples):
    """A clip that can be told from every other by its samples."""
    wave = np.resize(np.float32([1, -1]) * (number + 1) / 100, samples)
    return {"audio": {"array": wave, "sampling_rate": RATE}, "text": f"w{number}"}


def unread(seconds):
    return [{"audio": "absent.wav", "duration": each, "text": "a"} for each in seconds]


def mates(windows):
    return {frozenset(windows.rows_in(index)) for index in range(len(windows))}


@given(st.lists(st.integers(100, 30_000), max_size=25), st.integers(0, 3))
def test_each_clip_is_heard_once_at_its_timestamps(lengths, epoch):
    rows = [level(*each) for each in enumerate(lengths)]
    windows = PackedClips(rows, timestamps=True, sampling_rate=RATE)
    count, seen = len(windows), []
    windows.set_epoch(epoch)
    assert len(windows) == count
    for index, window in enumerate(windows):
        samples, numbers = window["audio"]["array"], windows.rows_in(index)
        assert len(samples) <= 30 * RATE
        for cue, number in zip(cues_in(window["text"], 30), numbers, strict=True):
            own = np.flatnonzero(abs(samples) == rows[number]["audio"]["array"][0])
            assert (cue.words, len(own)) == (f"w{number}", lengths[number])
            times = (own[0] / RATE, (own[-1] + 1) / RATE)
            assert (cue.start, cue.end) == pytest.approx(times, abs=0.0101)
        seen += numbers
    assert sorted(seen) == list(range(len(rows)))


@pytest.mark.parametrize(
    ("column", "options"),
    [("language", {}), ("task", {}), ("locale", {}), ("speaker", {"group_by": "speaker"})],
)
def test_kinds_never_share_a_window(column, options):
    rows = [level(n, 2000) | {column: "abc"[n % 3]} for n in range(9)]
    windows = PackedClips(rows, sampling_rate=RATE, **options)
    found = {window[column]: sorted(window["text"].split()) for window in windows}
    assert found == {"a": ["w0", "w3", "w6"], "b": ["w1", "w4", "w7"], "c": ["w2", "w5", "w8"]}


def test_mates_follow_the_seed_and_the_epoch():
    rows = unread(np.random.default_rng(0).uniform(2, 10, 500))
    windows = PackedClips(rows)
    first = mates(windows)
    assert first == mates(PackedClips(rows)) != mates(PackedClips(rows, seed=1))
    windows.set_epoch(1)
    assert len(first & mates(windows)) < 0.05 * len(first)
    assert mates(pickle.loads(pickle.dumps(windows))) == mates(windows)


def test_common_voice_leaves_little_padding(real_data):
    seconds = np.loadtxt(real_data / "lengths" / "commonvoice_en_seconds.txt")
    seconds = seconds[seconds <= 30]
    assert 1 - seconds.sum() / (30 * len(PackedClips(unread(seconds)))) < 0.04


@pytest.mark.parametrize("timestamps", [False, True])
@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_labels_stay_within_the_decoders_limit(timestamps, has_tokenizer):
    rows = [{"audio": clip(0.5), "text": "ሰላም " * 7, "language": "am"}] * 30
    tokenizer = processor(WHISPER) if has_tokenizer else None
    windows = PackedClips(rows, timestamps=timestamps, tokenizer=tokenizer)
    labels = AutoCollator.from_pretrained(WHISPER)(windows[:])["labels"]
    assert 380 < labels.shape[1] <= 448


def test_a_clips_own_timestamps_move_with_it():
    rows = [level(n, 2000) | {"text": "<|0.50|>a<|1.00|>"} for n in range(2)]
    (timed,), (bare,) = (PackedClips(rows, timestamps=t, sampling_rate=RATE) for t in (True, False))
    assert (timed["text"], bare["text"]) == ("<|0.50|> a<|1.00|><|2.70|> a<|3.20|>", "a a")


def test_files_and_datasets_give_the_same_windows():
    rows = list(read(CLIPS))
    (ours,), (theirs,) = PackedClips(rows), PackedClips(datasets.Dataset.from_list(rows))
    assert ours["text"] == theirs["text"]
    assert np.array_equal(ours["audio"]["array"], theirs["audio"]["array"])


def test_bad_rows_are_named_by_their_own_numbers():
    rows = [level(0, 500), level(1, 31_000), level(2, 500) | {"text": None}]
    found = [("missing-value", "text", [2]), ("too-long", "audio", [1])]
    assert sorted(refused(PackedClips, rows)) == found
    assert sorted(warned(PackedClips, rows, on_error="skip")) == found
    windows = PackedClips([level(0, 500), *unread([1])])
    assert refused(windows.__getitem__, 0) == [("file-unreadable", None, [1])]


def test_a_false_duration_never_overfills_a_window():
    rows = [level(0, 20_000), level(1, 20_000) | {"duration": 2}]
    assert refused(PackedClips(rows).__getitem__, 0) == [("bad-length", "duration", [1])]


@pytest.mark.parametrize(
    "options", [{"seconds": 0}, {"seed": -1}, {"tokenizer": 3}, {"rows": iter([])}, {"rows": "a"}]
)
def test_bad_options(options):
    assert refused(PackedClips, **{"rows": []} | options) == [("bad-option", None, [])]


def test_packing_hides_no_warning():
    assert warned(PackedClips([level(0, 500) | {"text": ""}, level(1, 500)]).__getitem__, 0) == [
        ("empty-text", "text", [0])
    ]
    rows = [level(n, 500) | {"translation": f"t{n}"} for n in range(2)]
    (window,) = PackedClips(rows)
    assert window["translation"] == window["text"].replace("w", "t")
    collate = AutoCollator.from_pretrained(WHISPER, language="de", task="translate")
    assert warned(collate, [window]) == [("column-unused", "translation", [0])]


def test_a_text_that_no_window_holds_is_refused_as_its_row():
    rows = [level(0, 500), level(1, 500) | {"text": "so " * 445}]
    assert refused(PackedClips, rows, tokenizer=processor(WHISPER)) == [("too-long", "text", [1])]
