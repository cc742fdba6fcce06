import pytest
import torch
import transformers

from collators import SpeechSeq2SeqCollator
from tests import toys
from tests.support import clip, warned


class ShiftsTwice(transformers.SpeechT5ForSpeechToText):
    def forward(self, labels=None, **inputs):
        output = super().forward(labels=labels, **inputs)
        output.loss = torch.nn.functional.cross_entropy(output.logits[:, :-1].mT, labels[:, 1:])
        return output


@pytest.mark.parametrize("shifts_twice", [False, True])
def test_a_speech_decoder_whose_loss_shifts_the_labels_again_is_reported(shifts_twice):
    model = toys.model("speecht5", "SPEECH_SEQ_2_SEQ")
    if shifts_twice:
        model = ShiftsTwice(model.config)
    processor = toys.speech_processor(transformers.Wav2Vec2FeatureExtractor())
    found = warned(SpeechSeq2SeqCollator(processor, model), [{"audio": clip(), "text": "5 6"}])
    assert (("loss-mismatch", "text", []) in found) == shifts_twice
