import io

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from collators.speech.aligning import Emissions, align


def ids(text):
    return np.array([ord(each) - ord("a") + 1 for each in text if each != " "], np.int64)


def frames_of(text, heard):
    """The model hears a letter at every other frame."""
    path = np.column_stack([ids(heard), np.zeros_like(ids(heard))]).ravel()
    logits = 8 * torch.nn.functional.one_hot(torch.from_numpy(path), 27).float()
    firsts = np.cumsum([0, *map(len, text.split())])
    return align(ids(text), firsts, Emissions([logits], ids(text), [0], io.BytesIO()))[0]


WORDS = st.lists(st.text("abc", min_size=1, max_size=6), min_size=1, max_size=40).map(" ".join)


@given(WORDS, WORDS)
def test_tokens_stay_in_order_whatever_was_heard(text, heard):
    frames = frames_of(text, heard)
    assert len(frames) == len(ids(text))
    assert 0 <= frames[0] <= frames[-1] < 2 * len(ids(heard))
    assert (np.diff(frames) >= 0).all()


def test_misheard_words_are_not_scattered_over_speech_that_the_text_lacks():
    stray = "why should a churl chase yards when you yawn now " * 3
    heard = f"it is the hour wen chorchjarts {stray} jorn and ghosts walk abroad"
    frames = frames_of("it is the hour when churchyards yawn and ghosts walk abroad", heard)
    before = len(ids("it is the hour when churchyards"))
    assert frames[before - 1] < 2 * before + 20
    assert frames[before] > 2 * (before + len(ids(stray))) - 20
