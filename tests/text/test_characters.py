import json

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from collators.text import build_ctc_tokenizer
from collators.text.characters import TranscriptEncoder
from tests.support import WAV2VEC2, processor

DOTLESS, DOTTED = "\u0131", "\u0130"


def spelt(tokenizer, text):
    """The tokens as one string, and the characters that are reported."""
    ids, unknown, changed = TranscriptEncoder(tokenizer)(text)
    return "".join(tokenizer.convert_ids_to_tokens(ids)), "".join(unknown), "".join(changed)


@given(st.text("abzAB' é7", max_size=20))
def test_the_lookup_equals_the_tokenizer_on_tidied_text(text):
    tokenizer = processor(WAV2VEC2).tokenizer
    ids, unknown, changed = TranscriptEncoder(tokenizer)(text)
    assert ids == tokenizer(" ".join(text.upper().split())).input_ids
    assert (list(unknown), list(changed)) == ([char for char in text if char in "é7"], [])


@pytest.mark.parametrize(
    ("letters", "text", "expected"),
    [
        (f"ikş{DOTLESS}z", "IŞIK", (f"{DOTLESS}ş{DOTLESS}k", "", "")),
        (f"ikş{DOTLESS}z", f"{DOTTED}Z", ("iz", "", "")),
        (f"ikş{DOTLESS}z", "KIZ", ("kiz", "", "I")),  # Nothing shows that it is Turkish.
        ("ikz", "KIZ", ("kiz", "", "")),
        ("IKZ", f"k{DOTLESS}z", ("KIZ", "", DOTLESS)),
        ("λδςφ\u03c3\u03c9", "ΦΩΣ", ("φως", "", "")),
    ],
)
def test_case_folding_gives_the_same_letter_or_says_so(letters, text, expected):
    assert spelt(build_ctc_tokenizer([letters]), text) == expected


def test_a_tag_keeps_the_spaces_beside_it_and_phonemes_need_none(tmp_path):
    def tokenizer(*tokens):
        vocabulary = {token: n for n, token in enumerate(("<pad>", "<unk>", "|", *tokens))}
        (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
        return transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json")

    assert spelt(tokenizer("a", "b", "[noise]"), "a [noise] b") == ("a|[noise]|b", "", "")
    phonemes = tokenizer("a", "t", "s", "ts")
    assert TranscriptEncoder(phonemes)("ts a t s").ids == [6, 3, 4, 5]
