import numpy as np
import pytest
import torch

from collators import AudioTextPairCollator, AutoCollator
from tests.speech_models import built
from tests.support import assert_same, clip, refused

MODEL, PROCESSOR = built("clap")
SHORT = [{"audio": clip(0.3 * n, rate=48000), "caption": "a dog " * n} for n in (1, 2)]
LONG = [{"audio": clip(2 + n, rate=48000), "caption": "rain " * n} for n in (1, 2)]


@pytest.mark.parametrize("fused", [True, False])
def test_a_clip_does_not_depend_on_its_mates(fused):
    model, made_by = built("clap", fused=fused)
    collate = AutoCollator.from_model(model, made_by).for_evaluation()
    for rows in (SHORT, SHORT + LONG[:1], LONG + SHORT):
        batch = collate(rows)
        assert batch["is_longer"][:, 0].tolist() == [row["caption"][0] == "r" for row in rows]
        alone = torch.cat([model(**collate([row])).audio_embeds for row in rows])
        torch.testing.assert_close(model(**batch).audio_embeds, alone)


@pytest.mark.parametrize("rows", [SHORT, SHORT + LONG[:1], SHORT + LONG])
def test_any_number_of_long_clips_gives_a_loss_in_training(rows):
    model, _ = built("clap")
    batch = AudioTextPairCollator(PROCESSOR, model)(rows)
    assert model.train()(**batch).loss > 0
    assert batch["is_longer"].sum() == (2 if len(rows) == 4 else 0)


def test_crops_follow_the_seed_and_leave_numpys_state_alone():
    before = np.random.get_state()[1].copy()
    first, second = (AudioTextPairCollator(PROCESSOR, seed=1) for _ in range(2))
    batch = first(LONG)
    assert_same(second(LONG), batch)
    assert not torch.equal(first(LONG)["input_features"], batch["input_features"])
    assert (np.random.get_state()[1] == before).all()


def test_rows_that_the_extractor_marked_one_by_one_are_mended():
    def prepared(row):
        return dict(
            PROCESSOR(audio=row["audio"]["array"], text=row["caption"], sampling_rate=48000)
        )

    rows = list(map(prepared, SHORT))
    assert all(row["is_longer"] == [[True]] for row in rows)
    collate = AudioTextPairCollator(PROCESSOR, MODEL)
    assert_same(collate(rows), collate(SHORT), atol=1e-4)


def test_max_length_cuts_the_caption_alone():
    whole = AudioTextPairCollator(PROCESSOR, MODEL)(SHORT)
    cut = AudioTextPairCollator(PROCESSOR, MODEL, max_length=4, truncation=True)(SHORT)
    assert cut["input_ids"].shape == (2, 4)
    assert torch.equal(cut["input_features"], whole["input_features"])


def test_an_extractor_of_the_other_kind():
    plain, plain_processor = built("clap", fused=False)
    assert refused(AudioTextPairCollator, PROCESSOR, plain) == [("bad-option", None, [])]
    assert MODEL(**AudioTextPairCollator(plain_processor, MODEL)(LONG)).loss > 0


def test_a_caption_is_cut_to_the_positions_that_the_model_really_has():
    rows = [row | {"caption": "dog " * 90} for row in SHORT]
    assert MODEL(**AudioTextPairCollator(PROCESSOR, MODEL, truncation=True)(rows)).loss > 0
