"""Refuses the models that take a batch of another kind than a task gives."""

from __future__ import annotations

import inspect
from typing import Any

from collators.conventions import TASK_TABLES
from collators.diagnostics.errors import refusal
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

_SETTINGS_OF_SPEAKERS = (
    ("codebook_size", "upsampling_ratios"),
    ("num_codebooks", "audio_channels"),
    ("delay_pattern",),
    ("resblock_kernel_sizes",),
)


def check_is_served(config: Config | None) -> None:
    """Refuse a speech model that is listed with those of a task, and takes another batch."""
    if hears_prompts(config):
        return
    check_makes_no_sound(config)
    for_speech = model_class(None, config, "SPEECH_SEQ_2_SEQ")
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


def check_takes(given: Any, task: str, argument: str) -> None:
    """Refuse one of transformers' own classes that lacks an argument which the task gives."""
    model, config = model_and_config(None, given)
    kind = class_for_task(model, config, TASK_TABLES[task])
    if kind is None or not kind.forward.__module__.startswith("transformers."):
        return
    if argument not in inspect.signature(kind.forward).parameters:
        detail = f'{kind.__name__} takes no "{argument}", so it has no loss for {task}'
        raise refusal("unsupported-model", detail, fix="load a model with a head for this task")


def check_is_transducer(config: Config, name: str) -> None:
    """transformers 4.57 has no transducer at all, so there it is no use to ask for another."""
    import transformers

    if setting(config, "blank_token_id") is not None:
        return
    detail = f"{name} has no blank_token_id, so it is no transducer"
    fix = "load an RNNT or TDT model"
    if not any(map(classes_in, TASK_TABLES["transducer"])):
        detail += f"; transformers {transformers.__version__} has no RNNT or TDT model"
        fix = f"run pip install --upgrade transformers, and then {fix}"
    raise refusal("unsupported-model", detail, fix=fix)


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


def _name_of(model: Any, config: Config | None) -> str:
    return next(iter(architectures_of(model, config)), type(config).__name__)
