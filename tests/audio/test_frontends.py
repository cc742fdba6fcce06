import re

import numpy as np
import pytest
import torch
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st

from collators import AudioClassificationCollator
from tests.extractors import sweep
from tests.support import ROOT, noise


@pytest.mark.parametrize("bins", [80, 128])
@settings(max_examples=8)
@given(samples=st.integers(2, 480_000))
@example(samples=480_000)
@example(samples=479_900)
def test_our_log_mel_equals_whispers(bins, samples):
    extractor = transformers.WhisperFeatureExtractor(feature_size=bins)
    collate, audio = AudioClassificationCollator(extractor), noise(samples)
    assert type(collate.held_processors[0].frontend).__name__ == "LogMelFrontend"
    expected = extractor(audio, sampling_rate=16000, return_tensors="pt").input_features
    features = collate([{"audio": (audio, 16000)}])["input_features"]
    torch.testing.assert_close(features, expected, rtol=0, atol=1e-4)


def test_a_long_clip_with_an_offset_is_normalised_as_the_extractor_does():
    extractor, audio = transformers.Wav2Vec2FeatureExtractor(), noise(2_000_000) / 10 + 0.3
    collate = AudioClassificationCollator(extractor)
    # A tuned path that went wrong would be passed over, and only speed would show it.
    assert type(collate.held_processors[0].frontend).__name__ == "WaveformFrontend"
    ours = collate([{"audio": (audio, 16000)}])["input_values"]
    np.testing.assert_allclose(ours, extractor(audio, sampling_rate=16000).input_values, atol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_every_extractor_gives_its_own_output_or_is_refused():
    working, refused = sweep()
    is_current = transformers.__version__ >= "5.27"
    assert len(working) >= (35 if is_current else 15), refused
    documented = set(re.findall(r"\w+", (ROOT / "docs" / "extractors.md").read_text()))
    if transformers.__version__.startswith("5.27"):
        assert {*working, *refused} <= documented
