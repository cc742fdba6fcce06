from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pytest
import soundfile

from collators import Collator, CTCCollator, Field
from collators.audio import load
from tests.support import WAV2VEC2, noise, processor, refused, warned

RECORDING = noise(8 * 16000)
AUDIO = {"array": RECORDING, "sampling_rate": 16000}


def loaded(row):
    return Collator({"audio": Field(("time",), transform=load)})([row])["audio"][0].numpy()


def ctc(**columns):
    return CTCCollator(processor(WAV2VEC2))([{"audio": AUDIO, "text": "a"} | columns])


@pytest.mark.parametrize(
    "times",
    [
        {"offset": 2, "duration": 1.5},
        {"start": 2, "end": 3.5},
        {"start": "2", "duration": "1,5"},
        {"begin_time": 2.0, "end_time": 3.5},
        {"segmentStart": "0:02", "segmentEnd": "00:00:03.500"},
        {"start_ms": 2000, "end_ms": 3500},
        {"start": 32000, "stop": 56000},
        {"start": 2000, "end": 3500, "duration": 1.5},
        {"frame_offset": 32000, "num_frames": 24000},
        {"onset": 2, "offset": 3.5},
        {"start": timedelta(seconds=2), "end": timedelta(seconds=3.5)},
        {"start": Decimal("2.0"), "end": Decimal("3.5")},
        {"start": time(0, 0, 2), "end": time(0, 0, 3, 500000)},
        {"start": np.timedelta64(2000, "ms"), "end": "0 days 00:00:03.500000"},
        {"offset": 2, "duration_ms": 1500},
        {"offset": np.nan, "duration": np.nan, "start": 2, "end": 3.5},
        {"start": None, "end": None, "start_time": 2, "end_time": 3.5},
    ],
)
def test_a_segment_is_cut_under_any_usual_names(times, tmp_path):
    soundfile.write(tmp_path / "a.wav", RECORDING, 16000, "FLOAT")
    for audio in (AUDIO, tmp_path / "a.wav"):
        np.testing.assert_array_equal(loaded({"audio": audio} | times), RECORDING[32000:56000])
    assert ctc(**times)["input_values"].shape == (1, 24000)


@pytest.mark.parametrize(
    "columns",
    [
        {"begin_time": 512.25, "end_time": 520.25},  # Where it was cut from a longer recording.
        {"start_seconds": 30, "end_seconds": 38.6},
        {"start": 1000, "end": 9000},
        {"chunk_start": 60.5, "chunk_end": 68.5},
        {"start": 0, "end": 0},
        {"start": -1, "end": -1},
        {"start_time": 1_700_000_000, "end_time": 1_700_000_060},
        {"timestamp": 1_700_000_000, "answer_start": 4, "answer_end": 9},
        {"duration": 3},
        {"start": 0, "end": -1},
        {"start": "2020-01-02", "end": "2020-01-03"},
        {"start": [0.5, 1], "end": [1, 2]},
        {"id": 7, "speaker": "b", "up_votes": 2, "down_votes": 0, "channel": "BBC Radio 4"},
    ],
)
def test_what_only_describes_a_clip_neither_cuts_it_nor_draws_a_word(columns):
    assert ctc(**columns)["input_values"].shape == (1, len(RECORDING))


@pytest.mark.parametrize(
    "times",
    [
        {"start": 2000, "end": 7000},  # Samples, or milliseconds.
        {"start": 5000, "end": 8300},  # Samples, or milliseconds that are a little off.
        {"start": 10000, "end": 18100},  # Samples, or the milliseconds of the whole clip.
        {"start_sample": 16000, "end_sample": 48000, "sample_rate": 8000},
        {"start": 20.5, "end": 22},
        {"start": 3, "end": 2.5},
        {"start": 1, "end": 2.5, "start_ms": 4000, "end_ms": 5000},
    ],
)
def test_times_that_are_in_doubt_or_outside_are_refused(times):
    assert refused(ctc, **times) == [("bad-segment", "audio", [0])]


@pytest.mark.parametrize(
    "columns",
    [
        {"end": 2.5},
        {"vad_start": 2.5, "vad_end": 5.5},
        {"tmin": "2.5", "tmax": "5.5"},
        {"from": 2, "to": 5},
        {"timestamp": [2.5, 5.5]},
        {"segment": {"start": 2.5, "end": 5.5}},
        {"channel": "ch1"},
    ],
)
def test_what_may_select_a_part_and_is_not_followed_is_reported(columns):
    expected = [("column-unused", name, [0]) for name in columns]
    assert warned(ctc, **columns) == warned(loaded, {"audio": AUDIO} | columns) == expected


@pytest.mark.parametrize("channel", [1, "1", "B", "right", [1]])
def test_a_rows_channel_is_taken(channel):
    stereo = np.stack([noise(800, 1), noise(800, 2)])
    row = {"audio": stereo, "sample_rate": 16000, "channel": channel}
    np.testing.assert_array_equal(loaded(row), stereo[1])
    assert refused(loaded, row | {"channel": 2}) == [("bad-segment", "audio", [0])]


def test_times_that_a_field_reads_are_targets_and_cut_nothing():
    fields = {"audio": Field(("time",), transform=load), "start": Field(()), "end": Field(())}
    batch = Collator(fields)([{"audio": AUDIO, "start": 2.0, "end": 3.5}])
    assert batch["audio"].shape == (1, len(RECORDING))


def test_a_users_own_loader_is_told_of_the_segment_that_it_cannot_see():
    collate = Collator({"audio": Field(("time",), transform=lambda audio: audio["array"])})
    codes = {code for code, _, _ in warned(collate, [{"audio": AUDIO, "start": 2, "end": 3}])}
    assert codes == {"column-unused"}
