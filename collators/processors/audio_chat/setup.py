"""What to know of a processor and its model before any row is read."""

from __future__ import annotations

import os
import sys
from typing import Any

from collators.diagnostics.errors import refusal
from collators.processors.unserved import check_is_served
from collators.protocols import Config, hears_prompts, is_a, placeholder_in, writes_audio_prompts


def check_pair(processor: Any, config: Config | None) -> None:
    """The processor writes placeholders for audio, and they are the model's own."""
    if config is not None and not hears_prompts(config):
        check_is_served(config)
        detail = f"a model of {type(config).__name__} has no placeholder for audio"
        raise refusal("bad-option", detail, fix="let AutoCollator choose its task")
    if not writes_audio_prompts(processor):
        detail = f"{type(processor).__name__} writes no placeholders for audio"
        raise refusal("bad-option", detail, fix="pass what AutoProcessor loads for the model")
    written = processor.tokenizer.convert_tokens_to_ids(str(processor.audio_token))
    if placeholder_in(config) not in (None, written):
        detail = f"the processor marks audio with id {written}; the model, {placeholder_in(config)}"
        raise refusal("bad-option", detail, fix="load both from one checkpoint")


def is_sharded(model: Any = None) -> bool:
    """Whether the weights are spread over processes, which must then run the same layers."""
    # Launchers and Trainer say so in the environment, which reaches a loader's workers too.
    if os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true":
        return True
    if os.environ.get("ACCELERATE_DEEPSPEED_ZERO_STAGE") == "3":
        return True
    deepspeed = sys.modules.get("transformers.integrations.deepspeed")
    if deepspeed and deepspeed.is_deepspeed_zero3_enabled():
        return True
    modules = model.modules() if hasattr(model, "modules") else ()
    return any(is_a(each, "FSDPModule", "FullyShardedDataParallel") for each in modules)
