import numpy as np
import transformers

from collators import AudioClassificationCollator
from tests.support import clip, refused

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
