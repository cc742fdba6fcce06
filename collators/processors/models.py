"""What a model takes, learned from its class and config."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from collators.audio.frames import Geometry
from collators.audio.probe import Output
from collators.diagnostics.errors import refusal
from collators.probes.frames import measured_geometry
from collators.probes.subject import Subject
from collators.protocols import (
    Config,
    architectures_of,
    classes_in,
    model_and_config,
    model_class,
    setting,
)
from collators.text.shifting import Shift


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
    is_causal = model_class(None, config, "CAUSAL_LM") is not None
    return is_causal and model_class(None, config, "MASKED_LM") is None


def shift_of(model: Any, config: Config | None) -> Shift | None:
    """How the model makes decoder inputs from labels, if that is known."""
    import torch

    pad = setting(config, "pad_token_id", 0)
    found = model_class(model, config, "SEQ_TO_SEQ_CAUSAL_LM")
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


def required_config(given: Any, needed_for: str) -> Config:
    config: Config | None = model_and_config(None, given)[1]
    if config is None:
        fix = "pass the model or its config after the processor"
        raise refusal("bad-option", f"{needed_for} needs the model's config", fix=fix)
    return config


def is_for_speakers(given: Any) -> bool:
    """Whether it has an x-vector head. Every config of its family has that head's settings."""
    names = architectures_of(*model_and_config(None, given))
    return any(name in classes_in("AUDIO_XVECTOR").values() for name in names)


def geometry_of(given: Any, features: Output, task: str | None) -> Geometry:
    """The config's layers, or what the model does where a batch depends on it."""
    model, config = model_and_config(None, given)
    stated = Geometry.of(config)
    # A CTC target must fit the frames. A decoder needs only an encoder that runs, and one that
    # takes samples needs many. That depends on no weight, so a miniature will do.
    if task == "ctc":
        is_asked = model is not None or not stated.encoder
    else:
        model, takes_samples = None, len(features.shape) == 1
        is_asked = task == "speech-seq2seq" and takes_samples and not stated.encoder
    if not is_asked or features.time is None:
        return stated
    return Subject.of(model, config, task).ask(measured_geometry, features, stated) or stated
