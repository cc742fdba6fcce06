"""Every way to say "this clip, then this question" gives one batch."""

import base64
import json

import datasets
import pytest
import soundfile
import torch

from collators import AudioChatCollator
from tests.listeners import END, MIXED, asking, chat, learnt, listener
from tests.support import CLIPS, assert_same, clip, refused, warned

FILE = CLIPS / "clip1.flac"
SAMPLES = soundfile.read(FILE, dtype="float32")[0]
ENCODED = base64.b64encode(FILE.read_bytes()).decode()
ASKED = "What is said?"


def collator(family="qwen2_audio", **options):
    model, processor = listener(family)
    return AudioChatCollator(processor, model, **options)


@pytest.fixture(scope="module")
def collate():
    return collator()


def with_part(**part):
    return chat({"role": "user", "content": [part, {"type": "text", "text": ASKED}]}, "Hi.")


def in_words(text):
    return chat({"role": "user", "content": text}, "Hi.")


SPELLINGS = {
    "path": chat(asking(FILE), "Hi."),
    "bytes": chat(asking(FILE.read_bytes()), "Hi."),
    "tensor": chat(asking((torch.tensor(SAMPLES), 16000)), "Hi."),
    "datasets": chat(asking({"array": SAMPLES, "sampling_rate": 16000}), "Hi."),
    "rate in the part": with_part(type="audio", audio=SAMPLES, sampling_rate=16000),
    "path in the part": with_part(type="audio", path=str(FILE)),
    "openai": with_part(type="input_audio", input_audio={"data": ENCODED, "format": "flac"}),
    "data url": with_part(type="audio_url", audio_url={"url": f"data:audio/flac;base64,{ENCODED}"}),
    "empty part": with_part(type="audio") | {"audio": FILE},
    "tag": in_words(f"<audio>{ASKED}") | {"audios": [FILE]},
    "column": in_words(ASKED) | {"audio": FILE},
    "json": {"messages": json.dumps(chat(asking(str(FILE)), "Hi.")["messages"])},
    "pair": {"audio": FILE, "prompt": ASKED, "text": "Hi."},
    "question": {"path": str(FILE), "question": ASKED, "answer": "Hi."},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling(collate, spelling):
    assert_same(collate([SPELLINGS[spelling]]), collate([chat(asking(str(FILE)), "Hi.")]))


def test_messages_that_went_through_arrow(collate):
    said = {"role": "assistant", "content": [{"type": "text", "text": "Hi."}]}
    rows = [chat(asking(str(FILE)), said), chat(asking(), said)]
    assert_same(collate(list(datasets.Dataset.from_list(rows))), collate(rows))


def test_a_prompt_and_columns_can_be_given(collate):
    named = collator(prompt=ASKED, audio_column="heard", text_column="said")
    assert_same(named([{"heard": FILE, "said": "Hi."}]), collate([SPELLINGS["path"]]))


def test_the_models_own_request_states_the_language_and_that_is_not_learnt():
    processor = listener("qwen3_asr")[1]
    batch = collator("qwen3_asr", language="en")([{"audio": FILE, "text": "Hi."}])
    assert processor.tokenizer.decode(batch["input_ids"][0]).count("English") == 1
    assert learnt(batch, processor) == [f"Hi.{END}"]
    assert warned(collator(language="en"), MIXED[:1]) == [("option-unused", None, [])]


@pytest.mark.parametrize(
    ("row", "code", "field"),
    [
        (chat(asking("https://example.invalid/a.wav"), "Hi."), "not-local", "messages"),
        (chat(asking(SAMPLES), "Hi."), "unknown-sampling-rate", "messages"),
        (with_part(type="audio"), "placeholder-mismatch", "messages"),
        (in_words("<audio><audio>") | {"audio": FILE}, "placeholder-mismatch", "messages"),
        (in_words("<|AUDIO|>"), "placeholder-mismatch", "messages"),
        (chat(asking(), asking(FILE) | {"role": "assistant"}), "not-text", "messages"),
        (with_part(type="image", image="a.png"), "not-text", "messages"),
        ({"audio": None, "text": "Hi."}, "missing-value", "audio"),
        ({"audios": [FILE, FILE], "text": "Hi."}, "missing-column", "prompt"),
    ],
)
def test_a_row_that_cannot_be_right_is_refused(collate, row, code, field):
    assert refused(collate, [MIXED[0], row]) == [(code, field, [1])]


def test_audio_that_would_go_unheard_is_reported():
    assert warned(collator(), [MIXED[1] | {"voice": FILE}]) == [("column-unused", "voice", [0])]
    assert warned(collator(), [MIXED[0] | {"audio": FILE}]) == [("column-unused", "audio", [0])]
    assert warned(collator(), [SPELLINGS["path"] | {"audio": FILE}]) == []


def test_audio_is_resampled(collate):
    batch = collate([chat(asking(clip(2, rate=rate)), "Hi.") for rate in (8000, 44100)])
    assert batch["feature_attention_mask"].sum(1).tolist() == [200, 200]
