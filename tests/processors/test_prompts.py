import pytest
import torch

from collators import AutoCollator
from tests.support import CHAT, WHISPER, assert_same, clip, pretrained, processor, tiny
from tests.tasks.samples import TASKS

USER, ANSWER = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Secret."}


def opened(*messages):
    options = {"tokenize": False, "add_generation_prompt": True}
    return processor(CHAT).apply_chat_template(list(messages), **options)


@pytest.fixture(scope="module")
def collate():
    return AutoCollator.from_pretrained(CHAT, padding_free=True)


def shown(batch):
    rows = zip(batch["input_ids"], batch["attention_mask"], strict=True)
    return [processor(CHAT).decode(ids[mask == 1]) for ids, mask in rows]


def test_the_last_answer_is_left_out_of_raw_and_of_prepared_rows(collate):
    chats = [{"messages": [USER, ANSWER] * n} for n in (1, 2)]
    pairs = [{"prompt": prompt, "completion": " Secret."} for prompt in ("Say it:", "So")]
    for rows, expected in (
        (chats, [opened(USER), opened(USER, ANSWER, USER)]),
        (pairs, ["Say it:", "So"]),
        ([{"prompt": [USER], "completion": [ANSWER]}], [opened(USER)]),
    ):
        batch = collate.for_generation()(rows)
        assert (list(batch), shown(batch)) == (["input_ids", "attention_mask"], expected)
        assert batch["attention_mask"][:, -1].all()
        prepared = [
            row | {"attention_mask": [1] * len(row["labels"])} for row in collate.prepare(rows)
        ]
        assert_same(collate.for_generation()(prepared), batch)


def test_a_row_without_an_answer_is_a_prompt_as_it_is(collate):
    for row, expected in (
        ("Once upon", "Once upon"),
        ({"prompt": "Once upon"}, "Once upon"),
        ({"messages": [USER]}, opened(USER)),
    ):
        assert shown(collate.for_generation()([row])) == [expected]


def test_a_long_prompt_keeps_its_end():
    collate = AutoCollator.from_pretrained(CHAT, max_length=2, truncation=True)
    assert shown(collate.for_generation()(["one two three four"])) == [" three four"]
    assert shown(collate(["one two three four"]))[0].startswith("one")


@pytest.mark.parametrize("task", ["seq2seq", "speech-seq2seq"])
def test_an_encoder_decoder_gets_only_its_input(task):
    name, head, rows = TASKS[task]
    collate = AutoCollator.from_model(tiny(name, head), processor(name))
    whole, batch = collate(rows), collate.for_generation()(rows)
    assert set(whole) - set(batch) == {"labels", "decoder_input_ids"}
    assert set(batch) - set(whole) == ({"language", "task"} if task == "speech-seq2seq" else set())
    assert all(torch.equal(whole[key], batch[key]) for key in set(whole) & set(batch))


@pytest.mark.parametrize("second_task", ["transcribe", "translate"])
def test_whisper_generates_each_row_in_its_own_language_and_task(second_task):
    rows = [
        {"audio": clip(), "language": "german", "task": "transcribe"},
        {"audio": clip(seed=1), "language": "fr", "task": second_task},
    ]
    batch = AutoCollator.from_pretrained(WHISPER).for_generation()(rows)
    model = pretrained(WHISPER, "SpeechSeq2Seq")
    generated = model.generate(**batch, max_new_tokens=1, return_dict_in_generate=True)
    assert processor(WHISPER).tokenizer.batch_decode(generated.sequences[:, 1:3]) == [
        "<|de|><|transcribe|>",
        f"<|fr|><|{second_task}|>",
    ]
