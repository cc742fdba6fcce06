"""What a model takes, learned from its class and config."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from collators.audio.frames import Geometry
from collators.audio.probe import Output
from collators.conventions import TASK_TABLES
from collators.diagnostics.errors import refusal
from collators.probes.frames import measured_geometry
from collators.probes.subject import Subject
from collators.protocols import (
    Config,
    architectures_of,
    class_for_task,
    classes_in,
    hears_prompts,
    is_type_in,
    model_and_config,
    model_class,
    placeholder_in,
    setting,
    takes_plain_text,
    writes_audio_prompts,
)
from collators.text.shifting import Shift

_SETTINGS_OF_SPEAKERS = (
    ("codebook_size", "upsampling_ratios"),
    ("num_codebooks", "audio_channels"),
    ("delay_pattern",),
    ("resblock_kernel_sizes",),
)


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


def check_makes_no_sound(given: Any) -> None:
    """Refuse a codec, or a model that generates waveforms. None of our batches is for those."""
    model, config = model_and_config(None, given)
    if config is None or hears_prompts(config):
        return
    if is_type_in(config, "SEQ_TO_SEQ_CAUSAL_LM"):  # SeamlessM4T also has heads that write.
        speaker = classes_in("TEXT_TO_WAVEFORM").get(setting(config, "model_type"))
        makes_sound = speaker in architectures_of(model, None)
    else:
        is_listed = is_type_in(config, "TEXT_TO_WAVEFORM", "AUDIO_TOKENIZATION")
        makes_sound = is_listed or _is_unlisted_speaker(model, config)
    if makes_sound:
        raise refusal("unsupported-model", f"found {_name_of(model, config)}, which makes sound")


def _is_unlisted_speaker(model: Any, config: Config) -> bool:
    """Some codecs, vocoders and writers of codes are in none of those tables."""
    import transformers

    if is_type_in(config, "TEXT_TO_SPECTROGRAM"):
        return not is_type_in(config, "SPEECH_SEQ_2_SEQ")  # SpeechT5 is served.
    if setting(config, "num_codebooks"):  # Moshi also has a head for text alone.
        kind = getattr(transformers, _name_of(model, config), None)
        takes = inspect.signature(getattr(kind, "forward", lambda: None)).parameters
        if any("audio_codes" in name for name in takes):
            return True
    return any(all(setting(config, name) for name in names) for names in _SETTINGS_OF_SPEAKERS)


def check_takes(given: Any, task: str, argument: str) -> None:
    """Refuse one of transformers' own classes that lacks an argument which the task gives."""
    model, config = model_and_config(None, given)
    kind = class_for_task(model, config, TASK_TABLES[task])
    if kind is None or not kind.forward.__module__.startswith("transformers."):
        return
    if argument not in inspect.signature(kind.forward).parameters:
        detail = f'{kind.__name__} takes no "{argument}", so it has no loss for {task}'
        raise refusal("unsupported-model", detail, fix="load a model with a head for this task")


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


def _name_of(model: Any, config: Config | None) -> str:
    return next(iter(architectures_of(model, config)), type(config).__name__)


def check_is_served(config: Config | None) -> None:
    """Refuse a speech model that is listed with those of a task, and takes another batch."""
    if hears_prompts(config):
        return
    check_makes_no_sound(config)
    for_speech = model_class(None, config, "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING")
    if not setting(config, "is_encoder_decoder"):
        has_placeholder = placeholder_in(config) is not None and not takes_plain_text(config)
        is_other = for_speech is not None or has_placeholder
    elif for_speech is not None:
        # One that only speaks is still listed with those that listen.
        inputs = inspect.signature(for_speech.forward).parameters
        is_other = "input_ids" in inputs and "input_features" not in inputs
    else:
        is_other = False
    if is_other:
        raise refusal("unsupported-model", f"found {type(config).__name__}")


def check_takes_no_prompt(config: Config | None, processor: Any = None) -> None:
    """Refuse a decoder that hears its audio through placeholders among its tokens."""
    check_is_served(config)
    is_told = config is not None and setting(config, "is_encoder_decoder")
    if hears_prompts(config) or (writes_audio_prompts(processor) and not is_told):
        detail = f"found {type(processor if config is None else config).__name__}"
        raise refusal("unsupported-model", detail, fix="use AudioChatCollator")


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
