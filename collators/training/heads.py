"""A CTC head for a new vocabulary."""

from __future__ import annotations

from typing import Any, TypeVar

from collators.detection import likely_task
from collators.diagnostics.errors import refusal
from collators.protocols import base_model, setting, tokenizer_of

Model = TypeVar("Model")


def replace_ctc_head(model: Model, tokenizer: Any) -> Model:
    """Give a CTC model a new, untrained head for a tokenizer's vocabulary.

    It changes the model in place and returns it. The tokenizer's pad token becomes the blank.
    Call it before you wrap the model with PEFT.

    Loading with `ignore_mismatched_sizes=True` is not the same: that keeps the old head whenever
    the two vocabularies happen to be equally large.
    """
    from torch import nn

    inner, tokenizer = base_model(model), tokenizer_of(tokenizer)
    if getattr(tokenizer, "pad_token_id", None) is None:
        raise refusal("bad-option", "a CTC head needs a tokenizer whose pad token is the blank")
    heads = []
    if likely_task(model=inner) == "ctc":
        heads = [each for each in inner.named_children() if type(each[1]) in (nn.Linear, nn.Conv1d)]
    if not heads:
        fix = "load it with AutoModelForCTC, and replace the head before PEFT wraps it"
        raise refusal("bad-option", f"{type(inner).__name__} has no plain CTC head", fix=fix)
    name, old = heads[-1]
    config, size = inner.config, len(tokenizer)
    placing = {"device": old.weight.device, "dtype": old.weight.dtype}
    if isinstance(old, nn.Linear):
        head: Any = nn.Linear(old.in_features, size, **placing)
    else:
        head = nn.Conv1d(old.in_channels, size, old.kernel_size, **placing)
    nn.init.normal_(head.weight, std=setting(config, "initializer_range", 0.02))
    nn.init.zeros_(head.bias)
    setattr(inner, name, head)
    config.vocab_size = size
    for key in ("pad_token_id", "bos_token_id", "eos_token_id"):
        setattr(config, key, getattr(tokenizer, key))
    if hasattr(config, "blank_token_id"):
        config.blank_token_id = tokenizer.pad_token_id
    return model
