import pytest
import transformers

from collators import CollationError, CollationWarning, CTCCollator, SpeechSeq2SeqCollator
from tests import toys
from tests.support import noise


def of_samples(count, **columns):
    return [{"audio": (noise(count), 16000), **columns}]


@pytest.mark.parametrize("samples", [8000, 8161])
def test_a_target_may_fill_the_frames_that_are_not_masked(samples):
    model = toys.model("wav2vec2-bert", "CTC", **toys.SHALLOW, vocab_size=200)
    collate = CTCCollator(transformers.SeamlessM4TFeatureExtractor(), model)
    frames = int(collate(of_samples(samples))["attention_mask"].sum())
    assert model(**collate(of_samples(samples, labels=list(range(9, 9 + frames))))).loss.isfinite()
    with pytest.raises(CollationError, match="ctc-target-too-long"):
        collate(of_samples(samples, labels=list(range(9, 10 + frames))))


def test_a_model_that_departs_from_its_config_is_measured():
    model = toys.model("wav2vec2", "CTC", **toys.SHALLOW, mask_time_prob=0.0)
    model.wav2vec2.feature_extractor.conv_layers[-1].conv.stride = (4,)
    collate = CTCCollator(transformers.Wav2Vec2FeatureExtractor(), model)
    for samples in (5000, 16000, 33333):
        batch = collate(of_samples(samples))
        assert collate.frame_lengths(batch).tolist() == [model(**batch).logits.shape[1]]


@pytest.mark.parametrize("kind", ["moonshine", "moonshine_streaming"])
def test_a_clip_is_refused_or_runs_whatever_its_length(kind):
    model = toys.model(kind, "SPEECH_SEQ_2_SEQ", num_key_value_heads=8)
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    collate = SpeechSeq2SeqCollator(toys.speech_processor(extractor), model)
    for samples in (2000, 11111):
        assert model(**collate(of_samples(samples, text="5 6"))).loss.isfinite()
    if kind == "moonshine":
        with pytest.raises(CollationError, match="audio-too-short"):
            collate(of_samples(800, text="5 6"))


def test_frames_are_counted_under_a_mask_of_another_name():
    model = toys.model("omniasr_ctc", "CTC", vocab_size=200)
    collate = CTCCollator(transformers.OmniASRFeatureExtractor(), model)
    batch = collate(of_samples(16000) + of_samples(8000))
    assert collate.frame_lengths(batch).tolist() == [model(**batch).logits.shape[1], 24]


def test_an_extractor_is_held_against_a_nested_config():
    config = toys.settings("canary", encoder_config={"num_mel_bins": 128})
    whole = toys.speech_processor(transformers.ParakeetFeatureExtractor(feature_size=80))
    with pytest.warns(CollationWarning, match="num_mel_bins is 128"):
        SpeechSeq2SeqCollator(whole, config)(of_samples(8000, text="5"))
