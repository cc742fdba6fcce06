import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from collators.processors.audio_chat.answers import labels_for
from collators.processors.audio_chat.writer import Outline

PLACEHOLDER, ANSWERING = 8, 9
words = st.lists(st.integers(0, 2), min_size=1, max_size=3)


@given(st.lists(st.tuples(words, words, words), min_size=1, max_size=4))
def test_answers_are_found_though_the_processor_writes_the_same_tokens(turns):
    outline, is_answer, ids, expected = [], [], [], []
    for question, written, answer in turns:
        outline += [PLACEHOLDER, *question, ANSWERING, *answer]
        is_answer += [False] * (len(question) + 2) + [True] * len(answer)
        prompt = [PLACEHOLDER, *written, PLACEHOLDER, *question, ANSWERING]
        ids += prompt + answer
        expected += [-100] * len(prompt) + answer
    found = labels_for(Outline("", np.array(outline), np.array(is_answer)), np.array(ids))
    assert found.tolist() == expected
