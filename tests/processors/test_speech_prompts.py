import pytest
import transformers

from collators import CollationError, SpeechSeq2SeqCollator
from tests import toys
from tests.support import WHISPER, builds_a_new_tokenizer, clip, processor, refused, warned

NEMO = ["startofcontext", "startoftranscript", "emo:undefined", "en", "de", "pnc", "noitn"]
# A stand-in for Canary's template, which transformers does not ship.
CANARY = (
    "{% set asked = messages[0].content[1] %}<|startofcontext|><|startoftranscript|>"
    "<|{{ asked.source_language }}|><|{{ asked.target_language }}|><|pnc|>"
)


def nemo_tokenizer():
    tokenizer = toys.tokenizer()
    tokenizer.add_tokens(["▁"])
    names = [*NEMO, "notimestamp", "nodiarize"]
    tokenizer.add_tokens([f"<|{name}|>" for name in names], special_tokens=True)
    return tokenizer


def skip_without(kind):
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip("this release of transformers lacks the model")


def said(**columns):
    return [{"audio": clip(), "text": "5 6", **columns}]


def cohere(**options):
    skip_without("cohere_asr")
    whole = transformers.CohereAsrProcessor(
        transformers.CohereAsrFeatureExtractor(), nemo_tokenizer()
    )
    start = whole.get_decoder_prompt_ids("en")[0]
    model = toys.model("cohere_asr", "SPEECH_SEQ_2_SEQ", decoder_start_token_id=start)
    return whole, model, SpeechSeq2SeqCollator(whole, model, **options)


def test_coheres_decoder_is_trained_on_the_prompt_that_it_generates_from():
    whole, model, collate = cohere(language="en")
    for language, rows in (("en", said()), ("de", said(language="de"))):
        batch = collate(rows)
        prompt = whole.get_decoder_prompt_ids(language)
        assert batch["labels"].tolist() == [[*prompt[1:], 5, 6, toys.END]]
        assert model(**batch).loss.isfinite()
    assert refused(collate, said(language="elvish")) == [("unknown-language", "language", [0])]
    assert warned(cohere()[2], said()) == [("prefix-missing", "text", [0])]


def test_canarys_prompt_names_both_languages():
    skip_without("canary")
    tokenizer = nemo_tokenizer()
    whole = transformers.CanaryProcessor(transformers.ParakeetFeatureExtractor(), tokenizer, CANARY)
    start = tokenizer.convert_tokens_to_ids("<|startofcontext|>")
    config = toys.settings(
        "canary", decoder_start_token_id=start, encoder_config={"num_mel_bins": 80}
    )
    collate = SpeechSeq2SeqCollator(whole, config, language="de")
    labels = collate([*said(), *said(task="translate")])["labels"]
    assert [tokenizer.convert_ids_to_tokens(row) for row in labels] == [
        ["<|startoftranscript|>", "<|de|>", target, "<|pnc|>", "5", "6", "</s>"]
        for target in ("<|de|>", "<|en|>")
    ]


def seamless_tokens(rows, **options):
    codes = ["__eng__", "__fra__", "__deu__"]
    pieces = ["<pad>", "<unk>", "<s>", "</s>", "▁", "5", "6", *codes]
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    tokenizer = transformers.SeamlessM4TTokenizer(
        vocabulary, [], src_lang="eng", tgt_lang="fra", additional_special_tokens=codes
    )
    whole = transformers.SeamlessM4TProcessor(transformers.SeamlessM4TFeatureExtractor(), tokenizer)
    config = transformers.SeamlessM4Tv2Config(vocab_size=len(tokenizer))
    labels = SpeechSeq2SeqCollator(whole, config, **options)(rows)["labels"]
    return tokenizer.convert_ids_to_tokens(labels[0])


@pytest.mark.parametrize(
    ("columns", "options", "code"),
    [
        ({}, {}, "__fra__"),
        ({}, {"language": "de"}, "__deu__"),
        ({"tgt_lang": "eng"}, {"language": "de"}, "__eng__"),
        ({"language": "de"}, {"task": "transcribe"}, "__deu__"),
        ({"language": "de"}, {"task": "translate"}, "__fra__"),
    ],
)
@builds_a_new_tokenizer
def test_seamless_labels_open_with_the_language_of_the_text(columns, options, code):
    assert seamless_tokens(said(**columns), **options) == [code, "▁", "5", "▁", "6", "</s>"]


@builds_a_new_tokenizer
def test_a_spoken_language_that_may_be_the_texts_is_asked_about():
    assert warned(seamless_tokens, said(language="de")) == [("column-unused", "language", [0])]


@pytest.mark.parametrize("kind", ["qwen2_audio", "voxtral", "granite_speech", "qwen3_asr"])
def test_a_model_that_takes_audio_in_its_prompt_is_refused(kind):
    skip_without(kind)
    with pytest.raises(CollationError, match="unsupported-model"):
        SpeechSeq2SeqCollator(processor(WHISPER), transformers.AutoConfig.for_model(kind))
