import openpyxl
import pytest

from collators.data import read
from tests.data.files import refusal_of


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.active.title = "Empty"
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_reads_as_its_csv_would(tmp_path):
    cells = [
        ["Spring"],
        [],
        ["File Name", "Text", "Duration"],
        ["a.wav", "007", 1.5],
        ["b.wav", 12],
    ]
    workbook(tmp_path / "metadata.xlsx", About=[["Recorded by us."]], Clips=cells)
    rows = read(tmp_path)
    assert rows == [
        {"file_name": str(tmp_path / "a.wav"), "text": "007", "duration": 1.5},
        {"file_name": str(tmp_path / "b.wav"), "text": "12", "duration": None},
    ]
    assert rows.locate(1) == "metadata.xlsx, line 5"


def test_one_of_several_sheets_is_a_split(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Dev=[["text"], ["a"]], Notes=[["text"], ["b"]])
    assert "the sheets 'Dev', 'Notes'" in refusal_of(path)
    assert [read(path, split=name)[0]["text"] for name in ("validation", "notes")] == ["a", "b"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [(["=1+1", 0], "A2 is a formula"), (["#NAME?", 0], "A2 shows the error"), ("abc", "3 cells")],
)
def test_a_cell_without_its_text(tmp_path, row, cause):
    assert cause in refusal_of(workbook(tmp_path / "a.xlsx", A=[["text", "label"], list(row)]))


def test_a_cut_workbook(tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[["text"], ["a"]])
    path.write_bytes(path.read_bytes()[:-99])
    assert "no whole .xlsx" in refusal_of(path)
