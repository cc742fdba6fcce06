import base64
import io
import re

import soundfile

from collators import AutoCollator, diagnose
from collators.audit import players
from collators.audit.page import page
from tests.support import WAV2VEC2, clip


def page_of(rows):
    collate = AutoCollator.from_pretrained(WAV2VEC2)
    report = diagnose(rows, collate)
    return page(report, "<b>title\u202e", players.players_for(report, rows, collate))


def clips_in(html):
    found = re.findall(r'src="data:audio/flac;base64,([^"]+)"', html)
    return [soundfile.read(io.BytesIO(base64.b64decode(each)))[0] for each in found]


def test_flagged_clips_are_marked_and_can_be_played():
    rows = [{"audio": clip(1, n), "text": "good day"} for n in range(4)]
    rows[1] = {"audio": clip(0.1), "text": "far too long"}
    rows[2] = {"audio": clip(31), "text": "<script>"}
    html = page_of([*rows, {"audio": "gone.wav", "text": "a"}])
    dots = re.findall(r'<circle class="(\w+)".*?<title>row (\d)', html)
    assert sorted(dots) == [("real", "0"), ("real", "3"), ("refused", "1"), ("warned", "2")]
    assert list(map(len, clips_in(html))) == [1600, 30 * 16000]
    assert abs(clips_in(html)[0] - rows[1]["audio"]["array"]).max() < 1e-4
    assert not re.search("<script|<b>title|\u202e", html)
    assert "<q>&lt;script&gt;</q>" in html


def test_the_page_stays_within_its_size():
    html = page_of([{"audio": clip(20, n), "text": "4"} for n in range(12)])
    assert 0 < len(clips_in(html)) < 12
    assert len(html) < players.MOST_BYTES + 50_000
