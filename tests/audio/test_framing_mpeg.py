import io
from functools import cache

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from collators import CollationError
from collators.audio import framing_mpeg
from tests.support import noise


@cache
def mp3(rate):
    file = io.BytesIO()
    soundfile.write(file, noise(8 * rate), rate, format="MP3")
    return file.getvalue()


def framing(data):
    try:
        return framing_mpeg.bare_frames(data, "a.mp3")
    except CollationError as error:
        return error.diagnostics


@given(
    st.sampled_from([8000, 44100]),
    st.floats(0, 1),
    st.sampled_from([0, 0, 1, 500, 10**6]),
    st.sampled_from([b"", b"Xing", b"Info\0\0\0\1\0\0\0\5", bytes(300), b"\xff\xfb\x90", None]),
)
def test_counting_frames_in_runs_equals_counting_them_one_by_one(rate, place, lost, inserted):
    data, at = mp3(rate), int(place * len(mp3(rate)))
    data = data[:at] + (mp3(rate) if inserted is None else inserted) + data[at + lost :]
    in_runs = framing(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(framing_mpeg._Tally, "add_run", lambda tally, block: None)
        assert in_runs == framing(data)
