import gzip
import json

import pytest

from collators import CollationError
from collators.audio import load
from collators.data import read
from tests.data.files import read_with_warning, tree
from tests.support import refused

SOURCES = [
    {"type": "file", "channels": [0], "source": "/zero.wav"},
    {"type": "file", "channels": [1, 2], "source": "/others.wav"},
]
RECORDING = {"id": "r", "sources": SOURCES, "sampling_rate": 16_000, "duration": 60}


def supervision(name, start, duration, **more):
    return {"id": name, "recording_id": "r", "start": start, "duration": duration} | more


def cut(start, *supervisions, **more):
    times = {"id": f"cut{start}", "start": start, "duration": 10, "channel": 0}
    return times | {"supervisions": supervisions, "recording": RECORDING, "type": "MonoCut"} | more


def saved(folder, **manifests):
    for name, entries in manifests.items():
        lines = "\n".join(map(json.dumps, entries))
        tree(folder, {f"ami_{name}_train.jsonl.gz": gzip.compress(lines.encode())})
    return folder


def spans(rows):
    return [
        (row["id"], row["audio"], row["channel"], row["offset"], row["duration"]) for row in rows
    ]


def test_a_supervision_counts_from_its_cut_and_comes_once(tmp_path):
    padding = {"cut": {"id": "p", "duration": 1, "type": "PaddingCut"}}
    cuts = [
        cut(10, supervision("a", 1, 2, text="hi"), supervision("b", 8, 4)),
        cut(11, supervision("a", 0, 2, text="hi"), supervision("b", 7, 4)),
        {"id": "m", "type": "MixedCut", "tracks": [{"cut": cut(30, channel=2)}, padding]},
    ]
    rows = read(saved(tmp_path, cuts=cuts, recordings=[RECORDING]))
    assert spans(rows) == [
        ("a", "/zero.wav", 0, 11, 2),
        ("b", "/zero.wav", 0, 18, 4),
        ("cut30", "/others.wav", 1, 30, 10),
    ]
    assert (rows[0]["text"], rows.locate(2)) == ("hi", "ami_cuts_train.jsonl.gz, line 3")


@pytest.mark.parametrize("name", ["", "ami_recordings_train.jsonl.gz"])
def test_supervisions_are_joined_to_their_recordings(tmp_path, name):
    saved(tmp_path, supervisions=[supervision("a", 1, 2, channel=[1, 2])], recordings=[RECORDING])
    assert spans(read(tmp_path / name)) == [("a", "/others.wav", [0, 1], 1, 2)]
    saved(tmp_path, recordings=[RECORDING, RECORDING | {"id": "unheard"}])
    assert "'unheard'" in read_with_warning(tmp_path / name, "not-read")[1]


def test_a_command_is_refused_and_not_run(tmp_path):
    source = {"type": "command", "channels": [0], "source": f"touch {tmp_path}/ran"}
    rows = read(saved(tmp_path, cuts=[cut(0, recording=RECORDING | {"sources": [source]})]))
    assert refused(load, rows[0]["audio"])[0][0] == "not-local"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (cut(0, recording=RECORDING | {"transforms": [{"name": "Speed"}]}), "changed by 'Speed'"),
        ({"type": "MixedCut", "tracks": [{"cut": cut(0)}] * 2}, "mixes several"),
        ({"id": "features", "type": "MonoCut"}, "has no recording"),
        (cut(0, channel=[0, 1]), "no one file"),
        (cut(0, {"id": "a"}), "it lacks 'start'"),
        ([1], "no recording|not as lhotse"),
    ],
)
def test_a_cut_that_no_row_can_stand_for(tmp_path, odd, cause):
    with pytest.raises(CollationError, match=f"line 2: .*({cause})"):
        read(saved(tmp_path, cuts=[cut(0), odd]))
