import pandas as pd
import pyarrow as pa
import pytest

from collators import AutoCollator, Collator, Field, pad
from tests.support import BERT, assert_same, refused

ROWS = [{"input_ids": [101, 7, 102], "label": 1}, {"input_ids": [101, 102], "label": 0}]
TABLES = {
    "frame": lambda rows: pd.DataFrame(rows, index=range(10, 10 - len(rows), -1)),
    "table": pa.Table.from_pylist,
    "chunks": lambda rows: pa.concat_tables(
        pa.Table.from_pylist(rows).slice(row, 1) for row in range(len(rows))
    ),
    "record batch": pa.RecordBatch.from_pylist,
}
each_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


@each_table
def test_a_table_gives_the_batch_of_its_rows(table):
    schema = Collator({"input_ids": Field(("tokens",), mask="mask")})
    for collate in (Collator(), schema, AutoCollator.from_pretrained(BERT, "classification")):
        assert_same(collate(table(ROWS)), collate(ROWS))


@each_table
def test_an_empty_cell_is_named_by_its_row(table):
    rows = [*ROWS, {"input_ids": None, "label": 1}]
    assert refused(Collator(), table(rows)) == [("missing-value", "input_ids", [2])]


@each_table
def test_pad_takes_a_column_and_not_a_table(table):
    assert refused(pad, table(ROWS))[0][0] == "not-a-batch"


def test_a_column_that_is_there_twice_is_refused():
    assert (
        refused(Collator(), pd.DataFrame([[1, 2]], columns=["a", "a"]))[0][0] == "ambiguous-column"
    )
