import numpy as np
import pytest
import torch

from collators import AutoCollator, TextToSpeechCollator, check_batch, show
from collators.training import Trainer
from tests.speech_models import built, speaker
from tests.support import arguments, assert_same, clip, refused, summary, warned

MODEL, PROCESSOR = built("speecht5")
ROWS = [
    {"audio": clip(seconds), "text": text, "speaker_embeddings": speaker(n)}
    for n, (seconds, text) in enumerate(((0.5, "Good day."), (0.31, "Yes"), (0.2, "Not at all")))
]


def collator(**options):
    return TextToSpeechCollator(PROCESSOR, MODEL, **options)


def without(column):
    return [{key: row[key] for key in row if key != column} for row in ROWS]


@pytest.mark.parametrize(("factor", "width"), [(1, 32), (2, 32), (3, 33)])
def test_no_frame_is_lost_to_the_reduction_factor(factor, width):
    model, _ = built("speecht5", reduction_factor=factor)
    batch = AutoCollator.from_model(model, PROCESSOR)(ROWS)
    assert batch["labels"].shape == (3, width, 80)
    assert (batch["labels"] != -100).all(2).sum(1).tolist() == [32, 20, 13]
    assert model(**batch).loss.isfinite()


def test_the_loss_is_that_of_the_rows_alone_but_for_the_postnet():
    """The postnet's convolutions hear padding, and guided attention has a mean of its own."""
    model, _ = built("speecht5", use_guided_attention_loss=False)
    torch.nn.init.zeros_(model.speech_decoder_postnet.layers[-1].conv.weight)
    # This dropout stays on in evaluation.
    model.speecht5.decoder.prenet._consistent_dropout = lambda values, share: values
    alone = [model(**collator()([row])).loss.item() for row in ROWS]
    expected = np.average(alone, weights=[32, 20, 13])
    assert model(**collator()(ROWS)).loss.item() == pytest.approx(expected, rel=1e-5)


def test_the_tutorials_rows_give_the_same_batch():
    def prepared(row):
        example = PROCESSOR(
            text=row["text"], audio_target=row["audio"]["array"], sampling_rate=16000
        )
        return {**example, "speaker_embeddings": row["speaker_embeddings"][None]}

    assert_same(collator()(list(map(prepared, ROWS))), collator()(ROWS))


def test_missing_speakers_are_reported():
    key = "speaker_embeddings"
    assert warned(collator(), without(key)) == [("speaker-missing", key, [])]
    assert warned(collator(), [ROWS[0] | {key: np.zeros(6)}]) == [("speaker-missing", key, [0])]
    assert refused(collator(), [ROWS[0], without(key)[1]]) == [("missing-key", key, [1])]
    assert refused(collator(), [ROWS[0] | {key: np.ones(5)}]) == [("wrong-size", key, [0])]
    renamed = [row | {"voice": speaker(n)} for n, row in enumerate(without(key))]
    assert_same(collator(speaker_column="voice")(renamed), collator()(ROWS))


def test_characters_that_the_tokenizer_lacks_are_reported():
    rows = [ROWS[0], ROWS[1] | {"text": "Room 4"}]
    assert warned(collator(), rows) == [("unknown-characters", "text", [1])]
    spelt = collator(normalise=lambda text: text.replace("4", "four"))(rows)
    assert_same(
        collator()([row | {"normalized_text": row["text"].replace("4", "four")} for row in rows]),
        spelt,
    )


def test_what_the_model_has_no_positions_for_is_refused():
    model, _ = built("speecht5", max_speech_positions=12, max_text_positions=11)
    found = refused(AutoCollator.from_model(model, PROCESSOR), ROWS)
    assert found == [("too-long", "audio", [0]), ("too-long", "text", [2])]
    assert refused(collator, truncation=True) == [("bad-option", None, [])]


def test_frames_that_are_padded_with_zeros_are_found():
    batch = collator()(ROWS)
    assert "shape (32, 80), 12 frames of -100" in str(show(batch))
    batch["labels"][batch["labels"] == -100] = 0
    assert summary(check_batch(batch, PROCESSOR, MODEL)) == [("padding-in-loss", "labels", [1, 2])]


def test_trainer_predicts_spectrograms(tmp_path):
    trainer = Trainer(MODEL, arguments(tmp_path, per_device_eval_batch_size=2), collator())
    assert trainer.predict(ROWS).predictions.shape == (3, 32, 80)


def test_rows_that_were_padded_in_advance_lose_that_padding():
    padded = PROCESSOR(audio_target=[row["audio"]["array"] for row in ROWS], padding=True)
    rows = [
        row | {"labels": each}
        for row, each in zip(without("audio"), padded.input_values, strict=True)
    ]
    assert_same(collator()(rows), collator()(ROWS))


def test_speech_is_never_cut_apart_from_its_text():
    assert refused(collator, crop_seconds=0.2) == [("bad-option", None, [])]
