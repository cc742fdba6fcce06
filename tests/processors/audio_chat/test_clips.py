import pytest
import torch

from collators import AudioChatCollator, CollationError
from collators.audio import Gain, SpecAugment
from tests.listeners import MIXED, asking, chat, each_family, listener
from tests.support import assert_same, clip, refused


def collator(family="qwen3_asr", **options):
    model, processor = listener(family)
    return AudioChatCollator(processor, model, **options)


@pytest.mark.parametrize("truncation", [False, True])
def test_a_clip_that_the_processor_would_cut_is_refused(truncation):
    collate = collator("qwen2_audio", truncation=truncation)
    rows = [{"audio": clip(seconds), "text": "a"} for seconds in (30, 30.2, 200)]
    assert refused(collate, rows) == [("too-long", "audio", [1, 2])]
    with pytest.raises(CollationError, match=r"it is 30\.20 s; the limit is 30\.00 s"):
        collate(rows)


def test_a_processor_that_makes_chunks_takes_a_long_clip():
    batch = collator("glmasr")([{"audio": clip(41), "text": "a"}])
    assert batch["input_features_mask"].sum(1).tolist() == [3000, 1100]


@each_family
@torch.no_grad()
def test_a_very_short_clip_is_heard_or_refused(family):
    collate = collator(family, on_error="skip", ignore=["rows-skipped"])
    rows = [{"audio": clip(seconds), "text": "a"} for seconds in (0.001, 0.01, 0.1, 1)]
    batch = collate(rows)
    model, processor = listener(family)
    placeholder = processor.tokenizer.convert_tokens_to_ids(processor.audio_token)
    assert (batch["input_ids"] == placeholder).any(1).all()
    assert model(**batch).loss.isfinite()


def test_a_clip_without_a_placeholder_is_reported_for_its_row():
    rows = [MIXED[2], chat(asking(clip(), clip(0.01)), "a")]
    assert refused(collator("glmasr"), rows) == [("audio-too-short", "messages", [1])]


def test_clips_are_augmented_in_training_alone():
    louder, plain = collator(augment=Gain((6, 6))), collator()(MIXED)
    assert not torch.equal(louder(MIXED)["input_features"], plain["input_features"])
    assert_same(louder.for_evaluation()(MIXED), plain)
    assert refused(louder, louder.prepare(MIXED))[0][0] == "bad-option"
    assert refused(collator, augment=SpecAugment()) == [("bad-option", None, [])]
