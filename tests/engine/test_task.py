"""Tasks of a user's own, which use only what `collators.extend` offers."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
import transformers

from collators import AutoCollator, Collator, CTCCollator, check_batch, diagnose
from collators.audio import Noise
from collators.data import FeatureStore
from collators.extend import AudioInput, Classes, Task, TextInput
from collators.provenance import DatasetRows
from tests.support import BERT, TEXTS, WAV2VEC2, assert_same, clip, processor, refused, summary

ROWS = [{"audio": clip(0.2 * n), "text": TEXTS[n - 1], "label": n % 2} for n in (1, 2, 3)]


def extractor():
    return transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)


class Parts(NamedTuple):
    audio: Any
    text: Any
    labels: Any


class Both(Task[Parts]):
    def __init__(self, mask_key="audio_mask", **options):
        super().__init__(processor(BERT), **options)
        self.audio = AudioInput(extractor(), mask_key=mask_key, pad_to_multiple_of=1000)
        self.text = TextInput(processor(BERT), pad_to_multiple_of=7)
        self.classes = Classes(num_labels=2)

    def read(self, draft):
        return Parts(self.audio.read(draft), self.text.read(draft), self.classes.read(draft))


class Denoising(Task):
    def __init__(self, **options):
        super().__init__(extractor())
        as_target = {"key": "labels", "mask_key": "label_mask", "pad_value": -100}
        self.sides = [
            AudioInput(extractor(), audio_column="noisy", **options),
            AudioInput(extractor(), audio_column="clean", **as_target, **options),
        ]

    def read(self, draft):
        return [side.read(draft) for side in self.sides]


def test_audio_and_text_in_one_task_are_what_each_gives_alone():
    audio = AutoCollator.from_model(
        None, extractor(), "audio-classification", pad_to_multiple_of=1000
    )(ROWS)
    audio["audio_mask"] = audio.pop("attention_mask")
    text = AutoCollator.from_model(
        None, processor(BERT), "classification", text_column="text", pad_to_multiple_of=7
    )
    assert_same(Both()(ROWS), audio | text(ROWS))


def test_faults_of_both_modalities_come_at_once():
    rows = [ROWS[0] | {"audio": b"junk"}, ROWS[1] | {"text": 7}, ROWS[2] | {"label": 5}]
    assert refused(Both(), rows) == [
        ("audio-undecodable", "audio", [0]),
        ("not-text", "text", [1]),
        ("label-out-of-range", "label", [2]),
    ]


def test_it_is_measured_stored_and_checked_like_ours(tmp_path):
    collate = Both(keep=["label"])
    batch = collate(ROWS)
    assert collate.measure(ROWS) == pytest.approx([0.2, 0.4, 0.6])
    assert diagnose(ROWS, collate).lengths.tolist() == [3200, 6400, 9600]
    assert_same(collate(FeatureStore.write(tmp_path / "s", ROWS, collator=collate)[:]), batch)
    assert check_batch(batch, collate) == []
    batch["audio_mask"][0], batch["input_ids"][1, 1] = 1, 101
    expected = [("bad-mask", "audio_mask", [0]), ("doubled-special-token", "input_ids", [1])]
    assert summary(check_batch(batch, collate)) == expected
    whole = transformers.Wav2Vec2Processor(extractor(), processor(BERT))
    assert summary(check_batch(batch, whole)) == expected


def test_audio_can_be_a_target():
    rows = [{"noisy": clip(0.1 * n), "clean": clip(0.1 * n, seed=1)} for n in (1, 2)]
    collate = Denoising()
    batch = collate(rows)
    alone = extractor()(rows[0]["clean"]["array"], sampling_rate=16000).input_values[0]
    np.testing.assert_allclose(batch["labels"][0], [*alone, *[-100] * 1600], atol=1e-4)
    assert batch["label_mask"].sum(1).tolist() == [1600, 3200]
    assert_same(collate(collate.prepare(rows)), batch)
    assert collate.measure(rows) == pytest.approx([0.1, 0.2])
    assert check_batch(batch, collate) == []
    batch["labels"][0, 1600:] = 0
    assert summary(check_batch(batch, collate)) == [("padding-in-loss", "labels", [0])]


def test_an_input_and_its_target_are_cropped_alike():
    batch = Denoising(crop_seconds=0.1)([{"noisy": clip(), "clean": clip()}] * 2)
    assert torch.equal(batch["input_values"], batch["labels"])
    assert not torch.equal(*batch["labels"])


def test_two_outputs_never_share_a_key():
    assert refused(Both(mask_key="attention_mask"), ROWS) == [("bad-option", None, [])]
    assert [each.code for each in diagnose(ROWS, Both("attention_mask")).diagnostics] == [
        "bad-option"
    ]
    rows = [row | {"audio_mask": 1} for row in ROWS]
    assert refused(Both(keep=["audio_mask"]), rows) == [("bad-option", None, [])]


def test_a_width_that_no_processor_gets_is_refused():
    assert refused(Both, max_length=5) == [("bad-option", None, [])]


def test_classes_can_stand_beside_other_labels():
    class WithMood(CTCCollator):
        def __init__(self):
            super().__init__(processor(WAV2VEC2))
            self.mood = Classes(key="moods", label_column="mood", label_names=["sad", "glad"])

        def read(self, draft):
            return *super().read(draft), self.mood.read(draft)

    collate, rows = WithMood(), [{"audio": clip(), "text": "a", "mood": "glad"}]
    batch = collate(collate.prepare(rows))
    assert (batch["labels"].tolist(), batch["moods"].tolist()) == ([[7]], [1])
    assert check_batch(batch, collate) == []


def test_a_bug_in_finish_is_no_rows_fault():
    class Buggy(Both):
        def finish(self, parts, draft):
            return {}["typo"]

    with pytest.raises(KeyError, match="typo"):
        diagnose(ROWS, Buggy())


def test_a_bug_in_read_is_raised_and_no_row_is_dropped():
    class Buggy(Both):
        def read(self, draft):
            parts = super().read(draft)
            return parts if draft.rows[0]["label"] else {}["typo"]

    collate = Buggy(on_error="skip")
    for use in (collate, lambda rows: diagnose(rows, collate)):
        with pytest.raises(KeyError, match="typo"):
            use(ROWS[1:])


def test_threads_share_a_collator_and_each_batch_keeps_its_own_draws():
    collate = CTCCollator(processor(WAV2VEC2), augment=Noise(), seed=0)
    batches = [DatasetRows([{"audio": clip(0.1)}] * 4, key=[n]) for n in range(200)]
    expected = [collate(batch)["input_values"] for batch in batches]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            given = [batch["input_values"] for batch in pool.map(collate, batches)]
    finally:
        sys.setswitchinterval(usual)
    assert all(map(torch.equal, given, expected))
    assert not torch.equal(*expected[:2])


def test_a_task_that_belongs_to_no_module_is_diagnosed():
    names = {"Collator": Collator}
    exec("class Own(Collator):\n def __call__(self, rows): return super().__call__(rows)", names)
    assert diagnose([{"x": [1]}, {"x": None}], names["Own"]()).diagnostics[0].rows == (1,)
