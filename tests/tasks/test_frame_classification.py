import json

import datasets
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from collators import AutoCollator, FrameClassificationCollator, check_batch
from collators.audio import Speed
from collators.training import Trainer, mask_padding
from tests import toys
from tests.speech_models import CLASSES, built
from tests.support import arguments, clip, noise, refused, summary, warned

MODEL, EXTRACTOR = built("frames")
SPANS = [(0, 0.5, "silence"), (0.5, 1.0, "speech"), (1.0, 1.5, "music")]
EXPECTED = [0] * 25 + [1] * 25 + [2] * 24
ROWS = [
    {"audio": clip(1.5), "labels": SPANS},
    {"audio": clip(0.5), "labels": [(0, 0.5, "music")]},
]


def collator(**options):
    return FrameClassificationCollator(EXTRACTOR, MODEL, ignore=["frames-in-loss"], **options)


def classes(batch):
    labels = batch["labels"]
    return labels.argmax(-1).masked_fill(labels[..., 0] == -100, -100).tolist()


def named(*keys):
    return [dict(zip(keys, span, strict=True)) for span in SPANS]


@pytest.mark.parametrize(
    "labels",
    [
        SPANS,
        SPANS[::-1],
        json.dumps(SPANS),
        np.array([(0, 0.5, 0), (0.5, 1, 1), (1, 1.5, 2)]),
        named("start", "end", "label"),
        named("onset", "offset", "speaker"),
        [{"start_ms": 500 * n, "duration": 0.5, "class": n} for n in range(3)],
        {"start": [0, 0.5, 1], "stop": [0.5, 1, 1.5], "label": list(CLASSES)},
        EXPECTED,
        [*EXPECTED, 2],
        [*EXPECTED, 2, 2],
        [CLASSES[each] for each in EXPECTED],
        torch.eye(3)[EXPECTED],
        list(np.eye(3, dtype=int)[EXPECTED]),
    ],
)
def test_every_form_gives_the_models_own_frames(labels):
    assert classes(collator()([{"audio": clip(1.5), "labels": labels}])) == [EXPECTED]


def test_spans_that_went_through_arrow():
    rows = [
        {"audio": noise(24000), "sampling_rate": 16000, "segments": named("start", "end", "label")}
    ]
    for form in (None, "numpy", "torch"):
        row = datasets.Dataset.from_list(rows).with_format(form)[0]
        assert classes(collator()([row])) == [EXPECTED]


def test_labels_at_another_rate_need_it_said():
    rows = [{"audio": clip(1.5), "labels": [0] * 50 + [1] * 50 + [2] * 48}]
    assert refused(collator(), rows) == [("misaligned", "labels", [0])]
    collate = collator(label_rate=100)
    assert classes(collate(rows)) == classes(collate(collate.prepare(rows))) == [EXPECTED]


@pytest.mark.parametrize(
    ("labels", "code"),
    [
        (EXPECTED[:-2], "misaligned"),
        (EXPECTED + [0] * 3, "misaligned"),
        ([(0, 24000, 1)], "bad-spans"),
        ([(1, 0.5, 1)], "bad-spans"),
        ([(0, 1.5, 1), (0.2, 0.3, 1), (0.5, 0.6, 2)], "bad-spans"),
        ([(0, 1.5, "noise")], "bad-label"),
        ([{"start": 0, "label": 1}], "bad-spans"),
        ([(0, 1.5, 3)], "label-out-of-range"),
        ([3] * 74, "label-out-of-range"),
        ([[0, 1, 1]] * 74, "bad-label"),
        ([[0, 0, 0]] * 74, "bad-label"),
        ([[0, 1]] * 74, "wrong-size"),
        (1, "bad-label"),
        ([{"start_sample": 0, "end_sample": 8000, "label": 1}], "bad-spans"),
    ],
)
def test_labels_that_take_a_guess_are_refused(labels, code):
    rows = [ROWS[1], {"audio": clip(1.5), "labels": labels}]
    assert refused(collator(), rows) == [(code, "labels", [1])]


def test_gaps_are_reported_unless_they_have_a_class():
    rows = [{"audio": clip(1.5), "spans": SPANS[1:]}]
    assert warned(collator(), rows) == [("frames-unlabelled", "spans", [0])]
    assert classes(collator(background="silence")(rows)) == [EXPECTED]
    assert classes(collator(background=-100)(rows)) == [[-100] * 25 + EXPECTED[25:]]


@given(st.integers(0, 99), st.sampled_from([None, 0.7]), st.booleans())
def test_labels_follow_a_crop_and_a_change_of_speed(seed, crop, by_frame):
    tone = np.sin(np.arange(24000, dtype=np.float32)) * np.repeat([0.01, 0.5, 0.01], 8000)
    labels = [0] * 25 + [1] * 25 + [0] * 24 if by_frame else [(0.5, 1, 1)]
    collate = collator(seed=seed, crop_seconds=crop, augment=Speed((0.8, 1.25)), background=0)
    batch = collate([{"audio": (tone, 16000), "labels": labels}])
    loudness = batch["input_values"][0].unfold(0, 400, 320).abs()[:, 192:208].amax(1)
    is_loud = loudness > loudness.max() / 3
    # Labels by frame know an edge only to the nearest frame.
    assert (is_loud != torch.tensor(classes(batch)[0])).sum() <= 2 * by_frame + 1


def test_a_step_that_moves_the_sound_is_refused():
    collate = collator(augment=lambda samples: samples[800:])
    assert refused(collate, ROWS[:1]) == [("misaligned", "labels", [0])]
    assert refused(collator, truncation=True, max_length=8000) == [("bad-option", None, [])]


def test_a_model_that_takes_features():
    model = toys.model("wav2vec2-bert", "AUDIO_FRAME_CLASSIFICATION", num_labels=3, **toys.SHALLOW)
    collate = AutoCollator.from_model(
        model, transformers.SeamlessM4TFeatureExtractor(), ignore=["frames-in-loss"]
    )
    rows = [
        {"audio": clip(seconds), "spans": [(0, 9, 0), (9, seconds, 1)]} for seconds in (10, 9.51)
    ]
    batch = collate(rows)
    assert batch["labels"].shape == model(**batch).logits.shape
    assert [row.index(1) for row in classes(batch)] == [450, 450]
    assert classes(collate(collate.prepare(rows))) == classes(batch)


def loss_of_the_rows_alone():
    return np.average([MODEL(**collator()([row])).loss.item() for row in ROWS], weights=[74, 24])


def test_padding_stays_out_of_the_loss_in_our_trainer(tmp_path):
    collate = AutoCollator.from_model(MODEL, EXTRACTOR)
    found = Trainer(MODEL, arguments(tmp_path), collate).evaluate(ROWS)["eval_loss"]
    assert found == pytest.approx(loss_of_the_rows_alone(), rel=1e-5)
    assert warned(collate, ROWS[:1]) == []
    assert warned(collate, ROWS) == [("frames-in-loss", "labels", [])]
    assert MODEL(**collate(ROWS)).loss.item() != pytest.approx(found, rel=1e-3)


def test_and_anywhere_under_mask_padding():
    model = mask_padding(mask_padding(built("frames")[0]))
    batch = AutoCollator.from_model(model, EXTRACTOR)(ROWS)
    assert model(**batch).loss.item() == pytest.approx(loss_of_the_rows_alone(), rel=1e-5)
    assert model(**batch, return_dict=False)[0] == model(**batch).loss


@pytest.mark.parametrize("filler", [[0, 0, 0], [1, 0, 0]])
def test_a_batch_that_is_padded_with_a_class_is_found(filler):
    batch = collator()(ROWS)
    batch["labels"][1, 24:] = torch.tensor(filler)
    assert summary(check_batch(batch, EXTRACTOR, MODEL)) == [("padding-in-loss", "labels", [1])]


def test_a_span_that_is_to_be_ignored_is_no_gap():
    rows = [{"audio": clip(1.5), "spans": [(0, 0.5, -100), *SPANS[1:]]}]
    for collate in (collator(), collator(background=0)):
        assert classes(collate(rows)) == [[-100] * 25 + EXPECTED[25:]]


def test_what_only_looks_like_other_labels():
    by_frame = {"audio": clip(1.5), "labels": EXPECTED}
    found = refused(collator(background=0), [by_frame, by_frame | {"labels": []}])
    assert found == [("misaligned", "labels", [1])]
    assert refused(collator(label_rate=100), [by_frame]) == [("misaligned", "labels", [0])]
    assert warned(collator(), [by_frame | {"spans": SPANS}]) == [("column-unused", "spans", [0])]
    assert classes(collator()([{"audio": clip(1.01), "labels": [1] * 52}])) == [[1] * 50]
