"""Real tokenizers and extractors, tiny models, and ways to say what a call should report."""

import copy
import os
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from collators import CollationError, CollationWarning

ROOT = Path(__file__).parent.parent
CLIPS = ROOT / "examples" / "clips"
WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
BERT, GPT2, T5 = "distilbert-base-uncased", "distilgpt2", "t5-small"
CASED, ROBERTA, BART = "bert-base-cased", "roberta-base", "facebook/bart-large-cnn"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = ["A short one.", "The river is cold in winter, and it freezes in January.", "Tokenisation!"]

IS_VERSION_4 = transformers.__version__.startswith("4.")
builds_a_new_tokenizer = pytest.mark.skipif(IS_VERSION_4, reason="builds one as version 5 does")

_SMALL = {
    WAV2VEC2: {
        "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2,
        "intermediate_size": 16, "conv_dim": (8,) * 7, "num_conv_pos_embeddings": 16,
        "num_conv_pos_embedding_groups": 2, "classifier_proj_size": 8, "layerdrop": 0,
        "mask_time_prob": 0,
    },
    WHISPER: {
        "d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2,
        "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8,
    },
    BERT: {"dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 2},
    GPT2: {"n_embd": 8, "n_layer": 1, "n_head": 2},
    T5: {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_decoder_layers": 1},
    CHAT: {
        "hidden_size": 18, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 2,
    },
}  # fmt: skip


def _skip_without(checkpoint):
    if checkpoint is None:
        pytest.skip("this release of transformers lacks the model")


@cache
def processor(name):
    _skip_without(name)
    loader = (
        "AutoProcessor" if name in (WAV2VEC2, WHISPER) or os.path.isabs(name) else "AutoTokenizer"
    )
    return getattr(transformers, loader).from_pretrained(name)


@cache
def _config(name):
    _skip_without(name)
    return transformers.AutoConfig.from_pretrained(name)


def config(name, **changes):
    changed = copy.deepcopy(_config(name))
    changed.update(changes)
    return changed


def tiny(name, head, **changes):
    """A random model of the checkpoint's architecture and vocabulary, without dropout."""
    if head == "PreTraining":
        changes = {"mask_time_prob": 0.65, "num_negatives": 5} | changes
    small = config(name, **_SMALL.get(name, {}) | changes)
    small.update({key: 0.0 for key in small.to_dict() if "drop" in key})
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel").from_config(small)


@cache
def pretrained(name, head):
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{head}").from_pretrained(name).float().eval()


def arguments(folder, kind=transformers.TrainingArguments, **changes):
    quiet = {"report_to": "none", "disable_tqdm": True, "use_cpu": True, "save_strategy": "no"}
    return kind(str(folder), **quiet | {"dataloader_pin_memory": False} | changes)


def noise(samples, seed=0):
    return np.random.default_rng([seed, samples]).uniform(-0.5, 0.5, samples).astype(np.float32)


def clip(seconds=1.0, seed=0, rate=16000):
    return {"array": noise(int(seconds * rate), seed), "sampling_rate": rate}


def summary(diagnostics):
    return [(each.code, each.field, list(each.rows)) for each in diagnostics]


def refused(call, *args, **kwargs):
    """The code, field and rows of each error."""
    with pytest.raises(CollationError) as caught:
        call(*args, **kwargs)
    return summary(caught.value.diagnostics)


def warned(call, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*args, **kwargs)
    ours = [each.message for each in caught if isinstance(each.message, CollationWarning)]
    return summary(found for warning in ours for found in warning.diagnostics)


def assert_same(batch, expected, atol=0):
    assert set(batch) == set(expected)
    for key, value in expected.items():
        torch.testing.assert_close(batch[key], value, rtol=0, atol=atol, msg=key)


def python(*words, ranks=None, **options):
    """Run Python, or torchrun with this many local ranks."""
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
    command = [sys.executable, *(launcher if ranks else ()), *map(str, words)]
    env = (
        os.environ | {"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""} | options.pop("env", {})
    )
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=600, **options)
