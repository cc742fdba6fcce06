"""What a model takes, learned from its class and config. No weights are loaded or run."""

from __future__ import annotations

import inspect
import re
from contextlib import suppress
from typing import Any

from collators.protocols import Config, base_model, setting
from collators.text.shifting import Shift


def model_class(model: Any, config: Config | None, mapping: str = "MODEL_MAPPING") -> Any:
    """The class of the model, or the one that transformers maps the config to, or None."""
    if model is not None:
        return type(base_model(model))
    if config is None:
        return None
    import transformers

    found = getattr(transformers, mapping).get(type(config), None)
    return found[0] if isinstance(found, tuple) else found


def inputs_of(model: Any, config: Config | None) -> tuple[str, ...] | None:
    """The names that `forward` takes, if the model is known."""
    names: set[str] = set()
    for found in filter(None, (model_class(model, config), model_class(None, config))):
        parameters = inspect.signature(found.forward).parameters.values()
        names.update(each.name for each in parameters if each.kind is not each.VAR_KEYWORD)
    return tuple(sorted(names - {"self"})) or None


def is_decoder_only(config: Config | None) -> bool:
    """BERT can be a decoder too, but its config is more likely a part of a larger model's."""
    if setting(config, "is_encoder_decoder", True):
        return False
    is_causal = model_class(None, config, "MODEL_FOR_CAUSAL_LM_MAPPING") is not None
    return is_causal and model_class(None, config, "MODEL_FOR_MASKED_LM_MAPPING") is None


def shift_of(model: Any, config: Config | None) -> Shift | None:
    """How the model makes decoder inputs from labels, if that is known."""
    import torch

    pad = setting(config, "pad_token_id", 0)
    found = model_class(model, config, "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING")
    # The method needs only the config, so it is called on an object that has nothing else. A
    # model that has no such method, or needs more, starts with the token that its config names.
    with suppress(AttributeError, TypeError, ValueError):
        shell = object.__new__(found)
        shell.__dict__["config"] = config
        labels = torch.tensor([[11, 12, 13, -100, -100], [11, 12, 14, -100, -100]])
        first, second = shell.prepare_decoder_input_ids_from_labels(labels=labels).tolist()
        return Shift(first[0] if first[0] == second[0] else None, first[-1])
    start = setting(config, "decoder_start_token_id")
    return None if start is None else Shift(start, pad)


def separates_packed_rows(config: Config | None) -> bool:
    """Whether attention stops where `position_ids` restart. Unknown models are trusted."""
    found = model_class(None, config)
    if found is None:
        return True
    if "position_ids" not in inspect.signature(found.forward).parameters:
        return False
    if "flash" in str(getattr(config, "_attn_implementation", "")):
        return True
    # No attribute says so: a model does it if it hands the positions to transformers' mask builder.
    try:
        source = inspect.getsource(inspect.getmodule(found) or found)
    except OSError:
        return True
    handed = r'create_causal_mask\([^)]*position_ids=|mask_kwargs = \{[^}]*"position_ids"'
    return re.search(handed, source) is not None
