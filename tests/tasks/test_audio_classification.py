import numpy as np
import torch
import transformers

from collators import AudioClassificationCollator, AutoCollator
from tests.speech_models import built, checkpoint
from tests.support import clip, noise, refused

PLAIN = transformers.Wav2Vec2FeatureExtractor(do_normalize=False)


def labels_of(labels, **options):
    rows = [{"audio": clip(0.1), "label": label} for label in labels]
    return AudioClassificationCollator(PLAIN, **options)(rows)["labels"].tolist()


def test_ids_names_and_sets():
    assert labels_of([1, 0]) == labels_of(["dog", "cat"], label_names=["cat", "dog"]) == [1, 0]
    assert labels_of([["cat", "dog"], []], label_names=["cat", "dog"]) == [[1, 1], [0, 0]]
    assert labels_of([[2], [0, 1]], sparse_labels=True, num_labels=3) == [[0, 0, 1], [1, 1, 0]]
    assert refused(labels_of, [0, 2], num_labels=2) == [("label-out-of-range", "label", [1])]


def test_crops_are_random_in_training_and_central_in_evaluation():
    ramp = np.arange(16000, dtype=np.float32) / 16000
    collate, rows = AudioClassificationCollator(PLAIN, crop_seconds=0.5), [{"audio": (ramp, 16000)}]
    assert len({collate(rows)["input_values"][0, 0].item() for _ in range(4)}) > 1
    assert collate.for_evaluation()(rows)["input_values"][0].tolist() == ramp[4000:12000].tolist()
    assert collate.measure(rows).tolist() == [0.5]


def test_an_x_vector_has_a_shortest_clip_and_no_ignored_label():
    model, extractor = built("xvector")
    rows = [{"input_values": noise(samples), "label": 5} for samples in (5200, 5199)]
    for collate in (
        AutoCollator.from_model(model, extractor),
        AutoCollator.from_pretrained(checkpoint("xvector")),
    ):
        assert model(**collate(rows[:1])).loss.isfinite()
        assert refused(collate, rows) == [("audio-too-short", "input_values", [1])]
        for label in (-100, 6):
            found = refused(collate, [rows[0], rows[0] | {"label": label}])
            assert found == [("label-out-of-range", "label", [1])]
    assert model(torch.tensor(noise(5199))[None], labels=torch.tensor([5])).loss.isnan()
    found = refused(AutoCollator.from_model, model, extractor, padding_side="left")
    assert found == [("bad-option", None, [])]
