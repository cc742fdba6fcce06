"""A probe leaves no trace on the model, or on anything else."""

import copy
import gc
import logging
import pickle
import random
import weakref

import numpy as np
import pytest
import torch
import transformers

from collators import CausalLMCollator
from collators.probes.witness import unnoticed
from tests import toys
from tests.support import assert_same

EVERY_PROBE = [{"padding_free": True}, {"padding_side": "left"}]


def random_states():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


@pytest.mark.parametrize("options", EVERY_PROBE)
def test_weights_modes_gradients_and_random_states_stay(options):
    model = toys.model("gpt2", **toys.SHALLOW).train()
    model.transformer.h[0].eval()
    model.transformer.wpe.requires_grad_(False)
    model(input_ids=torch.tensor([[5, 6]]), labels=torch.tensor([[5, 6]])).loss.backward()

    def state():
        gradients = {name: each.grad for name, each in model.named_parameters()}
        tensors = {f"grad {name}": each for name, each in gradients.items() if each is not None}
        flags = [each.requires_grad for each in model.parameters()]
        modes = [each.training for each in model.modules()]
        plain = flags, modes, model.config.to_dict(), random_states()
        return copy.deepcopy(model.state_dict() | tensors), plain

    tensors, plain = state()
    CausalLMCollator(toys.tokenizer(), model, **options)(["5 6", "7"])
    assert_same(state()[0], tensors)
    assert state()[1] == plain


def test_a_model_that_rescales_itself_in_evaluation_keeps_its_weights():
    model = toys.model("rwkv", **toys.SHALLOW, rescale_every=1).train()
    before = copy.deepcopy(model.state_dict())
    CausalLMCollator(toys.tokenizer(), model)
    assert_same(model.state_dict(), before)


def test_a_model_keeps_its_sparse_attention():
    model = toys.model("big_bird", "SEQUENCE_CLASSIFICATION", **toys.SHALLOW)
    toys.codes("classification", model, padding_side="left")
    assert model.bert.attention_type == "block_sparse"


@pytest.mark.parametrize("options", EVERY_PROBE)
def test_a_model_is_asked_once_and_never_for_a_batch(options):
    model, runs = toys.model("llama", **toys.SHALLOW), []
    model.register_forward_hook(lambda *_: runs.append(1))
    collate = CausalLMCollator(toys.tokenizer(), model, **options)
    asked = len(runs)
    collate(["5 6", "7"])
    CausalLMCollator(toys.tokenizer(), model, **options)
    assert 0 < asked == len(runs)


def test_a_model_is_not_run_where_no_answer_matters():
    model, runs = toys.model("bert", "SEQUENCE_CLASSIFICATION", **toys.SHALLOW), []
    model.register_forward_hook(lambda *_: runs.append(1))
    assert toys.codes("classification", model) == runs == []


def test_a_collator_does_not_keep_its_model():
    model = toys.model("bart")
    collate, alive = CausalLMCollator(toys.tokenizer(), model), weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
    assert pickle.loads(pickle.dumps(collate))(["5 6"])["labels"].tolist() == [[6, 2, -100]]


def test_nothing_is_logged(caplog):
    transformers.logging.enable_propagation()
    try:
        model = toys.model("mamba", **toys.SHALLOW)
        caplog.clear()
        transformers.logging.warning_once.cache_clear()
        CausalLMCollator(toys.tokenizer(), model)
    finally:
        transformers.logging.disable_propagation()
    assert caplog.messages == []


def test_a_message_that_transformers_gives_once_is_not_used_up(caplog):
    logger = logging.getLogger("said once")
    with unnoticed():
        logger.warning_once("only once")
    logger.warning_once("only once")
    assert caplog.messages == ["only once"]
