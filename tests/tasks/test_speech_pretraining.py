import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from collators import AutoCollator, SpeechPretrainingCollator, check_batch
from collators.training import mask_padding
from tests import toys
from tests.speech_models import built
from tests.support import WAV2VEC2, clip, config, noise, processor, refused, summary

ROWS = [{"audio": clip(seconds)} for seconds in (1.2, 0.3, 0.7)]


def collator(changes=None, **options):
    return SpeechPretrainingCollator(
        processor(WAV2VEC2), config(WAV2VEC2, **changes or {}), **options
    )


@given(
    st.lists(st.integers(3280, 20000), min_size=1, max_size=4),
    st.integers(1, 10),
    st.sampled_from([0.01, 0.65, 1]),
)
@pytest.mark.filterwarnings("ignore:(?s).*extreme-padding")
def test_spans_and_negatives_lie_on_their_own_clip(lengths, span, share):
    collate = collator(mask_time_length=span, mask_time_prob=share, pad_to_multiple_of=1000)
    batch = collate([{"input_values": noise(length)} for length in lengths])
    masked, negatives = batch["mask_time_indices"], batch["sampled_negative_indices"]
    width = (batch["input_values"].shape[1] - 80) // 320
    assert negatives.shape == (*masked.shape, 100) == (len(lengths), width, 100)
    for row, length in enumerate(lengths):
        own = masked[row].nonzero()[:, 0]
        assert len(own) >= max(span, 2)
        assert own.max() < (length - 80) // 320
        drawn = negatives[row, own] - row * width
        assert torch.isin(drawn, own).all()
        assert (drawn != own[:, None]).all()


@pytest.mark.parametrize(("stated", "low", "high"), [(0.05, 0.45, 0.53), (0.2, 0.15, 0.22)])
def test_a_share_for_fine_tuning_is_not_taken(stated, low, high):
    batch = collator({"mask_time_prob": stated}, seed=0)([{"audio": clip(15)}] * 4)
    assert low < batch["mask_time_indices"].float().mean() < high


def test_spans_change_in_training():
    collate = collator()
    assert not torch.equal(*(collate(ROWS)["mask_time_indices"] for _ in range(2)))


@pytest.mark.parametrize("kind", ["Wav2Vec2", "Wav2Vec2Conformer"])
def test_the_contrastive_loss_is_that_of_the_rows_alone(kind):
    model, made_by = built("pretraining", family=kind)
    collate = AutoCollator.from_model(mask_padding(model), made_by).for_evaluation()
    alone = sum(model(**collate([row])).contrastive_loss.item() for row in ROWS)
    assert model(**collate(ROWS)).contrastive_loss.item() == pytest.approx(alone, rel=1e-4)


def test_a_clip_that_is_too_short_to_mask_is_refused():
    rows = [{"input_values": noise(length)} for length in (3280, 3279)]
    assert refused(collator(), rows) == [("audio-too-short", "input_values", [1])]


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"apply_spec_augment": False}, {}),
        ({"mask_time_prob": 0.0}, {}),
        ({"add_adapter": True}, {}),
        ({}, {"mask_time_prob": 65}),
        ({}, {"padding_side": "left"}),
    ],
)
def test_a_setting_that_would_hide_nothing_is_refused(changes, options):
    assert refused(collator, changes, **options) == [("bad-option", None, [])]


def test_a_model_without_this_loss_is_refused():
    found = refused(SpeechPretrainingCollator, processor(WAV2VEC2), toys.settings("unispeech"))
    assert found == [("unsupported-model", None, [])]


def test_faults_in_a_finished_batch_are_found():
    model, made_by = built("pretraining")
    batch = AutoCollator.from_model(model, made_by)(ROWS)

    def found(**changed):
        return summary(check_batch(batch | changed, made_by, model))

    masked, negatives = batch["mask_time_indices"].clone(), batch["sampled_negative_indices"]
    masked[1, -1] = True
    assert found(mask_time_indices=masked) == [("padding-in-loss", "mask_time_indices", [1])]
    within_rows = negatives % masked.shape[1]
    assert found(sampled_negative_indices=within_rows) == [
        ("bad-negatives", "sampled_negative_indices", [1, 2])
    ]
    assert found(mask_time_indices=masked[:, 1:]) == [("misaligned", "mask_time_indices", [])]
