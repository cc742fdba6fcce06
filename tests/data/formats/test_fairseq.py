import pytest
import soundfile

from collators.data import read
from collators.sampling import lengths_of
from tests.data.files import refusal_of, tree


def manifest(folder, **labels):
    files = {f"train.{suffix}": lines for suffix, lines in labels.items()}
    return tree(folder, files | {"train.tsv": "/corpus\n1/a.flac\t800\n1/b.flac\t900\n"})


@pytest.mark.parametrize("labels", [{"wrd": "\nHI YOU\n"}, {"ltr": "\nH I | Y O U |\n"}])
def test_transcripts_pair_by_line(tmp_path, labels):
    assert read(manifest(tmp_path, **labels)) == [
        {"audio": "/corpus/1/a.flac", "num_samples": 800, "text": ""},
        {"audio": "/corpus/1/b.flac", "num_samples": 900, "text": "HI YOU"},
    ]


def test_a_corpus_that_has_moved(tmp_path):
    assert read(manifest(tmp_path), root=tmp_path)[0]["audio"] == str(tmp_path / "1/a.flac")


def test_a_lost_transcript_is_refused(tmp_path):
    assert "1 line for the 2 of train.tsv" in refusal_of(manifest(tmp_path, wrd="HI\n"))


def test_the_last_transcript_may_be_empty(tmp_path):
    assert [row["text"] for row in read(manifest(tmp_path, wrd="HI\n\n"))] == ["HI", ""]


def test_a_table_for_speech_to_text(tmp_path):
    table = "id\taudio\tn_frames\ttgt_text\nu\ta.flac:800:4000\t4000\tHallo\n"
    rows = read(tree(tmp_path, {"train.tsv": table, "a.flac": None}))
    samples = lengths_of(rows, "audio") * soundfile.info(rows[0]["audio"]).samplerate
    assert (rows[0]["text"], samples.round().tolist()) == ("Hallo", [4000])
