import sys

import pytest
import torch
import torchaudio

from collators import CollationError, Collator, Field
from collators.audio import Fbank, Mfcc, SpecAugment
from tests.support import clip


@pytest.mark.parametrize(("name", "bins"), [("fbank", 80), ("mfcc", 13)])
def test_features_equal_torchaudios(name, bins):
    step, options = (Fbank(), {"num_mel_bins": 80}) if name == "fbank" else (Mfcc(), {})
    field = Field(("frames", bins), column="audio", transform=[step, SpecAugment()], lengths="n")
    rows = [{"audio": clip(seconds)} for seconds in (0.5, 1)]
    batch = Collator({"features": field}).for_evaluation()(rows)
    samples = torch.from_numpy(rows[0]["audio"]["array"])[None] * 32768
    expected = getattr(torchaudio.compliance.kaldi, name)(samples, **options)
    torch.testing.assert_close(batch["features"][0, : batch["n"][0]], expected)


def test_without_torchaudio_there_is_one_clear_message(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio.compliance.kaldi", None)
    with pytest.raises(CollationError, match=r"collators\[torchaudio\]"):
        Fbank()
