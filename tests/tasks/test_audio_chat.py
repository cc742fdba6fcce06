"""Every family gets the batch that its rows give alone, through every way of using a collator."""

import copy
from functools import cache

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import collators
from collators import (
    AudioChatCollator,
    AutoCollator,
    CausalLMCollator,
    CollationError,
    check_batch,
    diagnose,
)
from collators.data import read
from collators.sampling import lengths_of
from collators.training import Seq2SeqTrainer, Trainer
from tests.listeners import END, MIXED, asking, chat, checkpoint, each_family, learnt, listener
from tests.support import (
    CHAT,
    GPT2,
    WAV2VEC2,
    arguments,
    assert_same,
    clip,
    config,
    processor,
    refused,
    warned,
)

PAIRS = [{"audio": clip(1.2), "text": "good day"}, {"audio": clip(2.5), "text": "no"}]


@cache
def collator(family="qwen3_asr"):
    return AutoCollator.from_model(*listener(family))


@torch.no_grad()
def summed_loss(family, rows):
    batch = collator(family)(rows)
    return float(listener(family)[0](**batch).loss * (batch["labels"] != -100).sum())


@each_family
def test_only_answers_and_their_closing_tokens_are_learnt(family):
    made_by = listener(family)[1]
    end = made_by.tokenizer.eos_token
    assert learnt(collator(family)(MIXED + PAIRS), made_by) == [
        f"one{end}", f"none{end}", f"two{end}three{end}", f"good day{end}", f"no{end}",
    ]  # fmt: skip


@each_family
def test_each_row_is_heard_as_it_is_alone(family):
    alone = [summed_loss(family, [row]) for row in MIXED]
    assert summed_loss(family, [chat(asking(clip(1.3, seed=1)), "one")]) != alone[0]
    if family != "phi4":  # It hears its padding.
        assert summed_loss(family, MIXED) == pytest.approx(sum(alone), rel=1e-5)


@pytest.mark.parametrize("family", ["qwen2_audio", "qwen3_asr", "glmasr"])
def test_a_row_gives_what_the_processor_gives(family):
    made_by, samples = listener(family)[1], clip(1.3)["array"]
    text = made_by.apply_chat_template(chat(asking("clip"), "one")["messages"], tokenize=False)
    batch = collator(family)(MIXED[:1])
    del batch["labels"]
    assert_same(batch, made_by(text=[text], audio=[samples], return_tensors="pt"))


@settings(max_examples=15)
@given(
    st.lists(
        st.lists(st.lists(st.floats(0.5, 3), max_size=2), min_size=1, max_size=2),
        min_size=1,
        max_size=3,
    )
)
def test_any_number_of_clips_of_any_length(rows_of_turns):
    rows = [
        chat(*(turn for seconds in turns for turn in (asking(*map(clip, seconds)), "so")))
        for turns in rows_of_turns
    ]
    alone = sum(summed_loss("qwen3_asr", [row]) for row in rows)
    assert summed_loss("qwen3_asr", rows) == pytest.approx(alone, rel=1e-5)
    assert check_batch(collator()(rows), collator()) == []


@each_family
def test_prepared_rows_give_the_same_batches(family):
    collate = collator(family)
    prepared = collate.prepare(MIXED)
    assert_same(collate(prepared), collate(MIXED))
    assert_same(collate.for_generation()(prepared), collate.for_generation()(MIXED))


@each_family
def test_prompts_go_straight_into_generate(family):
    model, made_by = listener(family)
    prompts = collator(family).for_generation()
    batch = prompts(PAIRS)
    assert_same(prompts([{"audio": row["audio"]} for row in PAIRS]), batch)
    assert "labels" not in batch
    assert batch["attention_mask"][:, -1].all()
    assert "good day" not in made_by.tokenizer.decode(batch["input_ids"][0])
    generated = model.generate(**batch, min_new_tokens=2, max_new_tokens=2)
    assert generated.shape == (2, batch["input_ids"].shape[1] + 2)
    assert len(prompts.decode(generated, batch)) == 2


def test_decode_leaves_out_the_prompt():
    prompts = collator().for_generation()
    batch = prompts(PAIRS[:1])
    answer = listener()[1].tokenizer("Yes." + END, return_tensors="pt")["input_ids"]
    assert prompts.decode(torch.cat([batch["input_ids"], answer], 1), batch) == ["Yes."]


@each_family
def test_lengths_for_a_budget_are_never_too_small_and_close(family):
    collate = collator(family)
    real = collate(MIXED)["attention_mask"].sum(1).numpy()
    spare = lengths_of(MIXED, collator=collate) - real
    assert spare.min() >= 0
    assert (spare <= [30, 0, 90]).all()


def test_the_checkpoint_tells_the_task():
    collate = AutoCollator.from_pretrained(checkpoint())
    assert_same(collate(PAIRS), collator("qwen2_audio")(PAIRS))


@pytest.mark.parametrize("kind", ["dia", "csm", "kyutai_speech_to_text"])
def test_a_speech_model_of_another_kind_is_refused_by_name(kind, tmp_path):
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path)
    for task in (None, "audio-chat"):
        with pytest.raises(CollationError, match="unsupported-model"):
            AutoCollator.from_pretrained(tmp_path, task)


def test_a_processor_and_a_model_that_do_not_belong_together():
    model, made_by = listener()
    other = copy.deepcopy(model.config)
    other.audio_token_id = 7
    assert refused(AudioChatCollator, made_by, other) == [("bad-option", None, [])]
    for pair in ((made_by.tokenizer, model), (made_by, config(GPT2))):
        assert refused(AudioChatCollator, *pair) == [("bad-option", None, [])]


def test_no_other_collator_takes_such_a_model_without_a_word():
    model, made_by = listener()
    deaf = CausalLMCollator(made_by.tokenizer, model.config)
    assert warned(deaf, [{"text": "Hi."}]) == [("model-hears-audio", None, [])]
    assert refused(deaf, PAIRS) == [("audio-lost", "audio", [0, 1])]
    classify = collators.AudioClassificationCollator(processor(WAV2VEC2), model.config)
    assert ("model-hears-audio", None, []) in warned(classify, [{"audio": clip()}])


@pytest.mark.parametrize("column", ["audio", "path", "question_audio"])
def test_no_text_collator_takes_a_row_with_audio_without_a_word(column):
    rows = [{"text": "Hi.", column: "a.wav"}, {"text": "Ho.", column: None}]
    assert warned(CausalLMCollator(processor(CHAT)), rows) == [("column-unused", column, [0])]
    assert warned(CausalLMCollator(processor(CHAT), text_column="text"), rows) == []
    assert warned(CausalLMCollator(processor(CHAT)), [{"text": "Hi.", column: "a.txt"}]) == []


def test_a_model_that_is_offered_for_text_still_takes_plain_text():
    model, made_by = listener("gemma4")
    rows = [{"text": "One two."}, {"prompt": "One", "completion": " two."}]
    plain = CausalLMCollator(made_by.tokenizer, model, ignore=["model-hears-audio"])
    assert_same(collator("gemma4")(rows), plain(rows))
    assert learnt(collator("gemma4")([rows[0], PAIRS[1]]), made_by) == [
        f"One two.{END}",
        f"no{END}",
    ]
    assert type(AutoCollator.from_model(model, made_by.tokenizer)) is CausalLMCollator
    assert type(AutoCollator.from_model(model, made_by, add_eos=False)) is CausalLMCollator


@pytest.mark.parametrize(
    ("name", "value"), [("ACCELERATE_USE_FSDP", "true"), ("ACCELERATE_DEEPSPEED_ZERO_STAGE", "3")]
)
def test_a_batch_without_audio_is_reported_only_for_a_sharded_model(name, value, monkeypatch):
    collate = AutoCollator.from_model(*listener())
    assert "input_features" not in collate(MIXED[1:2])
    monkeypatch.setenv(name, value)
    assert warned(collate, MIXED[:2]) == []
    assert warned(collate, MIXED[1:2]) == [("batch-without-audio", None, [])]


def test_label_smoothing_predicts_the_next_token(tmp_path):
    args = arguments(tmp_path, label_smoothing_factor=1e-6)
    trainer = Trainer(listener()[0], args, data_collator=collator())
    targets = (collator()(PAIRS)["labels"] != -100).sum().item()
    loss = trainer.evaluate(PAIRS)["eval_loss"]
    assert loss == pytest.approx(summed_loss("qwen3_asr", PAIRS) / targets, rel=1e-4)


@pytest.mark.parametrize("family", ["qwen3_asr", "gemma4"])
def test_trainer_generates_from_the_audio_and_not_from_the_answer(family, tmp_path):
    model, collate = listener(family)[0], collator(family)
    args = arguments(tmp_path, transformers.Seq2SeqTrainingArguments, predict_with_generate=True)
    output = Seq2SeqTrainer(model, args, data_collator=collate).predict(MIXED, max_new_tokens=3)
    prompts = collate.for_generation()(MIXED)
    expected = model.generate(**prompts, max_new_tokens=3)[:, prompts["input_ids"].shape[1] :]
    assert output.predictions[:, :3].tolist() == expected.tolist()
    assert collate.decode(output.label_ids) == ["one", "none", "three"]


def test_real_speech_raises_no_false_alarm(real_data):
    rows = read(real_data / "librispeech")
    report = diagnose(rows, collator(), model=listener()[0])
    assert (report.diagnostics, report.checked) == ([], len(rows))


def test_a_system_column_opens_the_request_and_is_not_learnt():
    collate, made_by = collator("qwen2_audio"), listener("qwen2_audio")[1]
    rows = [PAIRS[0] | {"system": "Be exact."}]
    assert learnt(collate(rows), made_by) == [f"good day{END}"]
    for batch in (collate(rows), collate.for_generation()(rows)):
        assert made_by.tokenizer.decode(batch["input_ids"][0]).count("Be exact.") == 1
