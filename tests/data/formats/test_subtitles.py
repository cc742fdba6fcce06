import pytest
import soundfile

from collators import AutoCollator, CollationError
from collators.data import read
from tests.support import WHISPER, noise, refused

SRT = """1
00:00:00,500 --> 00:00:02,000
<i>Grüß</i> dich,
Anna &amp; Jo

2
00:00:02,000 --> 00:00:03,000

3
00:00:03,250 --> 00:00:05,400
{\\an8}1984
"""
VTT = """WEBVTT - a title

NOTE about the first

intro
00:00.500 --> 00:02.000 align:start
<v Eva>Grüß dich,
Anna &amp; Jo</v>

NOTE about the second

end
00:03.250 --> 00:05.400
1984
"""
CUES = [(0.5, 1.5, "Grüß dich, Anna & Jo"), (3.25, 1.75, "1984")]


@pytest.fixture
def folder(tmp_path):
    soundfile.write(tmp_path / "talk [1].wav", noise(80_000), 16_000)
    return tmp_path


def cues(path):
    return [(row["offset"], row["duration"], row["text"]) for row in read(path)]


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".srt", SRT.encode()),
        (".SRT", SRT.replace("\n", "\r\n").encode("utf-8-sig")),
        (".de.srt", SRT.encode("utf-16")),
        (".wav.srt", f"\n\n{SRT}\n\n".encode()),
        (".srt", SRT.replace("-->", "->").encode()),
        (".vtt", VTT.encode()),
        (".de-AT.vtt", VTT.replace("\n", "\r\n").encode()),
    ],
)
def test_any_path_gives_the_cues_and_the_last_is_mended(folder, suffix, content):
    (file := folder / f"talk [1]{suffix}").write_bytes(content)
    assert cues(file) == cues(folder / "talk [1].wav") == cues(folder) == CUES


def test_a_cue_far_past_the_end_is_refused_as_its_row(folder):
    (folder / "talk [1].srt").write_text(SRT.replace("05,400", "09,000"), "utf-8")
    rows = read(folder)
    assert rows.locate(1) == "talk [1].srt, cue 3"
    assert refused(AutoCollator.from_pretrained(WHISPER, language="de"), rows[:])[0][2] == [1]


def test_scrolling_captions_say_each_line_once(folder):
    (folder / "talk [1].vtt").write_text(
        "WEBVTT\n\n00:00.000 --> 00:01.000\none<00:00:00.500><c> two</c>\n\n"
        "00:01.000 --> 00:01.010\none two\n\n"
        "00:01.010 --> 00:02.000\none two\nthree<00:00:01.500><c> four</c>\n"
    )
    assert [text for *_, text in cues(folder)] == ["one two", "three four"]


@pytest.mark.parametrize(
    ("files", "path", "said"),
    [
        ({"talk [1].srt": SRT.replace("00:00:05,400", "soon")}, "talk [1].srt", "line 10"),
        ({"talk [1].srt": "Only words"}, "talk [1].srt", "no cues"),
        ({"other.srt": SRT}, "other.srt", "no recording has its name"),
        ({}, "talk [1].wav", "without subtitles"),
        ({"talk [1].de.srt": SRT, "talk [1].en.srt": SRT.replace("dich", "you")}, "", "differ"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(folder, files, path, said):
    for name, content in files.items():
        (folder / name).write_text(content, "utf-8")
    with pytest.raises(CollationError, match=said):
        read(folder / path)


def test_a_recording_without_subtitles_is_not_lost_from_a_folder(folder):
    (folder / "talk [1].srt").write_text(SRT, "utf-8")
    soundfile.write(folder / "zoo.wav", noise(8000), 16_000)
    assert [row["text"] for row in read(folder)] == [CUES[0][2], "1984", None]


@pytest.mark.parametrize("subtitled", [["sport"], ["news", "sport"]])
def test_subfolders_stay_classes_unless_cues_are_asked_for(tmp_path, subtitled):
    for name in ("news", "sport"):
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "a.wav", noise(80_000), 16_000)
    for name in subtitled:
        (tmp_path / name / "a.srt").write_text(SRT, "utf-8")
    assert read(tmp_path)[:] == [
        {"audio": str(tmp_path / name / "a.wav"), "label": name} for name in ("news", "sport")
    ]
    texts = [row["text"] for row in read(tmp_path, "subtitles")]
    assert list(filter(None, texts)) == [CUES[0][2], "1984"] * len(subtitled)


@pytest.mark.parametrize("kind", ["srt", "vtt"])
@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("It happened in\n1984", "It happened in 1984"),
        (r"a < b and c > d {laughs} C:\new", r"a < b and c > d {laughs} C:\new"),
        ("&lrm;<ruby>漢<rt>kan</rt></ruby>\n字", "漢字"),
    ],
)
def test_only_markup_is_removed(folder, kind, written, text):
    cue = f"00:00:01.000 --> 00:00:02.000\n{written}\n"
    content = f"WEBVTT\n\n{cue}\n{cue}" if kind == "vtt" else f"1\n{cue}\n2\n{cue}"
    (folder / f"talk [1].{kind}").write_text(content, "utf-8")
    assert cues(folder) == [(1, 1, text)] * 2


@pytest.mark.parametrize(
    ("shown", "said"),
    [(["a", "a\nb", "b", "b\nc"], ["a", "b", "c"]), (["la", "la", "la"], ["la", "la", "la"])],
)
def test_scrolling_is_told_from_repeating(folder, shown, said):
    cue = "{0}\n00:00:0{0},000 --> 00:00:0{0},900\n{1}\n"
    (folder / "talk [1].srt").write_text("\n".join(cue.format(*each) for each in enumerate(shown)))
    assert [text for *_, text in cues(folder)] == said


def test_a_recording_with_only_a_transcript_is_one_row(folder):
    (folder / "talk [1].txt").write_text("All of it\n")
    assert read(folder / "talk [1].wav")[:] == read(folder)[:]
