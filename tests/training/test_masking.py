import copy

import peft
import pytest
import torch
import transformers

from collators import AutoCollator, CollationError, check_batch
from collators.data import read
from collators.training import Trainer, mask_padding
from tests.support import (
    BERT,
    WAV2VEC2,
    WHISPER,
    arguments,
    clip,
    noise,
    pretrained,
    processor,
    refused,
    summary,
    tiny,
    warned,
)

SMALL = {
    "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16,
    "conv_dim": (8,) * 3, "conv_kernel": (10, 3, 2), "conv_stride": (5, 2, 2), "vocab_size": 32,
    "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2, "mask_time_prob": 0.0,
    "initializer_range": 0.2, "ctc_loss_reduction": "sum", "pad_token_id": 0,
}  # fmt: skip
LENGTHS = (1500, 823, 1181)
KIN = ["wav2vec2", "hubert", "wavlm", "unispeech", "unispeech-sat"]
WITH_FURTHER_LAYERS = ["sew", "sew-d", "wav2vec2-conformer", "data2vec-audio"]


def build(kind, head="ForCTC", **changes):
    config = transformers.AutoConfig.for_model(kind, **SMALL | changes)
    config.update({key: 0.0 for key in config.to_dict() if "drop" in key})
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModel{head}").from_config(config).eval()


def clips():
    return [torch.from_numpy(noise(size))[None] for size in LENGTHS]


def batch(width=1640):
    """Wider than its longest clip, and padded with something other than silence."""
    samples, mask = torch.full((len(LENGTHS), width), 0.3), torch.zeros(len(LENGTHS), width).long()
    for row, each in enumerate(clips()):
        samples[row, : each.shape[1]], mask[row, : each.shape[1]] = each[0], 1
    return {"input_values": samples, "attention_mask": mask}


def gap(together, stock):
    """The largest difference between a row's output in the batch, and the stock model's alone."""
    gaps = []
    for row, each in zip(together, clips(), strict=True):
        alone = stock(input_values=each)[0][0]
        gaps.append((row[: len(alone)] - alone).abs().max().item())
    return max(gaps)


@pytest.mark.parametrize(
    ("kind", "head", "changes"),
    [
        *((kind, "ForCTC", {}) for kind in KIN + WITH_FURTHER_LAYERS),
        ("wav2vec2", "ForCTC", {"add_adapter": True, "num_adapter_layers": 2}),
        ("hubert", "ForAudioClassification", {"use_weighted_layer_sum": True}),
        ("sew", "ForAudioClassification", {}),
        ("wavlm", "ForAudioXVector", {"tdnn_dim": (8,) * 5, "xvector_output_dim": 8}),
        ("wav2vec2", "ForAudioFrameClassification", {}),
        ("wav2vec2", "", {}),
    ],
    ids=str,
)
def test_each_clip_gets_the_output_that_it_has_alone(kind, head, changes):
    stock = build(kind, head, **changes)
    before = stock(**batch())[0]
    after = mask_padding(copy.deepcopy(stock))(**batch())[0]
    assert gap(after, stock) < min(1e-4, gap(before, stock) / 100)
    assert after.shape == before.shape


@pytest.mark.parametrize(
    "config",
    [
        transformers.MoonshineConfig(
            hidden_size=32, intermediate_size=8, encoder_num_hidden_layers=1, vocab_size=9,
            decoder_num_hidden_layers=1, encoder_num_attention_heads=2,
            decoder_num_attention_heads=2, initializer_range=0.2,
        ),
        transformers.SpeechT5Config(
            **SMALL | {"encoder_attention_heads": 2}, encoder_layers=1, decoder_layers=1,
            decoder_attention_heads=2, encoder_ffn_dim=8, decoder_ffn_dim=8,
        ),
    ],
    ids=lambda config: config.model_type,
)  # fmt: skip
def test_so_does_a_decoder_that_listens_to_such_an_encoder(config):
    torch.manual_seed(0)
    stock = transformers.AutoModelForSpeechSeq2Seq.from_config(config).eval()
    if config.model_type == "moonshine" and transformers.__version__.startswith("4."):
        with pytest.raises(CollationError, match="upgrade transformers"):
            mask_padding(stock)
        return
    samples, mask = torch.from_numpy(noise(6000)).repeat(2, 1), torch.ones(2, 6000).long()
    samples[1, 3100:] = mask[1, 3100:] = 0
    ids = torch.tensor([[1, 4, 5]] * 2)
    alone = stock(samples[1:, :3100], decoder_input_ids=ids[1:]).logits[0]
    before, after = (
        (model(samples, mask, decoder_input_ids=ids).logits[1] - alone).abs().max()
        for model in (stock, mask_padding(copy.deepcopy(stock)))
    )
    assert after < min(1e-4, before / 100)


def checkpointed(model, reentrant=False):
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    return model


def frozen(model):
    model.freeze_feature_encoder()
    return model


def with_lora(model):
    torch.manual_seed(0)
    lora = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    return peft.get_peft_model(model, lora)


def gradient(model):
    return torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None])


@pytest.mark.parametrize("kind", ["wav2vec2", "sew"])
@pytest.mark.parametrize("masks_first", [True, False])
@pytest.mark.parametrize(
    "change", [copy.deepcopy, checkpointed, lambda m: checkpointed(m, True), frozen, with_lora]
)
def test_the_gradient_is_the_sum_of_the_clips_own(kind, masks_first, change):
    stock, labels = change(build(kind).train()), torch.tensor([[5, 6, 7]])
    for each in clips():
        stock(input_values=each, labels=labels).loss.backward()
    model = build(kind).train()
    model = change(mask_padding(model)) if masks_first else mask_padding(change(model))
    loss = model(**batch(), labels=labels.repeat(3, 1)).loss
    # A checkpointed layer runs again in the backward pass, and must not get these lengths.
    model(**{key: value.flip(0) for key, value in batch().items()})
    loss.backward()
    assert (gradient(model) - gradient(stock)).norm() < 1e-3 * gradient(stock).norm()


def test_peft_on_the_bare_encoder():
    model = with_lora(mask_padding(build("wav2vec2", "")))
    assert gap(model(**batch())[0], with_lora(build("wav2vec2", ""))) < 1e-4


@pytest.mark.parametrize("kind", ["wav2vec2", "sew"])
def test_it_compiles(kind):
    model = torch.compile(build(kind), backend="eager", fullgraph=kind == "wav2vec2")
    assert gap(mask_padding(model)(**batch()).logits, build(kind)) < 1e-4


@pytest.mark.parametrize("autocast", [True, False])
def test_bfloat16_is_as_near_as_it_is_alone(autocast):
    stock, inputs = build("wav2vec2"), batch()
    if not autocast:
        stock, inputs["input_values"] = stock.bfloat16(), inputs["input_values"].bfloat16()
    with torch.autocast("cpu", enabled=autocast):
        before, after = (m(**inputs).logits for m in (stock, mask_padding(copy.deepcopy(stock))))
    assert after.dtype == before.dtype
    assert gap(after, build("wav2vec2")) < gap(before, build("wav2vec2")) / 5


def test_twice_is_once_and_the_checkpoint_is_a_stock_one(tmp_path):
    stock, model = build("wav2vec2"), mask_padding(mask_padding(build("wav2vec2")))
    assert gap(model(**batch(), return_dict=False)[0], stock) < 1e-4
    for name, each in (("stock", stock), ("masked", model)):
        each.save_pretrained(tmp_path / name)
    for file in (tmp_path / "stock").iterdir():
        assert file.read_bytes() == (tmp_path / "masked" / file.name).read_bytes()


def test_a_clip_too_short_for_time_masking_trains_beside_longer_ones():
    model = mask_padding(build("sew", mask_time_prob=0.5, mask_time_length=50)).train()
    assert model(**batch()).logits.isfinite().all()


def test_the_collator_notices_and_the_trainer_says_when_they_differ(tmp_path):
    model, rows = tiny(WAV2VEC2, "CTC"), [{"audio": clip(n), "text": "a"} for n in (0.1, 2)]
    unaware = AutoCollator.from_model(model, processor(WAV2VEC2))
    collate = AutoCollator.from_model(mask_padding(model), processor(WAV2VEC2))
    assert collate(rows)["attention_mask"].sum(1).tolist() == [1600, 32000]
    assert collate(collate.prepare(rows))["attention_mask"].sum(1).tolist() == [1600, 32000]
    assert check_batch(collate(rows), processor(WAV2VEC2), model) == []
    assert summary(check_batch(unaware(rows), collate)) == [("mask-missing", "input_values", [0])]
    for each, collator, code in (
        (model, unaware, "mask-missing"),
        (tiny(WAV2VEC2, "CTC"), collate, "mask-not-wanted"),
    ):
        trainer = Trainer(each, arguments(tmp_path), collator, rows)
        assert warned(trainer.get_train_dataloader)[0][0] == code


@pytest.mark.parametrize("model", [(BERT, "MaskedLM"), (WHISPER, "SpeechSeq2Seq")])
def test_another_kind_of_model_is_refused(model):
    assert refused(mask_padding, tiny(*model)) == [("bad-option", None, [])]


def test_real_speech_is_transcribed_in_a_batch_as_it_is_alone(real_data):
    stock = pretrained(WAV2VEC2, "CTC")
    model = mask_padding(copy.deepcopy(stock))
    collate = AutoCollator.from_model(model, processor(WAV2VEC2))
    rows = list(read(real_data / "librispeech"))
    rows = [rows[at] for at in collate.measure(rows).argsort()[[0, 6, 12, 18]]]
    with torch.inference_mode():
        logits = model(**collate(rows)).logits
        alone = [stock(collate([row])["input_values"]).logits[0] for row in rows]
    assert max((a - b[: len(a)]).abs().max() for a, b in zip(alone, logits, strict=True)) < 0.02
    # Even transformers' own decoding hears no padding now.
    assert processor(WAV2VEC2).batch_decode(logits.argmax(-1)) == collate.decode(alone)
