import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from collators import AutoCollator, diagnose
from collators.data import read
from tests.data.files import read_with_warning, refusal_of, tree
from tests.support import WAV2VEC2, summary


def test_kaldi_pipes_are_refused_and_not_run(tmp_path):
    files = {
        "a.flac": None,
        "wav.scp": f"a a.flac\nb touch {tmp_path}/ran |\n",
        "segments": "u1 a 0.1 0.6\nu2 b 0 1\nu3 a 0 -1\n",
        "text": "u1 good\nu2 bad\n",
    }
    report = diagnose(read(tree(tmp_path, files)), AutoCollator.from_pretrained(WAV2VEC2))
    assert summary(report.diagnostics) == [
        ("not-local", "audio", [1]),
        ("missing-value", "text", [2]),
    ]
    assert (report.lengths[0], "segments, line 2" in str(report)) == (8000, True)
    assert not (tmp_path / "ran").exists()


def stereo(folder, **files):
    """Two seconds, of 0.25 on the left and -0.5 on the right."""
    soundfile.write(folder / "r.wav", np.tile([0.25, -0.5], (32_000, 1)), 16_000)
    return tree(folder, {"wav.scp": "r r.wav\n"} | files)


def test_a_segment_may_name_its_channel_and_end_a_little_late(tmp_path):
    rows = read(stereo(tmp_path, segments="a r 0 1 1\nb r 0.5 2.4 0\nc r 0 2.6\n"))
    assert [(row["duration"], row.get("channel")) for row in rows] == [
        (1, 1),
        (1.5, 0),
        (2.6, None),
    ]
    report = diagnose(rows, AutoCollator.from_pretrained(WAV2VEC2))
    assert [each for each in summary(report.diagnostics) if each[0] == "bad-segment"] == [
        ("bad-segment", "audio", [2])
    ]


def test_the_sides_of_a_call(tmp_path):
    files = {"wav.scp": "a r.wav\nb r.wav\n", "reco2file_and_channel": "a r A\nb r B\n"}
    assert [row["channel"] for row in read(stereo(tmp_path, **files))] == [0, 1]


def test_a_directory_is_read_whole_wherever_its_audio_lies(tmp_path):
    assert len(read(tree(tmp_path, {"wav.scp": "a train/a.wav\nb test/b.wav\n"}))) == 2


def test_the_named_scp_is_the_one_that_is_read(tmp_path):
    stereo(tmp_path, **{"clean.scp": "r /clean.wav\n", "text": "r hi\n"})
    assert read(tmp_path / "clean.scp") == [{"id": "r", "audio": "/clean.wav", "text": "hi"}]


def test_a_recording_without_segments_is_named(tmp_path):
    stereo(tmp_path, **{"wav.scp": "r r.wav\nlost r.wav\n", "segments": "u r 0 1\n"})
    assert "'lost'" in read_with_warning(tmp_path, "not-read")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("v r 0", "expected an"),
        ("v r 0 x", "no number"),
        ("v r 0 1 x", "no channel"),
        ("u r 1 2", "also on line 1"),
    ],
)
def test_a_malformed_segment(tmp_path, line, cause):
    said = refusal_of(stereo(tmp_path, segments=f"u r 0 1\n{line}\n"))
    assert ("segments, line 2" in said, cause in said) == (True, True)


ids = st.lists(st.sampled_from("abcde"), min_size=1, unique=True)


@given(ids, ids, st.booleans())
def test_files_are_joined_by_id_in_any_order(tmp_path, recorded, written, are_sorted):
    if are_sorted:
        recorded, written = sorted(recorded), sorted(written)
    files = {
        "wav.scp": "".join(f"{name} /{name}.wav\n" for name in recorded),
        "text": "".join(f"{name} {name.upper()}\n" for name in written),
    }
    assert read(tree(tmp_path, files)) == [
        {
            "id": name,
            "audio": f"/{name}.wav" if name in recorded else None,
            "text": name.upper() if name in written else None,
        }
        for name in dict.fromkeys(recorded + written)
    ]
