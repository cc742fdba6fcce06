"""A segment is what plays at that time, from the default track."""

import numpy as np
import pytest

from collators.audio import duration, load
from tests.audio.recordings import (
    AAC,
    NAMES,
    RATE,
    chirp,
    encoded,
    rate_of,
    remuxed,
    sample,
    two_tracks,
)
from tests.support import refused


def assert_segments_match_the_whole(data, offsets):
    rate = rate_of(data)
    whole = load(data, rate)
    for offset in offsets:
        part = load(data, rate, offset=offset, duration=0.5)
        # Opus is decoded at another rate, and resampling blurs the ends.
        wanted = whole[round(offset * rate) :][: rate // 2]
        np.testing.assert_allclose(part[400:-400], wanted[400:-400], atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_segment_is_that_part_of_the_whole_and_nothing_is_printed(name, capfd):
    data = sample(name)
    capfd.readouterr()
    offsets = (0.02, 3.3, 10.26, 11.9, 12.78, 13.4)
    assert_segments_match_the_whole(data, offsets)
    assert "mpg123" not in capfd.readouterr().err


def test_so_is_one_of_joined_files():
    assert_segments_match_the_whole(sample("mp3") * 3, (13.8, 14.6, 15.2, 30, 41))
    assert_segments_match_the_whole(sample("opus") + sample("late opus"), (13.8, 20))


@pytest.mark.parametrize("early", [160, 4000])
def test_ogg_that_was_cut_without_encoding_it_again_begins_before_time_zero(early):
    vorbis = remuxed(sample("vorbis"), "ogg", earlier=early / RATE)
    uncut = remuxed(sample("vorbis"), "ogg")
    np.testing.assert_allclose(load(vorbis), load(uncut)[early:], atol=1e-4)
    for data in (vorbis, remuxed(sample("ogg flac"), "ogg", earlier=early / RATE)):
        assert_segments_match_the_whole(data, (0, 5, 12.5))


@pytest.mark.parametrize("name", ["m4a", "live webm", "piped flac", "vorbis", "piped mp3"])
def test_a_segment_past_the_end_is_refused(name):
    assert refused(load, sample(name), offset=13.5, duration=1)[0][0] == "bad-segment"
    assert refused(load, sample(name), offset=500)[0][0] == "bad-segment"


@pytest.mark.parametrize(("container", "codec"), [("matroska", "flac"), ("mp4", "alac")])
def test_sound_that_starts_late_in_a_video_keeps_its_time(container, codec):
    data = encoded(container, codec, video=True, start=2)
    played = np.concatenate([np.zeros(2 * RATE), chirp(14)])
    np.testing.assert_allclose(load(data), played, atol=1e-4)
    for offset in (1, 4, 13):
        part = load(data, offset=offset, duration=2)
        np.testing.assert_allclose(part, played[offset * RATE :][: 2 * RATE], atol=1e-4)
    assert duration(data) == 16


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [("matroska", "flac", {}), ("ipod", "aac", AAC), ("ogg", "flac", {})],
)
def test_a_recorded_pause_is_silence(container, codec, options):
    data = encoded(container, codec, options, pause=(9, 3))
    whole = load(data)
    assert len(whole) / RATE == pytest.approx(17, abs=0.07)
    assert not whole[21 * RATE // 2 : 23 * RATE // 2].any()
    after = load(data, offset=15, duration=0.4)
    assert np.corrcoef(after, chirp(14)[12 * RATE :][: len(after)])[0, 1] > 0.98
    across = load(data, offset=11, duration=4)
    np.testing.assert_allclose(across, whole[11 * RATE : 15 * RATE], atol=1e-4)


def test_a_pause_in_opus_is_silence_too():
    data = encoded("ogg", "libopus", {"compression_level": "0"}, pause=(5, 3))
    assert len(load(data)) / RATE == pytest.approx(17, abs=0.07)
    after = load(data, offset=13, duration=0.5)
    assert np.corrcoef(after, chirp(14)[10 * RATE :][: len(after)])[0, 1] > 0.9


@pytest.mark.parametrize(("default", "seconds"), [(None, 1), (0, 1), (1, 2)])
def test_the_default_track_is_taken_or_else_the_first(default, seconds):
    np.testing.assert_allclose(load(two_tracks(default)), chirp(seconds), atol=1e-4)
