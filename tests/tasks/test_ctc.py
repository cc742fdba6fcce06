import copy

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from collators import AutoCollator, CollationError, CTCCollator
from collators.audio import load
from collators.audio.frames import Geometry
from collators.data import read
from tests.support import (
    CLIPS,
    WAV2VEC2,
    arguments,
    assert_same,
    clip,
    config,
    noise,
    processor,
    refused,
    tiny,
    warned,
)  # fmt: skip


def collator(**options):
    return CTCCollator(processor(WAV2VEC2), config(WAV2VEC2), **options)


def assert_rows_equal_the_extractor(rows):
    batch, stock = collator()(rows), processor(WAV2VEC2)
    assert list(batch) == ["input_values", "labels"]
    for row, values, labels in zip(rows, batch["input_values"], batch["labels"], strict=True):
        alone = stock(load(row.get("audio") or row["file_name"]), sampling_rate=16000).input_values
        np.testing.assert_allclose(values[: len(alone[0])], alone[0], atol=1e-4)
        assert not values[len(alone[0]) :].any()
        assert labels[labels != -100].tolist() == stock.tokenizer(row["text"].upper()).input_ids


@settings(max_examples=10)
@given(st.lists(st.floats(0.3, 1), min_size=1, max_size=4), st.sampled_from([8000, 16000]))
def test_a_row_does_not_depend_on_its_batch_mates(seconds, rate):
    rows = [
        {"audio": clip(s, rate=rate), "text": "hi " * (n + 1) + "x"} for n, s in enumerate(seconds)
    ]
    assert_rows_equal_the_extractor(rows)


def test_files():
    assert_rows_equal_the_extractor(list(read(CLIPS)))


def test_real_speech(real_data):
    assert_rows_equal_the_extractor(list(read(real_data / "librispeech")))


def test_prepared_rows_give_the_same_batch():
    rows, collate = list(read(CLIPS)), collator()
    prepared = collate.prepare(rows)
    assert_same(collate(prepared), collate(rows))
    as_lists = [{key: value.tolist() for key, value in row.items()} for row in prepared]
    assert_same(collate(as_lists), collate(rows))


def test_the_mask_follows_the_extractor():
    masked = copy.deepcopy(processor(WAV2VEC2))
    masked.feature_extractor.return_attention_mask = True
    batch = CTCCollator(masked)([{"audio": clip(s), "text": "a"} for s in (0.5, 1)])
    assert batch["attention_mask"].sum(1).tolist() == [8000, 16000]


def test_inputs_and_labels_have_their_own_widths():
    collate = collator(pad_to_multiple_of=5000, pad_to_multiple_of_labels=8)
    batch = collate([{"audio": clip(1), "text": "a"}])
    assert (batch["input_values"].shape, batch["labels"].shape) == ((1, 20000), (1, 8))


@pytest.mark.parametrize("kind", ["Wav2Vec2", "Hubert", "WavLM", "Data2VecAudio", "SEW"])
def test_frames_are_counted_as_the_model_counts_them(kind):
    settings, lengths = getattr(transformers, f"{kind}Config")(), np.arange(400, 5000, 37)
    with torch.device("meta"):
        model = getattr(transformers, f"{kind}ForCTC")(settings)
    expected = model._get_feat_extract_output_lengths(torch.from_numpy(lengths))
    assert Geometry.of(settings).frames(lengths).tolist() == expected.tolist()


def test_short_clips_are_widened_so_that_the_model_trains():
    model = tiny(WAV2VEC2, "CTC", mask_time_prob=0.05).train()
    batch = CTCCollator(processor(WAV2VEC2), model.config)([{"audio": clip(0.05), "text": "a"}])
    assert batch["input_values"].shape == (1, 3280)
    assert model(**batch).loss.isfinite()


def test_every_bad_row_is_named_at_once():
    rows = [
        {"input_values": noise(8000), "labels": [5, 6]},
        {"input_values": noise(399), "labels": [5]},
        {"input_values": noise(720), "labels": [5, 5]},
        {"input_values": noise(8000), "labels": [5, 0]},
        {"input_values": noise(8000), "labels": [32]},
        {"input_values": noise(720), "labels": [5, 6]},
    ]
    assert sorted(refused(collator(), rows), key=lambda each: each[2]) == [
        ("audio-too-short", "input_values", [1]),
        ("ctc-target-too-long", "labels", [2]),
        ("ctc-blank-in-target", "labels", [3]),
        ("id-out-of-range", "labels", [4]),
    ]


def test_the_padding_warning_starts_past_80_percent():
    rows = [{"audio": clip(1), "text": "a"}]
    assert not warned(collator(padding="max_length", max_length=79_000), rows)
    assert warned(collator(padding="max_length", max_length=81_000), rows)


def test_plain_trainer_needs_the_raw_columns_and_saves_the_processor(tmp_path):
    model = tiny(WAV2VEC2, "CTC")
    options = {"data_collator": AutoCollator.from_model(model, processor(WAV2VEC2))}
    options["train_dataset"] = read(CLIPS)
    with pytest.raises(CollationError, match="remove_unused_columns=False"):
        transformers.Trainer(model, arguments(tmp_path, max_steps=1), **options).train()
    args = arguments(tmp_path, max_steps=1, remove_unused_columns=False)
    trainer = transformers.Trainer(model, args, **options)
    assert trainer.train().training_loss > 0
    trainer.save_model()
    assert isinstance(AutoCollator.from_pretrained(tmp_path), CTCCollator)
