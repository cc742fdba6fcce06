"""Which collator a model gets, and that each speech model learns from it."""

import pytest
import torch
import transformers

from collators import AutoCollator, CausalLMCollator, CollationError, diagnose
from collators.audio import load
from collators.cli import main
from collators.data import read
from collators.training import Trainer
from tests import toys
from tests.speech_models import KINDS, built, checkpoint, speaker
from tests.support import CLIPS, arguments


def rows_for(kind, folder):
    rows = sorted(read(folder), key=lambda row: len(row["text"]))[:4]
    for number, row in enumerate(rows):
        if kind == "frames":
            yield row | {"spans": [(0, 0.3, 0), (0.3, len(load(row["file_name"])) / 16000, 1)]}
        else:
            yield row | {"label": number % 2, "speaker_embeddings": speaker(number)}


@pytest.mark.parametrize("kind", KINDS)
def test_the_loss_falls_on_real_speech(kind, real_data, tmp_path):
    model, made_by = built(kind)
    collate = AutoCollator.from_model(model, made_by)
    assert type(AutoCollator.from_pretrained(checkpoint(kind))) is type(collate)
    rows = list(rows_for(kind, real_data / "librispeech"))
    assert diagnose(rows, collate, model=model).diagnostics == []
    args = arguments(tmp_path, max_steps=15, learning_rate=1e-2)
    trainer = Trainer(model, args, collate, train_dataset=rows)
    before = trainer.evaluate(rows)["eval_loss"]
    trainer.train()
    assert trainer.evaluate(rows)["eval_loss"] < 0.95 * before


@pytest.mark.parametrize("kind", ["rnnt", "tdt", "frames"])
def test_accumulated_batches_add_up_to_one(kind, tmp_path):
    rows, weights = list(rows_for(kind, CLIPS)), []
    for size in (4, 2):
        model, made_by = built(kind)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm1d):  # It mixes the rows of a batch.
                module.forward = torch.clone
        args = arguments(
            tmp_path, max_steps=1, optim="sgd", learning_rate=1, max_grad_norm=0,
            per_device_train_batch_size=size, gradient_accumulation_steps=4 // size,
        )  # fmt: skip
        Trainer(model, args, AutoCollator.from_model(model, made_by), train_dataset=rows).train()
        weights.append(torch.nn.utils.parameters_to_vector(model.parameters()))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["pretraining", "rnnt", "speecht5", "clap"])
def test_the_command_line_checks_and_prepares(kind, tmp_path, capsys):
    given = [str(CLIPS), "--model", checkpoint(kind) or pytest.skip(f"no {kind} here")]
    given += ["--ignore", "speaker-missing"]
    assert main(["check", *given, "--strict"]) == 0
    assert main(["prepare", given[0], str(tmp_path / "store"), *given[1:]]) == 0
    assert ("--task ctc" in capsys.readouterr().err) == (kind == "pretraining")


@pytest.mark.parametrize(
    "kind", ["csm", "dia", "bark", "vits", "dac", "mimi", "univnet", "fastspeech2_conformer"]
)
@pytest.mark.parametrize("task", [None, "causal-lm", "seq2seq", "text-to-speech"])
def test_a_model_that_makes_sound_is_refused_by_name(kind, task, tmp_path):
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(CollationError, match=f"(?is)unsupported-model.*found {kind[:4]}"):
        AutoCollator.from_pretrained(tmp_path, task)


def test_and_by_a_collator_that_is_built_by_hand():
    with pytest.raises(CollationError, match="CsmConfig"):
        CausalLMCollator(toys.tokenizer(), transformers.CsmConfig())
    with pytest.raises(CollationError, match="MusicgenDecoder"):
        CausalLMCollator(toys.tokenizer(), transformers.MusicgenDecoderConfig())
    moshi = transformers.MoshiConfig(architectures=["MoshiForConditionalGeneration"])
    with pytest.raises(CollationError, match="MoshiForConditionalGeneration"):
        CausalLMCollator(toys.tokenizer(), moshi)
