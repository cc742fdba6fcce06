"""`AutoCollator`: the right collator for a checkpoint or a model."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from collators.detection import AUDIO_TASKS, is_for_audio_chat, stated_task
from collators.diagnostics.errors import CollationError, check_choice, refusal
from collators.diagnostics.wording import describe_error, listing
from collators.engine.collator import Collator
from collators.processors.models import is_for_speakers
from collators.processors.unserved import (
    check_is_served,
    check_makes_no_sound,
    check_takes_no_prompt,
)
from collators.protocols import (
    base_model,
    extractor_of,
    model_and_config,
    takes_plain_text,
)
from collators.tasks.audio_chat import AudioChatCollator
from collators.tasks.audio_classification import AudioClassificationCollator
from collators.tasks.audio_text_pairs import AudioTextPairCollator
from collators.tasks.causal_lm import CausalLMCollator
from collators.tasks.classification import ClassificationCollator
from collators.tasks.ctc import CTCCollator
from collators.tasks.frame_classification import FrameClassificationCollator
from collators.tasks.masked_lm import MaskedLMCollator
from collators.tasks.multiple_choice import MultipleChoiceCollator
from collators.tasks.preference import PreferenceCollator
from collators.tasks.question_answering import QuestionAnsweringCollator
from collators.tasks.seq2seq import Seq2SeqCollator
from collators.tasks.span_corruption import SpanCorruptionCollator
from collators.tasks.speech_pretraining import SpeechPretrainingCollator
from collators.tasks.speech_seq2seq import SpeechSeq2SeqCollator
from collators.tasks.text_to_speech import TextToSpeechCollator
from collators.tasks.token_classification import TokenClassificationCollator
from collators.tasks.transducer import TransducerCollator
from collators.text.whisper import TASKS as WHISPER_TASKS

TASKS: dict[str, type[Collator]] = {
    "ctc": CTCCollator,
    "speech-seq2seq": SpeechSeq2SeqCollator,
    "audio-classification": AudioClassificationCollator,
    "audio-chat": AudioChatCollator,
    "transducer": TransducerCollator,
    "speech-pretraining": SpeechPretrainingCollator,
    "frame-classification": FrameClassificationCollator,
    "text-to-speech": TextToSpeechCollator,
    "audio-text-pairs": AudioTextPairCollator,
    "classification": ClassificationCollator,
    "token-classification": TokenClassificationCollator,
    "question-answering": QuestionAnsweringCollator,
    "multiple-choice": MultipleChoiceCollator,
    "seq2seq": Seq2SeqCollator,
    "causal-lm": CausalLMCollator,
    "masked-lm": MaskedLMCollator,
    "preference": PreferenceCollator,
}
_HUB_OPTIONS = ("revision", "cache_dir", "token", "local_files_only", "subfolder")
_UNKNOWN_TYPE = re.compile("model type `(.+?)` but Transformers does not recognize")
_UNNAMED_CLASSES = {0: "LABEL_0", 1: "LABEL_1"}  # As a checkpoint without a head has them.


class AutoCollator:
    """Builds the collator that suits a checkpoint or a model.

    Any further `options` are passed to the collator that it chooses.
    """

    @staticmethod
    def from_pretrained(
        name: str | os.PathLike[str], task: str | None = None, **options: Any
    ) -> Collator:
        """The collator for a checkpoint on the Hub or on disk. No weights are loaded.

        Name the `task`, such as `"ctc"`, if the checkpoint has no head or is to get a new one.
        `revision`, `cache_dir`, `token`, `local_files_only` and `subfolder` are passed to
        transformers.
        """
        hub = {key: options.pop(key) for key in _HUB_OPTIONS if key in options}
        config = _load("AutoConfig", name, hub)
        trained_for = stated_task(config=config)
        if task is None and is_for_audio_chat(None, config):
            return _for_listener(
                lambda chosen: _load(_loader_for(chosen), name, hub), config, options
            )
        check_makes_no_sound(config)
        _check_served(task or trained_for, config)
        if task is not None and is_for_speakers(config):
            # Whoever names the task may bring speakers or classes of their own.
            config.id2label = dict(_UNNAMED_CLASSES)
        task = _settled(task, trained_for, str(name), options)
        if task not in (trained_for, "audio-chat"):
            # The head will be a new one, so the old one's classes say nothing.
            config.id2label = dict(_UNNAMED_CLASSES)
            config.architectures = config.problem_type = None
        return _build(task, _load(_loader_for(task), name, hub), config, options)

    @staticmethod
    def from_model(model: Any, processor: Any, task: str | None = None, **options: Any) -> Collator:
        """The collator for a loaded model, with its processor, tokenizer or feature extractor.

        If you use `mask_padding`, call it first. The batches then have the attention mask that it
        needs.
        """
        inner = base_model(model)
        trained_for = stated_task(*model_and_config(inner, None))
        config = getattr(inner, "config", None)
        if task is None and is_for_audio_chat(*model_and_config(inner, None)):
            return _for_listener(lambda chosen: processor, config, options | {"model": model})
        check_makes_no_sound(inner)
        _check_served(task or trained_for, config)
        task = _settled(task, trained_for, type(inner).__name__, options)
        if task in AUDIO_TASKS:
            return _build(task, processor, inner, options)
        return _build(task, processor, None, options | {"model": model})


def _for_listener(
    processor_for: Callable[[str], Any], config: Any, options: dict[str, Any]
) -> Collator:
    """Gemma and Phi-4 are tuned on text alone too, with a tokenizer or that task's options."""
    try:
        return _build("audio-chat", processor_for("audio-chat"), config, options)
    except (CollationError, ImportError, TypeError):
        if takes_plain_text(config):
            with suppress(CollationError, TypeError):
                return _build("causal-lm", processor_for("causal-lm"), config, options)
        raise


def _check_served(task: str | None, config: Any) -> None:
    if task in (None, "audio-chat"):
        check_is_served(config)
    elif task in ("seq2seq", "speech-seq2seq"):
        check_takes_no_prompt(config)


def _settled(task: str | None, trained_for: str | None, name: str, options: dict[str, Any]) -> str:
    if task in WHISPER_TASKS:  # Whisper's own sense of the word.
        options["task"], task = task, "speech-seq2seq"
    if (task := task or trained_for) is None:
        detail = f"the architecture of {name} does not tell the task"
        raise refusal("bad-option", detail, fix=f"pass task=, one of {listing(TASKS)}")
    check_choice("task", task, TASKS)
    return task


def _loader_for(task: str) -> str:
    if task in ("audio-classification", "frame-classification", "speech-pretraining"):
        return "AutoFeatureExtractor"
    return "AutoProcessor" if task in (*AUDIO_TASKS, "audio-chat") else "AutoTokenizer"


def _load(loader: str, name: str | os.PathLike[str], hub: dict[str, Any]) -> Any:
    import transformers

    try:
        return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, **hub)
    except (OSError, ValueError, TypeError) as error:
        if unknown := _UNKNOWN_TYPE.search(str(error)):
            release = f"transformers {transformers.__version__}"
            detail = f'{name} is a model of type "{unknown[1]}", which {release} does not have'
            fix = "get a release that has it, with pip install --upgrade transformers"
            raise refusal("bad-option", detail, fix=fix) from error
        detail = f"{loader} cannot load {name} ({describe_error(error)})"
        fix = (
            "check the name and the task, or load the processor yourself and pass it to a collator"
        )
        raise refusal("bad-option", detail, fix=fix) from error


def _build(task: str, processor: Any, config: Any, options: dict[str, Any]) -> Collator:
    collator: Any = TASKS[task]
    if task == "masked-lm" and extractor_of(processor) is None:
        is_t5 = processor.mask_token_id is None and "<extra_id_0>" in processor.get_vocab()
        collator = SpanCorruptionCollator if is_t5 else collator
    built: Collator = collator(processor, config, **options)
    return built
