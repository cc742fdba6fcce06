import numpy as np
import pytest
import torch

from collators import Collator, Field, lengths_to_mask, pad, sdpa_mask
from collators.tasks.auto import TASKS as COLLATORS
from tests.support import BERT, GPT2, WAV2VEC2, WHISPER, clip, config, processor, refused
from tests.tasks.samples import TASKS

MANY = 150_000  # As int64, just over a mebibyte.
MULTI_LABEL = "multi_label_classification"
IDS = {"input_ids": [5] * 1000}


def task(name, kind, settings=None, **options):
    return COLLATORS[kind](processor(name), settings or config(name), **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pad([[1] * MANY]),
        lambda: pad([torch.ones(2 * MANY), torch.ones(1)]),
        lambda: pad([np.ones((1, 400)), np.ones((400, 1))]),
        lambda: pad([[[1] * 400, *[[1]] * 400]]),
        lambda: Collator()([np.ones((400, 200))] * 2),
        lambda: Collator()([[torch.ones(MANY)] * 2] * 2),
        lambda: Collator({"x": Field((MANY,))})([{"x": np.ones(MANY)}]),
        lambda: Collator({"x": Field(("n",), mask="m")})([{"x": np.ones(MANY, bool)}]),
        lambda: lengths_to_mask([1], MANY),
        lambda: sdpa_mask(torch.ones(1, 1100), causal=True),
        lambda: task(GPT2, "causal-lm")([IDS] * 150),
        lambda: task(GPT2, "causal-lm", padding_free=True)([IDS] * 150),
        lambda: task(WAV2VEC2, "ctc")([{"audio": clip(9), "text": "A"}] * 2),
        lambda: task(WHISPER, "speech-seq2seq")(TASKS["speech-seq2seq"][2]),
        lambda: task(
            BERT, "classification", config(BERT, num_labels=5000, problem_type=MULTI_LABEL)
        )([{"text": "a", "labels": ["LABEL_7"]}] * 100),
    ],
)
def test_every_path_obeys_the_size_limit(monkeypatch, call):
    call()
    monkeypatch.setenv("COLLATORS_MAX_BATCH_BYTES", str(2**20))
    assert refused(call)[0][0] == "too-large"
