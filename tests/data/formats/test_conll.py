import pytest

from collators.data import read
from tests.data.files import tree
from tests.support import refused


def test_conll(tmp_path):
    text = "-DOCSTART- -X- O\n\n# a comment here\n# SYM O\nParis NNP B-LOC\n\n\nNA NN O\n"
    rows = read(tree(tmp_path, {"a.conll": text}) / "a.conll")
    assert rows == [
        {"tokens": ["#", "Paris"], "tags": ["O", "B-LOC"]},
        {"tokens": ["NA"], "tags": ["O"]},
    ]
    assert rows.locate(1) == "a.conll, line 8"
    assert (
        refused(read, tree(tmp_path, {"a.conll": text + "odd\n"}) / "a.conll")[0][0] == "bad-file"
    )


@pytest.mark.parametrize(
    ("lines", "tokens", "tags"),
    [
        ("# a note\ncosts VBZ\n# #\n200 CD\n", "costs # 200", "VBZ # CD"),
        ("# NN\nfoo NN\n", "# foo", "NN NN"),
        ("# text = In Rome\n1\tIn\tO\t-\t-\n2\tRome\tB-LOC\t-\tx\n", "In Rome", "O B-LOC"),
        ("#\tsource\t[2009]\n1\tIn\tO\tO\n2\tRom\tB-LOC\tO\n", "In Rom", "O B-LOC"),
        ("1-2\tdu" + "\t_" * 8 + "\n1\tde\t_\tADP" + "\t_" * 6 + "\n", "de", "ADP"),
        ("# DOC\nfoo NN\n# LS\n", "foo #", "NN LS"),
        ("1 CD O\napple NN O\n", "1 apple", "O O"),
    ],
)
def test_which_columns_are_the_word_and_the_tag(tmp_path, lines, tokens, tags):
    rows = read(tree(tmp_path, {"a.conll": lines}))
    assert rows == [{"tokens": tokens.split(), "tags": tags.split()}]
