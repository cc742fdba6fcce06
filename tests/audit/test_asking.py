"""`diagnose(..., model=)`."""

import copy

import pytest
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from collators import AutoCollator, diagnose
from tests import toys
from tests.support import GPT2, WAV2VEC2, noise, processor, refused, tiny

IDS = [list(range(5, 8 + n)) for n in range(6)]
ROWS = [{"input_ids": ids, "labels": [-100, *ids[1:]]} for ids in IDS]


def codes(rows, collate, model):
    report = diagnose(rows, collate, model=model)
    assert "rows run in a batch and alone" in str(report)
    return [each.code for each in report.diagnostics]


@pytest.mark.parametrize("width", [{}, {"padding": "max_length", "max_length": 12}])
@pytest.mark.parametrize(
    ("kind", "side", "is_harmed"),
    [("gpt2", "right", False), ("gpt2", "left", True), ("llama", "left", False)],
)
def test_left_padding_harms_only_some_models(kind, side, is_harmed, width):
    collate = transformers.DataCollatorForSeq2Seq(toys.tokenizer(padding_side=side), **width)
    assert codes(ROWS, collate, toys.model(kind)) == ["padding-changes-output"] * is_harmed


def test_prompts_need_no_positions():
    collate = transformers.DataCollatorWithPadding(toys.tokenizer(padding_side="left"))
    assert codes([{"input_ids": ids} for ids in IDS], collate, toys.model("gpt2")) == []


@pytest.mark.parametrize("has_positions", [True, False])
def test_joined_rows(has_positions):
    collate = transformers.DataCollatorWithFlattening(return_position_ids=has_positions)
    found = codes(ROWS, collate, toys.model("llama", use_cache=False))
    assert found == ([] if has_positions else ["padding-changes-output"])


@pytest.mark.parametrize("value", [0.0, -100.0])
def test_a_model_that_hears_any_padding_is_told_from_a_wrong_pad_value(value):
    def collate(rows):
        return {"input_values": pad_sequence(list(map(torch.tensor, rows)), True, value)}

    report = diagnose(
        [noise(8000 + 500 * n) for n in range(4)], collate, model=tiny(WAV2VEC2, "CTC")
    )
    assert [each.code for each in report.diagnostics] == ["padding-changes-output"] * bool(value)
    assert "even with padding that is right" in str(report)


class Summing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = (
            torch.nn.Embedding(20, 4, padding_idx=0),
            torch.nn.BatchNorm1d(4),
        )

    def forward(self, ids):
        return self.norm(self.embedding(ids).sum(1))


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("form", [list, iter])
def test_a_plain_model_takes_a_tuple_and_is_left_as_it_was(value, form):
    def collate(rows):
        return pad_sequence(list(map(torch.tensor, rows)), True, value), torch.zeros(len(rows))

    model = Summing().train()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    assert codes(form(IDS), collate, model) == ["padding-changes-output"] * value
    torch.testing.assert_close(model.state_dict(), before)
    assert (model.training, torch.equal(torch.get_rng_state(), state)) == (True, True)


def test_our_own_batches_pass():
    model = toys.model("gpt2")
    collate = AutoCollator.from_model(model, toys.tokenizer(), padding_side="left")
    assert codes(ROWS, collate, model) == []


def test_a_model_that_cannot_say_is_no_finding():
    report = diagnose(
        ROWS, transformers.DataCollatorForSeq2Seq(toys.tokenizer()), model=Summing().to("meta")
    )
    assert (report.ok, "model: no answer, since" in str(report)) == (True, True)
    assert refused(diagnose, ROWS, model="gpt2")[0][0] == "bad-option"
    assert refused(diagnose, ROWS, model=Summing(), listen=True)[0][0] == "bad-option"


def test_augmentation_is_not_taken_for_padding():
    def collate(rows):
        values = pad_sequence([torch.tensor(row)[:, None] for row in rows], True)
        return values + 0.01 * torch.rand_like(values)

    assert diagnose([noise(400 + n) for n in range(4)], collate, model=torch.nn.Linear(1, 2)).ok


def test_a_pad_token_without_an_embedding_is_no_fault_of_the_mask():
    tokenizer = copy.deepcopy(processor(GPT2))
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    report = diagnose(
        ROWS, transformers.DataCollatorForSeq2Seq(tokenizer), model=tiny(GPT2, "CausalLM")
    )
    (found,) = report.diagnostics
    assert (found.code, "resize_token_embeddings" in found.fix) == ("id-out-of-range", True)
