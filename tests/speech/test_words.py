import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators.speech.words import Speller
from tests.support import WAV2VEC2, processor


def script(text, normalise=None):
    return Speller(processor(WAV2VEC2).tokenizer, normalise).script(text)


def words_in(found):
    return [found.between(word, word + 1) for word in range(len(found.places))]


@given(st.text('ab1é好 \n-"(.', max_size=30))
def test_no_character_is_lost_or_said_twice(text):
    if any(map(str.isalnum, text)):
        assert "".join("".join(words_in(script(text))).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "words", "letters"),
    [
        ("Well - « yes », café", ["Well -", "« yes »,", "café"], "WELLYESCAFE"),
        ("in 1984, it\u2019s", ["in", "1984,", "it\u2019s"], "INIT'S"),
    ],
)
def test_words_keep_their_spelling_and_the_model_gets_its_own(text, words, letters):
    found = script(text)
    tokens = processor(WAV2VEC2).tokenizer.convert_ids_to_tokens(found.tokens.tolist())
    assert (words_in(found), "".join(tokens)) == (words, letters)


def test_normalise_spells_a_word_for_the_model_alone():
    found = script("7 up", lambda word: word.replace("7", "seven"))
    assert (words_in(found), found.owners.tolist()) == (["7", "up"], [0] * 5 + [1] * 2)
