import pytest
import torch

from collators import ClassificationCollator
from tests import toys

RELATIVE = {"relative_attention": True, "position_biased_input": False, "position_buckets": 16}
YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 40}


def truncated(model, **options):
    collate = ClassificationCollator(toys.tokenizer(), model, truncation=True, **options)
    return collate([{"text": "9 " * 100}])


@pytest.mark.parametrize(("kind", "limit"), [("bert", 40), ("roberta", 38), ("gpt2", 40)])
def test_the_limit_is_the_longest_row_that_runs(kind, limit):
    model = toys.model(kind, "SEQUENCE_CLASSIFICATION", max_position_embeddings=40)
    batch = truncated(model)
    assert batch["input_ids"].shape == (1, limit)
    model(**batch)
    with pytest.raises((IndexError, RuntimeError)):
        model(input_ids=torch.full((1, limit + 1), 9))


@pytest.mark.parametrize(
    ("kind", "changes", "limit"),
    [
        ("deberta-v2", {}, 40),
        ("deberta-v2", RELATIVE, 90),
        ("qwen2", {}, 40),
        ("qwen2", {"rope_parameters": YARN | {"rope_theta": 1e4}}, 80),
    ],
)
def test_relative_and_scaled_positions_reach_further(kind, changes, limit):
    config = toys.settings(kind, max_position_embeddings=40, **changes)
    assert truncated(config, max_length=90)["input_ids"].shape == (1, limit)


def test_a_nested_config_is_read():
    config = toys.settings("gemma3", text_config={"max_position_embeddings": 40})
    assert truncated(config)["input_ids"].shape == (1, 40)
