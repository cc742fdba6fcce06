"""A sample of `make architectures`, held against the page that it writes."""

import pytest

from tests import architectures
from tests.support import IS_VERSION_4

SAMPLE = {
    "Causal LM": "bart bloom gemma3 gpt2 kolibri1_1 lfm2 llama mamba roberta",
    "Classification": "albert bert fnet gpt2 xlnet",
    "Seq2seq": "bart t5",
    "CTC": "omniasr_ctc parakeet_ctc sew wav2vec2-bert",
    "Speech seq2seq": "moonshine speech_to_text speecht5 voxtral",
}


def row_of(family, kind):
    section = architectures.PAGE.read_text("utf-8").split(f"## {family}\n")[1].split("##")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines()]
    return next(cells[:-1] for cells in rows if kind in cells[-1].split(", "))


@pytest.mark.parametrize(
    ("family", "kind"), [(family, kind) for family in SAMPLE for kind in SAMPLE[family].split()]
)
def test_a_type_behaves_as_the_page_says(family, kind):
    if IS_VERSION_4 and kind in ("fnet", "voxtral"):
        pytest.skip("this release of transformers cannot build it so")
    found = list((architectures.modes_of(family, kind) or {}).values())
    assert not any(each.isupper() for each in found)
    if not IS_VERSION_4:  # Its models differ, and the page is not about them.
        assert found == row_of(family, kind)
