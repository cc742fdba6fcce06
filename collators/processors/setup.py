"""Whether a tokenizer, an extractor and a model suit each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast
from weakref import WeakKeyDictionary

from collators.audio.probe import Output
from collators.conventions import TASK_TABLES
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import listing
from collators.processors.models import inputs_of
from collators.protocols import (
    Config,
    Tokenizer,
    architectures_of,
    audio_config_of,
    classes_in,
    is_type_in,
    model_and_config,
    model_class,
    setting,
)
from collators.text.encoding import Encoder
from collators.text.vocabulary import Vocabulary

_FEATURE_SIZES = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")
_AUDIO_KEYS = ("input_values", "input_features")
_SPECIAL_IDS = ("eos_token_id", "bos_token_id", "decoder_start_token_id")
OWN_IDS = "give each token an id of its own in the vocabulary, counting from 0 without gaps"
_BUILD_AGAIN = "build the collator after the last change to the tokenizer and the model"

# Listing a large vocabulary takes as long as many batches. Each result is for one size.
_shared_ids: WeakKeyDictionary[Tokenizer, tuple[int, str | None]] = WeakKeyDictionary()


def needs_mask(config: Config | None) -> bool:
    """Of the models that can take a mask, only those with a group norm were trained without."""
    if norm := setting(config, "feat_extract_norm"):
        return bool(norm == "layer")
    return "attention_mask" in (inputs_of(None, config) or ())


def head_misfit(task: str | None, given: Any) -> str | None:
    """These models suit a recogniser's processor, and take another batch."""
    model, config = model_and_config(None, given)
    if task not in ("ctc", "speech-seq2seq") or config is None:
        return None
    if is_type_in(config, *TASK_TABLES["transducer"]):
        return f"the model is a transducer, and this batch is for {task}; use TransducerCollator"
    if set(architectures_of(model, None)) & set(classes_in("TEXT_TO_SPECTROGRAM").values()):
        return f"the model makes speech, and this batch is for {task}; use TextToSpeechCollator"
    return None


def extractor_misfit(features: Output, rate: int, config: Config | None) -> str | None:
    """What the extractor gives and the model does not take."""
    key = getattr(model_class(None, config), "main_input_name", None)
    takes = inputs_of(None, config) or ()
    if key in _AUDIO_KEYS and features.key not in takes:
        return f'the extractor gives "{features.key}", and the model takes "{key}"'
    takes_samples = setting(config, "conv_kernel") is not None
    takes_features = any(setting(config, name) for name in _FEATURE_SIZES)
    if takes_samples != takes_features and takes_samples != (len(features.shape) == 1):
        wanted = "samples" if takes_samples else "features"
        return (
            f"the model takes {wanted}, and the extractor gives {len(features.shape)} axes a clip"
        )
    frames = _fixed_frames(config)
    if features.time is None and frames and frames not in features.shape:
        return f"the model takes {frames:,} frames, and the extractor gives shape {features.shape}"
    for name in _FEATURE_SIZES:
        size = setting(audio_config_of(config), name, setting(config, name))
        if size and len(features.shape) == 2 and size not in features.shape:
            return f"config.{name} is {size}, and the extractor gives shape {features.shape}"
    if setting(config, "sampling_rate", rate) != rate:
        return f"the model takes {setting(config, 'sampling_rate'):,} Hz; the extractor, {rate:,}"
    return None


def _fixed_frames(config: Config | None) -> int | None:
    """AST states the frames of its patches' grid. Whisper states its positions, two frames each."""
    if setting(config, "time_stride"):
        return cast(int | None, setting(config, "max_length"))
    return 2 * setting(config, "max_source_positions", 0) or None


def check_tokenizer(
    encoder: Encoder, built: Vocabulary, config: Config | None, findings: Findings, target: bool
) -> None:
    """`built` is what was read from the tokenizer and the config when the collator was made."""
    tokenizer, now = encoder.tokenizer, Vocabulary.of(encoder, config, target)
    for what, before, after in (("size", built.size, now.size), ("end token", built.end, now.end)):
        if before != after:
            detail = (
                f"the vocabulary's {what} was {before} when the collator was built; it is {after}"
            )
            findings.add("setup-mismatch", None, None, detail, _BUILD_AGAIN)
    size = len(tokenizer)
    for name in _SPECIAL_IDS:
        if isinstance(id_ := setting(config, name), int) and size <= id_ < now.size:
            detail = f"config.{name} is {id_}, and the tokenizer's ids end at {size - 1}"
            findings.add("setup-mismatch", None, None, detail)
    if _shared_ids.get(tokenizer, (None,))[0] != size:
        _shared_ids[tokenizer] = size, shared_id_in(tokenizer.get_vocab())
    if detail_of_ids := _shared_ids[tokenizer][1]:
        findings.add("setup-mismatch", None, None, detail_of_ids, OWN_IDS)


def shared_id_in(vocabulary: Mapping[str, int]) -> str | None:
    """Two tokens with one id. A space may stand beside the token that is written for it."""
    if len(set(vocabulary.values())) == len(vocabulary):
        return None
    tokens: defaultdict[int, list[str]] = defaultdict(list)
    for token, id_ in sorted(vocabulary.items()):
        # Bytes that are no whole character have no spelling of their own.
        if not token.isspace() and "\ufffd" not in token:
            tokens[id_].append(token)
    shared = [f"{listing(each)} share the id {id_}" for id_, each in tokens.items() if each[1:]]
    return "; ".join(shared[:3]) or None
