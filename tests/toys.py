"""A small model of any type in transformers, and a tokenizer that suits them all."""

import copy
import warnings
from types import SimpleNamespace

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from collators import (
    CausalLMCollator,
    ClassificationCollator,
    CollationError,
    CollationWarning,
    Seq2SeqCollator,
)
from collators.probes import miniature

START, PAD, END = 0, 1, 2
WORDS = ["<s>", "<pad>", "</s>", "<unk>", *map(str, range(4, 200))]
_IDS = {"bos_token_id": START, "pad_token_id": PAD, "eos_token_id": END, "pad_index": PAD}
_TASKS = {
    "causal-lm": (CausalLMCollator, lambda text: {"text": text}),
    "classification": (ClassificationCollator, lambda text: {"text": text, "label": 1}),
    "seq2seq": (Seq2SeqCollator, lambda text: {"source": text, "target": "9"}),
}
SHALLOW = {"num_hidden_layers": 2}
HYBRID = {**SHALLOW, "layer_types": ["conv", "full_attention"]}  # For LFM2.


def tokenizer(template="$A", **options):
    """Each number below 200 is the word with that id."""
    backend = Tokenizer(models.WordLevel({word: id_ for id_, word in enumerate(WORDS)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    special = [("<s>", START), ("</s>", END)]
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=special)
    named = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    named["model_input_names"] = ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **named | options)


def speech_processor(extractor, template="$A </s>"):
    return SimpleNamespace(feature_extractor=extractor, tokenizer=tokenizer(template))


def settings(kind, **changes):
    """The type's default config, narrowed, with the toy tokenizer's ids."""
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this release of transformers has no {kind}")
    small = miniature.narrowed(transformers.AutoConfig.for_model(kind, **changes))
    for each in miniature.configs_in(small):
        own = vars(each)
        own.update({key: id_ for key, id_ in _IDS.items() if key in own and key not in changes})
        own.update(pad_token_id=changes.get("pad_token_id", PAD))
        has_start = own.get("decoder_start_token_id") in range(len(WORDS))
        if each.is_encoder_decoder and not has_start and "decoder_start_token_id" not in changes:
            own["decoder_start_token_id"] = START
    return small


def model(kind, head="CAUSAL_LM", **changes):
    small = settings(kind, **changes)
    built = getattr(transformers, f"MODEL_FOR_{head}_MAPPING")[type(small)]
    if built.config_class is not type(small):
        small = small.get_text_config()
    if head == "CAUSAL_LM" and hasattr(small, "is_decoder"):
        small.is_decoder = True
    torch.manual_seed(0)
    return miniature.build(built, copy.deepcopy(small))


def unknown(known):
    """The same model, of a class from outside transformers, so that it has no miniature."""

    class HomeMadeForCausalLM(type(known)):
        def __init__(self, config, secret):
            super().__init__(config)

    known.__class__ = HomeMadeForCausalLM
    return known


def codes(task, model, own_tokenizer=None, **options):
    """All that is reported while a collator is built for the model and makes a batch."""
    kind, row = _TASKS[task]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            kind(own_tokenizer or tokenizer(), model, **options)([row("5 6 7"), row("8")])
        except CollationError as error:
            return [each.code for each in error.diagnostics]
    ours = [each.message for each in caught if each.category is CollationWarning]
    return [found.code for warning in ours for found in warning.diagnostics]


def is_close(found, expected):
    return bool((found - expected).norm() < 2e-4 * expected.norm())
