import csv
import io

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from collators import CollationError
from collators.data import read

CELLS = [
    ["file_name", "text", "duration"],
    ["clips/a.wav", "None", "1.5"],
    ["clips/b.wav", "007", "2"],
    ["clips/c.wav", 'Café, “fine”; he said "so"', "0.25"],
    ["clips/d.wav", "NA", "3"],
]


def written(cells=CELLS, **options):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | options).writerows(cells)
    return text.getvalue()


def saved(tmp_path, contents, name="data.csv"):
    (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return tmp_path / name


CLEAN = written()
AS_PEOPLE_SAVE = {
    "clean": CLEAN,
    "semicolons": written(delimiter=";"),
    "decimal commas": written(delimiter=";").replace("1.5", "1,5").replace("0.25", "0,25"),
    "tabs": written(delimiter="\t"),
    "tabs without quoting": "".join("\t".join(row) + "\n" for row in CELLS),
    "pipes": written(delimiter="|"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\n" + written(delimiter=";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": written(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "crlf": written(lineterminator="\r\n"),
    "doubled cr": written(lineterminator="\r\r\n"),
    "cr": written(lineterminator="\r"),
    "headers": CLEAN.replace("file_name,text,duration", " File Name,TEXT ,Duration"),
    "title": "Recordings, spring batch\n\n" + CLEAN,
    "padded title": "Recordings,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "index column": written([[n or "", *row] for n, row in enumerate(CELLS)]),
    "backslashes": CLEAN.replace("/", "\\"),
    "no last newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("way", AS_PEOPLE_SAVE)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, way):
    assert list(read(saved(tmp_path, AS_PEOPLE_SAVE[way]))) == [
        {"file_name": str(tmp_path / path), "text": text, "duration": float(seconds)}
        for path, text, seconds in CELLS[1:]
    ]


@given(st.lists(st.text('a ,;\t"\n|é', max_size=8), min_size=1, max_size=5), st.sampled_from(",;"))
def test_any_text_survives_a_csv_writer(tmp_path, texts, delimiter):
    assume(all(map(str.strip, texts)))
    cells = [["id", "text"], *([f"u{n}", text] for n, text in enumerate(texts))]
    assert [
        row["text"] for row in read(saved(tmp_path, written(cells, delimiter=delimiter)))
    ] == texts


def test_common_voices_stray_quotes_are_text(tmp_path):
    sentences = ['"Well, then', 'he said."', '"Quoted, whole."']
    body = "".join(f"x\ta{n}.mp3\t{sentence}\n" for n, sentence in enumerate(sentences))
    rows = read(saved(tmp_path, "client_id\tpath\tsentence\n" + body, "train.tsv"))
    assert [row["sentence"] for row in rows] == sentences
    assert rows[0]["path"] == str(tmp_path / "clips" / "a0.mp3")


def test_rows_know_their_lines(tmp_path):
    rows = read(saved(tmp_path, 'Title\n\ntext,label\n"two\nlines",1\n\nb,\nc,x\nd,0\n'))
    assert [rows.locate(at) for at in (0, 1)] == ["data.csv, line 4", "data.csv, line 7"]
    assert [row["label"] for row in rows] == [1, None, "x", 0]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("text,label\na,1\nb, c,0\n", "line 3: it has 3 cells"),
        ("text,label\na,1\nb\n", "line 3: it has 1 cell"),
        ('text,label\n"a,1\nb,0\n', "line 2: a quote is stray"),
        ("a.wav,hello\nb.wav,there\n", "it has no header"),
        ("ham,Go on\nspam,Free\nham,Yes\n", "it has no header"),
        ("a.wav,speech\nb.wav,music\n", "it has no header"),
        ("what is it?,question\nwho is it?,question\n", "it has no header"),
        ('path,text\na.wav,"I came\nb.wav,and, I saw\nc.wav,I won"\n', "up to line 4"),
        ('id,text\nu1,"I came\n\nu2,I won"\n', "up to line 4"),
        ('text,kind\nx,pos\ny,neg\n"I came,pos\nI won",neg\n', "up to line 5"),
        ('path\ttext\na.wav\t"I came\nb.wav\ta\tb\nc.wav\tI won"\n', "line 3: it has 3"),
        ("word " * 300, "it has no header"),
        ('text,label\n"a,1\nb,0\nsix feet 2",1\n', "line 2: a quote is stray"),
        ("text,Text\na,b\n", "two columns are named 'text'"),
        (b"PK\x03\x04 a workbook", "workbook"),
        ("text,label\n", "it has no rows"),
        ("", "it has no rows"),
        ("\n\ufeff\na\n", "names no column"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(tmp_path, contents, cause):
    with pytest.raises(CollationError, match=cause):
        read(saved(tmp_path, contents))


@pytest.mark.parametrize(
    ("contents", "column", "cells"),
    [
        (",file,kind\n0,a,music\n1,b,speech\n2,c,noise\n", "kind", "music speech noise"),
        ("said,intent\nhi,greeting\nwhy,question\nbye,end\n", "intent", "greeting question end"),
        ("intent\nquestion\nend\n", "intent", "question end"),
        ("Export, spring\ntext,kind\na,b\nc,d\n", "kind", "b d"),
        ("Export\ntext\na\nb\n", "text", "a b"),
    ],
)
def test_a_usual_name_in_a_row_makes_no_header(tmp_path, contents, column, cells):
    assert [row[column] for row in read(saved(tmp_path, contents))] == cells.split()


@pytest.mark.parametrize("separator", ",;\t|")
def test_a_txt_with_a_header_is_a_table(tmp_path, separator):
    path = saved(tmp_path, "text,label\ngood,1\n".replace(",", separator), "a.txt")
    assert read(path) == [{"text": "good", "label": 1}]


def test_a_txt_of_prose_is_not(tmp_path):
    lines = ["Text, they said, is all.", "Well, well, well."]
    assert [row["text"] for row in read(saved(tmp_path, "\n".join(lines), "a.txt"))] == lines


@pytest.mark.parametrize(
    ("cells", "rate", "expected"),
    [
        (["1,200", "950"], "16,000", [1200, 950]),
        (["1,200", "950"], "16000", ["1,200", 950]),
        (["1,200", "0,5"], "16000", [1.2, 0.5]),
        (["1.200,5", "2\xa0000,25"], "16000", [1200.5, 2000.25]),
        (["1,200", "3,450"], "16000", [1.2, 3.45]),
        (["1,200", "1,200,000"], "16000", [1200, 1_200_000]),
    ],
)
def test_a_comma_before_three_digits_is_read_by_the_rest(tmp_path, cells, rate, expected):
    body = "".join(f"{cell}\t{rate}\n" for cell in cells)
    rows = read(saved(tmp_path, "offset\tsampling_rate\n" + body, "a.tsv"))
    assert [str(row["offset"]) for row in rows] == list(map(str, expected))
    assert rows[0]["sampling_rate"] == 16_000


def test_numbers_are_not_misread(tmp_path):
    rows = read(saved(tmp_path, "label;duration\n1.0;0.5\n0.0;1,200\n;2\n"))
    assert repr([list(row.values()) for row in rows]) == "[[1, 0.5], [0, '1,200'], [None, 2]]"


def test_joined_files_label_vectors_and_paths_under_any_name(tmp_path):
    part = 'clip,label\na.wav,"[1, 0]"\n'.encode("utf-8-sig")
    expected = {"clip": str(saved(tmp_path, b"", "a.wav")), "label": [1, 0]}
    assert read(saved(tmp_path, part * 2)) == [expected] * 2


def test_lists_of_class_names_as_pandas_writes_them(tmp_path):
    labels = [["dog", "it's, a cat"], [], ["cow"]]
    path = saved(tmp_path, written([["text", "labels"], *(["a", each] for each in labels)]))
    assert [row["labels"] for row in read(path)] == labels
