"""A narrow copy of a model, built from its config, that answers when its weights cannot.

It has every layer of the real model, and heads of the real size, but only one or two of them.
Its weights are random, large and in float32, so nothing is hidden by rounding or by a gate that
starts at zero.
"""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Iterator
from typing import Any

VOCABULARY = 1024
_GAIN = 0.5  # With more, a deep encoder forgets its input.
_LEAST_WIDTH = 32
_MOST_PARAMETERS = 60_000_000

_WIDTH_NAMES = ("hidden_size", "d_model", "n_embd", "dim", "emb_dim", "embed_dim")
_HEADS_NAMES = (
    *("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"),
    *("decoder_attention_heads", "decoder_num_attention_heads"),
)
_HEAD_COUNT = re.compile(r"(^|_)heads?$|^n_head|heads_per_layer|(^|_)o_groups|mamba_n?_?groups")
_WITHIN_A_HEAD = re.compile(r"head_?(dim|size)|(d|dim)_(head|kv)|rope|rotary|kv_channels|state")
_WIDTH = re.compile(
    r"(hidden|intermediate|embed|embedding|feed_forward|bottleneck|emb)_size|_rank$"
    r"|(^|_)(ffn|hidden|embed|embedding|emb|proj|conv|output|ff)_dim|^dim(_ff)?$"
    r"|(^|_)d_(model|ff|inner|ssm)$|^n_(embd|inner)$|^dff$|lru_width|conv_channels"
)
# Each of these is lowered to at most this.
_CAPS = {
    re.compile(r"experts?_per_tok|moe_(top_?)?k$|top_k_experts|^moe_topk$"): 2,
    re.compile(r"(num|n)_(local_|routed_)?experts$|expert_num$"): 4,
    re.compile(r"^(n_group|num_group|topk_group|n_groups|num_conv_pos_embedding_groups)$"): 1,
    re.compile(r"vocab"): VOCABULARY,
    re.compile(r"^(mamba_)?chunk_size$"): 16,
}
_TOKEN_ID = re.compile(r"token_(id|ids|index)$|^(pad|bos|eos|mask|unk)_index$")


def folded(ids: Any) -> Any:
    """A token's id in a miniature's vocabulary. Low ids keep their place, and so their meaning."""
    half = VOCABULARY // 2
    return ids + (ids >= VOCABULARY) * (half + ids % half - ids)


def configs_in(config: Any) -> Iterator[Any]:
    yield config
    for value in list(vars(config).values()):
        if hasattr(value, "to_dict") and hasattr(value, "model_type"):
            yield from configs_in(value)


def narrowed(config: Any) -> Any:
    small = copy.deepcopy(config)
    for each in configs_in(small):
        settings, factor = vars(each), _factor_for(each)
        # Not through setattr: a config may check each change against settings still to be changed.
        settings.update({name: _lowered(name, settings[name], factor) for name in settings})
        settings.pop("quantization_config", None)
        settings.update(_attn_implementation_internal=None, dtype=None)
        if "_experts_implementation_internal" in settings:
            settings["_experts_implementation_internal"] = "eager"
    return small


def build(kind: Any, config: Any) -> Any:
    """The model of this class for a narrowed config. It draws on torch's random state."""
    import torch

    with torch.device("meta"):
        size = sum(each.numel() for each in kind(copy.deepcopy(config)).parameters())
    if size > _MOST_PARAMETERS:
        raise ValueError(f"a miniature of it would have {size:,} parameters")
    with torch.device("cpu"):
        model = kind(config).float().eval()
    with torch.no_grad():
        # Frozen weights are tables, such as of sines, that must stay as they are.
        for weights in (each for each in model.parameters() if each.requires_grad):
            spread = _GAIN / math.sqrt(max(weights.shape[-2:])) if weights.ndim > 1 else 0.1
            weights += spread * torch.randn_like(weights)
    return model


def _factor_for(config: Any) -> int:
    """Widths and numbers of heads are all divided by this, so that they still fit together."""
    settings = vars(config)
    width = next((settings[name] for name in _WIDTH_NAMES if _is_count(settings.get(name))), 1)
    heads = next((settings[name] for name in _HEADS_NAMES if _is_count(settings.get(name))), width)
    has_own_size = "head_dim" in settings or "qk_rope_head_dim" in settings
    divisible = heads if has_own_size else math.gcd(heads, width)
    factors = range(1, max(width // _LEAST_WIDTH, 1) + 1)
    return max(each for each in factors if divisible % each == 0)


def _lowered(name: Any, value: Any, factor: int) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(_lowered(name, each, factor) for each in value)
    if not _is_count(value):
        return value
    if _TOKEN_ID.search(name):
        return folded(value)
    for pattern, most in _CAPS.items():
        if pattern.search(name):
            return min(value, most)
    if name.endswith("embedding_size"):  # ALBERT's is small already, and a norm would flatten it.
        return max(math.ceil(value / factor), min(value, _LEAST_WIDTH))
    is_divided = _WIDTH.search(name) or _HEAD_COUNT.search(name)
    return math.ceil(value / factor) if is_divided and not _WITHIN_A_HEAD.search(name) else value


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0
