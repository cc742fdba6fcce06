from types import SimpleNamespace

import numpy as np
import pytest

from collators.training import TextMetrics, WordErrorRate, bleu, rouge
from tests.support import T5, WAV2VEC2, processor, refused


def test_double_letters_survive_on_both_sides_and_padding_is_not_heard():
    ids = processor(WAV2VEC2).tokenizer.get_vocab()
    frames = [ids[token] for token in ["A", "A", "L", "<pad>", "L", "|", "I"]]
    logits = np.vstack([np.eye(32)[frames], np.full((2, 32), -100)])[None]
    labels = np.array([[*(ids[letter] for letter in "ALL|IN"), -100]])
    scores = WordErrorRate(processor(WAV2VEC2))(
        SimpleNamespace(predictions=logits, label_ids=labels)
    )
    assert scores == pytest.approx({"wer": 1 / 2, "cer": 1 / 6})


def test_generated_text_is_scored_without_touching_the_arrays():
    ids = np.array([[*processor(T5)("the cat sat on the mat").input_ids, 0, -100]])
    evaluation = SimpleNamespace(predictions=ids, label_ids=ids)
    scores = TextMetrics(processor(T5))(evaluation)
    assert (scores["bleu"], scores["rougeL"], scores["gen_len"]) == (100, 100, ids.size - 2)
    assert ids[0, -1] == -100


@pytest.mark.parametrize("text", ["猫坐在垫子上", "кошка сидит дома", "बिल्ली घर पर है"])
def test_rouge_reads_any_script(text):
    assert set(rouge([text], [text]).values()) == {100}
    assert rouge([text], ["other words"])["rouge1"] == 0


@pytest.mark.parametrize("metric", [bleu, rouge])
def test_lists_of_unequal_length_are_refused(metric):
    assert refused(metric, ["a"], ["a", "b"])[0][0] == "misaligned"
