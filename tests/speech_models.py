"""Tiny checkpoints, with real processors, of speech models that have no small one on the Hub."""

import io
import string
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from collators.probes.miniature import configs_in
from tests.listeners import _folder
from tests.support import ROBERTA, processor

LETTERS = string.ascii_letters + "',.!?"
SPEAKER_SIZE = 6
CLASSES = ("silence", "speech", "music")
_ENCODER = {
    "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16,
}  # fmt: skip


def _wav2vec2(head, family="Wav2Vec2", **changes):
    """With layer norms and a mask, so that padding changes nothing."""
    settings = getattr(transformers, f"{family}Config")(
        **_ENCODER, conv_dim=(8,) * 7, num_conv_pos_embeddings=16, num_conv_pos_embedding_groups=2,
        feat_extract_norm="layer", do_stable_layer_norm=True, layerdrop=0, **changes,
    )  # fmt: skip
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    return getattr(transformers, f"{family}For{head}"), settings, extractor


def _pretraining(**changes):
    return _wav2vec2(
        "PreTraining", num_negatives=5, codevector_dim=8, proj_codevector_dim=8,
        num_codevectors_per_group=8, **changes,
    )  # fmt: skip


def _frames(**changes):
    named = {"id2label": dict(enumerate(CLASSES)), "mask_time_prob": 0}
    return _wav2vec2("AudioFrameClassification", **named | changes)


def _xvector(**changes):
    sizes = {"tdnn_dim": (8,) * 5, "xvector_output_dim": 8, "num_labels": 6, "mask_time_prob": 0}
    return _wav2vec2("XVector", **sizes | changes)


def _transducer(head, **changes):
    if not hasattr(transformers, f"ParakeetFor{head}"):
        pytest.skip("this transformers has no transducers")
    tokens = ["<unk>", "<|endoftext|>", "<pad>", "\u2581", *LETTERS, "<blank>"]
    core = Tokenizer(
        models.BPE({each: id_ for id_, each in enumerate(tokens)}, [], unk_token="<unk>")
    )
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    core.add_special_tokens(["<blank>"])
    tokenizer = transformers.ParakeetTokenizer(
        tokenizer_object=core, pad_token="<pad>", unk_token="<unk>"
    )
    encoder = _ENCODER | {"subsampling_conv_channels": 4, "num_mel_bins": 80, "layerdrop": 0.0}
    settings = getattr(transformers, f"Parakeet{head}Config")(
        encoder_config=encoder, vocab_size=len(tokens), blank_token_id=len(tokens) - 1,
        decoder_hidden_size=8, num_decoder_layers=1, max_symbols_per_step=2, **changes,
    )  # fmt: skip
    settings.decoder_start_token_id = settings.blank_token_id
    whole = transformers.ParakeetProcessor(transformers.ParakeetFeatureExtractor(), tokenizer)
    return getattr(transformers, f"ParakeetFor{head}"), settings, whole


@cache
def _characters():
    """As in the published checkpoint: one token for each letter, and none for a digit."""
    trained, path = io.BytesIO(), Path(_folder(), "characters.model")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([" ".join(LETTERS)]), model_writer=trained, model_type="char",
        character_coverage=1, bos_id=0, pad_id=1, eos_id=2, unk_id=3, minloglevel=3,
    )  # fmt: skip
    path.write_bytes(trained.getvalue())
    return transformers.SpeechT5Tokenizer(str(path))


def _speecht5(**changes):
    tokenizer = _characters()
    settings = transformers.SpeechT5Config(
        vocab_size=len(tokenizer), hidden_size=16, encoder_layers=1, decoder_layers=1,
        encoder_attention_heads=2, decoder_attention_heads=2, encoder_ffn_dim=8, decoder_ffn_dim=8,
        speech_decoder_prenet_units=8, speech_decoder_postnet_units=8, encoder_layerdrop=0.0,
        decoder_layerdrop=0.0, speaker_embedding_dim=SPEAKER_SIZE, **changes,
    )  # fmt: skip
    whole = transformers.SpeechT5Processor(transformers.SpeechT5FeatureExtractor(), tokenizer)
    return transformers.SpeechT5ForTextToSpeech, settings, whole


def _clap(fused=True):
    """Its window is 1 s, not 10, to spare time."""
    text = _ENCODER | {"vocab_size": len(processor(ROBERTA)), "max_position_embeddings": 80}
    audio = {
        "hidden_size": 16, "patch_embeds_hidden_size": 8, "depths": [1, 1], "window_size": 4,
        "num_attention_heads": [2, 2], "spec_size": 128, "enable_fusion": fused,
    }  # fmt: skip
    settings = transformers.ClapConfig(text_config=text, audio_config=audio, projection_dim=8)
    extractor = transformers.ClapFeatureExtractor(
        max_length_s=1, truncation="fusion" if fused else "rand_trunc"
    )
    return (
        transformers.ClapModel,
        settings,
        transformers.ClapProcessor(extractor, processor(ROBERTA)),
    )


KINDS = {
    "pretraining": _pretraining,
    "frames": _frames,
    "xvector": _xvector,
    "rnnt": lambda **changes: _transducer("RNNT", **changes),
    "tdt": lambda **changes: _transducer("TDT", **changes),
    "speecht5": _speecht5,
    "clap": _clap,
}


def built(kind, **changes):
    """A new model without dropout, and its processor, as `AutoCollator.from_model` takes them."""
    model_class, settings, made_by = KINDS[kind](**changes)
    for each in configs_in(settings):
        each.update({key: 0.0 for key in vars(each) if key.endswith(("dropout", "dropout_prob"))})
    torch.manual_seed(0)
    return model_class(settings).eval(), made_by


@cache
def checkpoint(kind):
    """A folder that holds the processor and the config. None if transformers lacks the model."""
    try:
        model, made_by = built(kind)
    except pytest.skip.Exception:
        return None
    folder = _folder()
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    made_by.save_pretrained(folder)
    return str(folder)


def speaker(number):
    return np.random.default_rng(number).normal(size=SPEAKER_SIZE).astype(np.float32)
