import numpy as np
import pytest
import torch
import transformers

from collators import AudioClassificationCollator, CTCCollator
from collators.audio import Gain, Noise, SpecAugment, Speed
from tests.support import WAV2VEC2, WHISPER, assert_same, clip, config, noise, processor, refused

ROWS = [{"audio": clip(seconds), "text": "a"} for seconds in (0.5, 1)]


def test_each_step_does_what_it_says():
    rng, samples = np.random.default_rng(0), noise(16000)
    assert len(Speed([2.0])(samples, rng)) == 8000
    np.testing.assert_allclose(Gain((20, 20))(samples, rng), samples * 10, rtol=1e-6)
    added = Noise((20, 20))(samples, rng) - samples
    assert samples.std() / added.std() == pytest.approx(10, rel=0.05)


def test_augmentation_is_seeded_spares_padding_and_is_off_in_evaluation():
    def build():
        return CTCCollator(processor(WAV2VEC2), augment=[Gain(), Noise()], seed=3)

    collate, plain = build(), CTCCollator(processor(WAV2VEC2))(ROWS)
    first = collate(ROWS)
    assert_same(build()(ROWS), first)
    assert not torch.equal(collate(ROWS)["input_values"], first["input_values"])
    assert not first["input_values"][0, 8000:].any()
    assert_same(collate.for_evaluation()(ROWS), plain)


def test_the_ctc_check_follows_a_change_of_speed():
    collate = CTCCollator(processor(WAV2VEC2), config(WAV2VEC2), augment=Speed([2.0]))
    rows = [{"audio": clip(1), "text": "ab" * 20}]
    assert collate.for_evaluation()(rows)["labels"].shape == (1, 40)
    assert refused(collate, rows) == [("ctc-target-too-long", "text", [0])]


def test_a_step_that_works_in_place_leaves_the_users_audio_alone():
    def invert(samples):
        samples *= -1
        return samples

    CTCCollator(processor(WAV2VEC2), augment=invert)(ROWS)
    np.testing.assert_array_equal(ROWS[0]["audio"]["array"], clip(0.5)["array"])


@pytest.mark.parametrize("name", ["whisper", "frames first"])
def test_spec_augment_hides_only_real_frames(name):
    is_whisper = name == "whisper"
    extractor = processor(WHISPER) if is_whisper else transformers.Speech2TextFeatureExtractor()
    collate = AudioClassificationCollator(extractor, augment=SpecAugment(4), seed=0)
    rows = [{"audio": row["audio"]} for row in ROWS]
    changed = collate(rows)["input_features"] != collate.for_evaluation()(rows)["input_features"]
    frames = changed[0].any(dim=0 if is_whisper else 1)
    assert frames[:48].any()
    assert not frames[52:].any()
