import copy
import json

import pytest
import transformers

import collators
from collators import AutoCollator, CTCCollator
from tests.support import (
    BERT,
    GPT2,
    WAV2VEC2,
    clip,
    config,
    processor,
    refused,
    tiny,
    warned,
)

MISMATCH = [("setup-mismatch", None, [])]
SPEECH = [{"audio": clip(), "text": "ab"}, {"audio": clip(0.5), "text": "ba"}]


def with_vocabulary(folder, vocabulary, **options):
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **options)
    return transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)


def ids_of(letters):
    return {token: n for n, token in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *letters])}


def test_two_tokens_with_one_id(tmp_path):
    collate = CTCCollator(with_vocabulary(tmp_path, ids_of("abc") | {"d": 5}))
    assert warned(collate, SPEECH) == MISMATCH


def test_a_vocabulary_that_is_switched_is_followed(tmp_path):
    own = with_vocabulary(tmp_path, {"eng": ids_of("abc"), "tur": ids_of("cba")}, target_lang="eng")
    collate = CTCCollator(own)
    for _ in range(20):
        assert collate(SPEECH)["labels"][0].tolist() == [5, 6]
    own.tokenizer.set_target_lang("tur")
    assert collate(SPEECH)["labels"][0].tolist() == [7, 6]


def test_a_tokenizer_that_changed_after_the_collator_was_built():
    tokenizer = copy.deepcopy(processor(GPT2))
    collate = collators.CausalLMCollator(tokenizer)
    tokenizer.add_special_tokens({"eos_token": "<end>"})
    assert warned(collate, [{"input_ids": [5, 6]}]) == MISMATCH


def test_a_head_of_another_vocabulary_and_a_tokenizer_that_is_replaced(tmp_path):
    own = with_vocabulary(tmp_path, ids_of("abc"))
    collate = CTCCollator(own, config(WAV2VEC2))
    assert warned(collate, SPEECH) == MISMATCH
    own.tokenizer = processor(WAV2VEC2).tokenizer
    assert collate(SPEECH)["labels"][0].tolist() == own.tokenizer("AB").input_ids


@pytest.mark.parametrize(
    ("extractor", "options", "model"),
    [
        ("Wav2Vec2", {}, "Whisper"),
        ("Wav2Vec2", {}, "AST"),
        ("AST", {}, "Wav2Vec2"),
        ("AST", {"max_length": 128}, "AST"),
        ("Whisper", {"chunk_length": 10}, "Whisper"),
    ],
)
def test_an_extractor_of_another_model(extractor, options, model):
    extractor = getattr(transformers, f"{extractor}FeatureExtractor")(**options)
    collate = collators.AudioClassificationCollator(
        extractor, getattr(transformers, f"{model}Config")()
    )
    assert warned(collate, [{"audio": clip(), "label": 0}]) == MISMATCH


@pytest.mark.parametrize(("norm", "has_mask"), [("layer", True), ("group", False)])
def test_the_model_says_whether_there_is_a_mask(norm, has_mask):
    batch = CTCCollator(processor(WAV2VEC2), config(WAV2VEC2, feat_extract_norm=norm))(SPEECH)
    assert ("attention_mask" in batch) == has_mask


@pytest.mark.parametrize(
    ("changes", "labels", "fits"),
    [
        ({"num_labels": 1}, [0.5, 2.0], True),
        ({"num_labels": 3}, [0, 2], True),
        ({"num_labels": 2}, [[0, 1], [1, 1]], True),
        ({"num_labels": 3, "problem_type": "regression"}, [0.5, 2.0], False),
    ],
)
def test_labels_that_a_text_heads_loss_cannot_take(changes, labels, fits):
    collate = AutoCollator.from_model(
        tiny(BERT, "SequenceClassification", **changes), processor(BERT)
    )
    found = warned(collate, [{"text": "a", "label": label} for label in labels])
    assert found == ([] if fits else [("loss-mismatch", "label", [])])


def test_a_head_is_asked_whether_it_can_take_scores():
    model = tiny(WAV2VEC2, "AudioClassification", num_labels=1)
    collate = AutoCollator.from_model(model, processor(WAV2VEC2))
    assert warned(collate, [{"audio": clip(), "label": 3.5}]) == [("loss-mismatch", "label", [])]


def test_an_option_in_the_models_place():
    build = collators.ClassificationCollator
    assert refused(build, processor(BERT), "max_length") == [("bad-option", None, [])]
    for option in (True, False):
        assert warned(build, processor(BERT), option) == [("option-unused", None, [])]
