import pytest
import torch
from torch.nn.functional import cross_entropy

from collators import CausalLMCollator, check_batch
from collators.training import Trainer
from tests import toys
from tests.support import arguments

TEXTS = ["5 6 7 8", "9 10"]
NO_DROPOUT = {"bart": {"dropout": 0.0}, "llama": toys.SHALLOW}


def labels_for_bart(rows, **options):
    return CausalLMCollator(toys.tokenizer(), toys.model("bart"), **options)(rows)[
        "labels"
    ].tolist()


def test_labels_are_shifted_for_a_model_that_does_not_shift():
    assert labels_for_bart(TEXTS) == [[6, 7, 8, 2, -100], [10, 2, -100, -100, -100]]
    assert labels_for_bart([{"prompt": "5 6", "completion": " 7"}]) == [[-100, 7, 2, -100]]


@pytest.mark.parametrize("labels", [[5, 6, 7, 2], [6, 7, 2, -100]])
def test_given_labels_are_shifted_once(labels):
    assert labels_for_bart([{"input_ids": [5, 6, 7, 2], "labels": labels}]) == [[6, 7, 2, -100]]


def test_prepared_rows_give_the_same_labels_and_the_batch_checks_out():
    model = toys.model("bart")
    collate = CausalLMCollator(toys.tokenizer(), model)
    batch = collate(list(collate.prepare(TEXTS)))
    assert batch["labels"].tolist() == labels_for_bart(TEXTS)
    assert check_batch(batch, toys.tokenizer(), model) == []


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("kind", NO_DROPOUT)
def test_our_trainer_gives_each_next_token_the_same_weight(kind, smoothing, tmp_path):
    model, tokenizer = toys.model(kind, **NO_DROPOUT[kind]), toys.tokenizer()
    rows = [torch.tensor([*tokenizer(text).input_ids, toys.END]) for text in TEXTS]
    logits = torch.cat([model(input_ids=row[None]).logits[0, :-1] for row in rows])
    targets = torch.cat([row[1:] for row in rows])
    one_step = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 2, "max_steps": 1}
    args = arguments(tmp_path, label_smoothing_factor=smoothing, **one_step)
    dataset = [{"text": text} for text in TEXTS]
    found = Trainer(model, args, CausalLMCollator(tokenizer, model), dataset).train().training_loss
    wanted = cross_entropy(logits, targets, label_smoothing=smoothing).item()
    assert found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"return_seq_idx": True}])
@pytest.mark.parametrize("kind", ["bloom", "mamba", "bart"])
def test_a_model_that_lets_joined_rows_meet_is_refused(kind, options):
    model = toys.model(kind)
    assert toys.codes("causal-lm", model, padding_free=True, **options) == ["packed-rows-leak"]


def test_the_layers_decide_and_not_the_type():
    for changes, codes in ((toys.SHALLOW, []), (toys.HYBRID, ["packed-rows-leak"])):
        assert toys.codes("causal-lm", toys.settings("lfm2", **changes), padding_free=True) == codes


def test_a_leak_that_kernels_may_prevent_is_only_a_doubt():
    options = {"padding_free": True, "return_flash_attn_kwargs": True}
    assert toys.codes("causal-lm", toys.settings("lfm2", **toys.HYBRID), **options) == [
        "unverified"
    ]
