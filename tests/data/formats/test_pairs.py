import pickle

import pytest

from collators import CollationError
from collators.data import read
from tests.data.files import tree


@pytest.mark.filterwarnings("ignore:(?s).*encoding-guessed")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_pairs_split_on_line_feeds_only(tmp_path, encoding):
    files = {"val.source": "é\x0cb\rc\r\nd".encode(encoding), "val.target": "x\ny\n\n"}
    rows = read(tree(tmp_path, files))
    assert rows == [{"source": "é\x0cb\rc", "target": "x"}, {"source": "d", "target": "y"}]
    assert pickle.loads(pickle.dumps(rows)) == rows
    with pytest.raises(CollationError, match=r"line 3: it has 3 lines.*blank lines are 2"):
        read(tree(tmp_path, {"val.target": "x\n\ny\n"}))


def test_a_file_that_is_saved_again_changes_no_row(tmp_path):
    rows = read(tree(tmp_path, {"a.source": "one\ntwo\n", "a.target": "1\n2\n"}))
    tree(tmp_path, {"a.source": "x\n"})
    assert rows[1] == {"source": "two", "target": "2"}
