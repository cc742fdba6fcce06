"""A step's gradient is that of one batch of all its rows, whoever computes the loss."""

import datasets
import pytest
import torch
import transformers
import trl

from collators import AutoCollator, CausalLMCollator
from collators.training import BatchingMixin, Trainer
from tests.support import CHAT, WAV2VEC2, arguments, clip, processor, tiny

SGD = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "max_steps": 1, "bf16": False}
ROWS = [{"input_ids": list(range(5, 5 + size))} for size in (2, 30, 9)]
ONE_BY_ONE = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 3}


def step_of(trainer):
    def weights():
        return torch.nn.utils.parameters_to_vector(trainer.model.parameters()).detach()

    before = weights()
    trainer.train()
    return weights() - before


def assert_equal_steps(trainer, whole):
    # transformers 4 would divide by a count that includes each row's first label.
    whole.model_accepts_loss_kwargs = False
    expected = step_of(whole)
    assert (step_of(trainer) - expected).norm() < 1e-3 * expected.norm()


def token_losses(model, inputs):
    labels = inputs.pop("labels")[:, 1:]
    logits = model(**inputs).logits[:, :-1]
    losses = torch.nn.functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
    return losses[labels != -100]


class TakesTheMean(transformers.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return token_losses(model, inputs).mean()


class DividesByTheCount(transformers.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return token_losses(model, inputs).sum() / num_items_in_batch


class SaysThatItScales(DividesByTheCount):
    loss_is_scaled_for_ga = True


class StepsByItself(transformers.Trainer):
    def training_step(self, model, inputs, num_items_in_batch=None):
        loss = self.compute_loss(model.train(), inputs) / self.current_gradient_accumulation_steps
        loss.backward()
        return loss.detach()


OWN = [TakesTheMean, DividesByTheCount, StepsByItself]
if hasattr(transformers.Trainer, "loss_is_scaled_for_ga"):
    OWN.append(SaysThatItScales)


def causal(kind, folder, rows=ROWS, **settings):
    collate = CausalLMCollator(processor(CHAT), on_error="skip", ignore=["rows-skipped"])
    args = arguments(folder, remove_unused_columns=False, **SGD | settings)
    return kind(tiny(CHAT, "CausalLM").float(), args, collate, rows)


@pytest.mark.parametrize("own", OWN)
@pytest.mark.parametrize("is_subclass", [True, False])
def test_a_loss_of_the_users_own(own, is_subclass, tmp_path):
    members = {name: each for name, each in vars(own).items() if name[0] != "_"}
    if own is SaysThatItScales:
        members["compute_loss"] = DividesByTheCount.compute_loss
    kind = (
        type("Own", (Trainer,), members) if is_subclass else type("Own", (BatchingMixin, own), {})
    )
    # One batch has no good row, and must count for nothing.
    rows = [{"input_ids": None}, *ROWS]
    trainer = causal(kind, tmp_path, rows, **ONE_BY_ONE | {"gradient_accumulation_steps": 4})
    assert_equal_steps(trainer, causal(transformers.Trainer, tmp_path))


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_compiled_model(reduction, tmp_path):
    rows = [{"audio": clip(0.5, n), "text": "ab" * (n + 1)} for n in range(3)]

    def trainer(wrap, **settings):
        model = wrap(tiny(WAV2VEC2, "CTC", ctc_loss_reduction=reduction))
        collate = AutoCollator.from_model(model, processor(WAV2VEC2))
        return Trainer(model, arguments(tmp_path, **SGD, **settings), collate, rows)

    with torch._dynamo.config.patch(disable=True):  # Only the wrapper matters here.
        assert_equal_steps(trainer(torch.compile, **ONE_BY_ONE), trainer(lambda model: model))


@pytest.mark.parametrize("method", ["SFT", "DPO"])
def test_trls_trainers(method, tmp_path):
    pairs = [{"prompt": "Say", "chosen": " yes" * n, "rejected": " no"} for n in (1, 9, 3)]
    stock = getattr(trl, f"{method}Trainer")

    def trainer(kind, **settings):
        settings |= SGD | {"gradient_checkpointing": False}
        options = {
            "args": arguments(tmp_path, getattr(trl, f"{method}Config"), **settings),
            "train_dataset": datasets.Dataset.from_list(ROWS if method == "SFT" else pairs),
            "processing_class": processor(CHAT),
        }
        models = [tiny(CHAT, "CausalLM").float() for _ in range(1 if method == "SFT" else 2)]
        return kind(*models, **options)

    uneven = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    assert_equal_steps(trainer(type("Mixed", (BatchingMixin, stock), {}), **uneven), trainer(stock))
