import pytest

from collators.data import read
from tests.data.files import read_with_warning, tree


def test_a_folder_for_each_class(tmp_path):
    tree(
        tmp_path,
        {"dog/10.flac": None, "dog/9.flac": None, "cat/1.FLAC": None, "cat/._1.flac": b"x"},
    )
    assert [(row["audio"][-6:], row["label"]) for row in read(tmp_path)] == [
        *(("1.FLAC", "cat"), ("9.flac", "dog"), ("0.flac", "dog")),
    ]


@pytest.mark.parametrize("name", ["a.txt", "A.TXT", "a.Txt", "a.flac.txt"])
def test_a_transcript_beside_its_clip(tmp_path, name):
    rows = read(tree(tmp_path, {"a.flac": None, name: "10 20 thirty\n", "README.txt": "About"}))
    assert rows == [{"audio": str(tmp_path / "a.flac"), "text": "10 20 thirty"}]


def test_timit_loses_its_sample_numbers_and_keeps_its_test_set_apart(tmp_path):
    for split in ("TRAIN", "TEST"):
        files = {"WAV": None, "TXT": f"0 46797 In {split}.\n", "PHN": "0 3050 h#\n3050 4559 sh\n"}
        tree(tmp_path, {f"{split}/DR1/FCJF0/SA1.{end}": each for end, each in files.items()})
    assert [(row["text"], row["phones"]) for row in read(tmp_path)] == [("In TRAIN.", "h# sh")]


def test_linked_folders_are_read_once(tmp_path):
    data = tree(tmp_path, {"data/cat/a.flac": None, "elsewhere/b.flac": None}) / "data"
    for link, target in {"bird": "elsewhere", "same": "data/cat", "cat/up": "data"}.items():
        (data / link).symlink_to(tmp_path / target)
    assert [row["label"] for row in read(data)] == ["bird", "cat"]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"a.lab": "hi"}, "a.lab"),
        ({"transcripts.txt": "a hi"}, "transcripts.txt"),
        ({"metadata.xls": "x"}, "metadata.xls"),
        ({"talk.mkv": "x"}, "talk.mkv"),
        ({"a.txt": "hi", "b.txt": "ho"}, "b.txt"),
        ({"1-2.trans.txt": "a HI", "b.flac": None}, "'b'"),
    ],
)
def test_what_is_in_no_row_is_named(tmp_path, files, named):
    rows, warning = read_with_warning(tree(tmp_path, {"a.flac": None} | files), "not-read")
    assert (len(rows), named in warning) == (1, True)


def test_what_usually_lies_beside_classes_is_not_named(tmp_path):
    files = {"up/a.flac": None, "no/b.flac": None, "LICENSE": "", "testing_list.txt": "up/a.flac"}
    assert len(read(tree(tmp_path, files))) == 2
