"""Each task's batch decodes to its rows, and no input that it uses can change unnoticed."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import collators
from collators.audio import load
from collators.tasks.auto import TASKS as OURS
from tests import listeners, speech_models
from tests.support import BERT, CHAT, GPT2, T5, WAV2VEC2, WHISPER, clip, config, processor

LISTENER = listeners.checkpoint()
RNNT, SPEECHT5, CLAP = map(speech_models.checkpoint, ("rnnt", "speecht5", "clap"))
pytestmark = pytest.mark.filterwarnings("ignore:(?s).*frames-in-loss")
WORDS = ("the", "river", "freezes", "tokenisation", "cat", "seven", "unbelievably", "go")
words = st.lists(st.sampled_from(WORDS), min_size=2, max_size=5)
phrases = words.map(" ".join)
clips = st.builds(
    clip, st.sampled_from([1.5, 1.75, 2]), st.integers(0, 99), st.sampled_from([8000, 16000])
)
classes = st.integers(0, 2)


def decoded(name, ids):
    tokenizer = getattr(processor(name), "tokenizer", processor(name))
    options = {"group_tokens": False} if name == WAV2VEC2 else {}
    return tokenizer.decode(ids[ids != -100].tolist(), **options)


def real(batch, at, key="input_ids"):
    return batch[key][at][batch["attention_mask"][at] == 1]


def assert_heard(row, values):
    """The samples are those of the row, but for their scale, and only padding follows."""
    samples = load(row["audio"], offset=row["start"])
    assert np.corrcoef(samples, values[: len(samples)])[0, 1] > 0.9999
    assert not values[len(samples) :].any()


def ctc(row, batch, at):
    assert_heard(row, batch["input_values"][at])
    assert decoded(WAV2VEC2, batch["labels"][at]) == row["text"].upper()


def speech_seq2seq(row, batch, at):
    alone = processor(WHISPER)(load(row["audio"]), sampling_rate=16000).input_features[0]
    np.testing.assert_allclose(batch["input_features"][at], alone, atol=1e-3)
    prompt = f"<|{row['language']}|><|{row['task']}|><|notimestamps|>"
    assert decoded(WHISPER, batch["labels"][at]) == f"{prompt} {row['text']}<|endoftext|>"


def audio_classification(row, batch, at):
    assert_heard(row, batch["input_values"][at])
    assert batch["labels"][at] == row["label"]


def transducer(row, batch, at):
    made_by = processor(RNNT)
    alone = made_by(load(row["audio"]), text=row["text"], sampling_rate=16000)
    features = real(batch, at, "input_features")
    torch.testing.assert_close(features, real(alone, 0, "input_features"))
    for key in ("labels", "decoder_input_ids"):
        own = alone[key][0].tolist()
        padding = [made_by.blank_token_id] * (batch[key].shape[1] - len(own))
        assert batch[key][at].tolist() == own + padding


def speech_pretraining(row, batch, at):
    assert_heard(row, batch["input_values"][at])
    frames = (len(load(row["audio"], offset=row["start"])) - 80) // 320
    assert 0 < batch["mask_time_indices"][at].nonzero().max() < frames


def frame_classification(row, batch, at):
    assert_heard(row | {"start": 0}, batch["input_values"][at])
    labels = batch["labels"][at]
    assert labels[:, 1].eq(1).sum() == round(row["talk"] * 50) - 1
    assert labels[:, 0].ge(0).sum() == (len(load(row["audio"])) - 80) // 320


def text_to_speech(row, batch, at):
    alone = processor(SPEECHT5)(audio_target=load(row["audio"]), sampling_rate=16000)
    labels = batch["labels"][at]
    np.testing.assert_array_equal(labels[labels[:, 0] != -100], alone["input_values"][0])
    assert decoded(SPEECHT5, real(batch, at)) == f"{row['text']}</s>"
    np.testing.assert_array_equal(batch["speaker_embeddings"][at], row["speaker_embeddings"])


def audio_text_pairs(row, batch, at):
    alone = processor(CLAP)(audio=load(row["audio"], 48000), sampling_rate=48000)
    # The other three views are crops, which it draws at random.
    np.testing.assert_allclose(batch["input_features"][at, 0], alone["input_features"][0][0], 1e-5)
    assert decoded(CLAP, real(batch, at)) == f"<s>{row['caption']}</s>"


def classification(row, batch, at):
    text = f"[CLS] {row['premise']} [SEP] {row['hypothesis']} [SEP]"
    assert (decoded(BERT, real(batch, at)), batch["labels"][at]) == (text, row["label"])


def token_classification(row, batch, at):
    labels = batch["labels"][at]
    assert decoded(BERT, real(batch, at)) == f"[CLS] {' '.join(row['tokens'])} [SEP]"
    assert labels[labels != -100].tolist() == row["tags"]
    first_pieces = [processor(BERT)(word).input_ids[1] for word in row["tokens"]]
    assert batch["input_ids"][at][labels != -100].tolist() == first_pieces


def question_answering(row, batch, at):
    start, end = batch["start_positions"][at], batch["end_positions"][at]
    assert decoded(BERT, real(batch, at)) == f"[CLS] {row['question']} [SEP] {row['context']} [SEP]"
    assert decoded(BERT, batch["input_ids"][at][start : end + 1]) == row["answers"]["text"][0]


def multiple_choice(row, batch, at):
    texts = [decoded(BERT, real(batch, (at, choice))) for choice in range(3)]
    assert texts == [f"[CLS] {row['question']} [SEP] {each} [SEP]" for each in row["choices"]]
    assert batch["labels"][at] == row["label"]


def seq2seq(row, batch, at):
    assert decoded(T5, real(batch, at)) == f"{row['source']}</s>"
    assert decoded(T5, batch["labels"][at]) == f"{row['target']}</s>"


def causal_lm(row, batch, at):
    answer = f"{row['completion']}<|endoftext|>"
    assert decoded(GPT2, real(batch, at)) == row["prompt"] + answer
    assert decoded(GPT2, batch["labels"][at]) == answer


def chat(row, batch, at):
    whole = processor(CHAT).apply_chat_template(row["messages"], tokenize=False)
    assert decoded(CHAT, real(batch, at)) == whole
    answer = decoded(CHAT, batch["labels"][at]).strip()
    assert answer == f"{row['messages'][1]['content']}<|im_end|>"


def audio_chat(row, batch, at):
    made_by = processor(LISTENER)
    asked = listeners.chat(listeners.asking(row["audio"], text=row["prompt"]), row["text"])
    whole = made_by.apply_chat_template(asked["messages"], tokenize=False)
    alone = made_by(text=whole, audio=load(row["audio"]), sampling_rate=16000)
    assert real(batch, at).tolist() == alone["input_ids"][0]
    np.testing.assert_allclose(batch["input_features"][at], alone["input_features"][0], atol=1e-3)
    assert listeners.learnt(batch, made_by)[at] == row["text"] + listeners.END


def masked_lm(row, batch, at):
    labels = real(batch, at, "labels")
    restored = torch.where(labels == -100, real(batch, at), labels)
    assert decoded(BERT, restored) == f"[CLS] {row['text']} [SEP]"


def span_corruption(row, batch, at):
    spans, sentinel = {}, None
    for id_ in batch["labels"][at].tolist():
        if id_ >= 32000:
            sentinel = id_
        elif id_ > 1:
            spans.setdefault(sentinel, []).append(id_)
    restored = [each for id_ in real(batch, at).tolist() for each in spans.get(id_, [id_])]
    assert decoded(T5, torch.tensor(restored)) == f"{row['text']}</s>"


def preference(row, batch, at):
    for side, name in enumerate(("chosen", "rejected")):
        place = at + side * len(batch["input_ids"]) // 2
        ids, answer = batch["input_ids"][place], f"{row[name]}<|endoftext|>"
        assert decoded(GPT2, real(batch, place)) == row["prompt"] + answer
        assert decoded(GPT2, ids[batch["completion_mask"][place] == 1]) == answer


def with_answer(row):
    """The answer is the context's first, second or last word."""
    context = row["context"].split()
    place = (0, 1, len(context) - 1)[row["place"]]
    start = sum(len(word) + 1 for word in context[:place])
    answers = {"text": [context[place]], "answer_start": [start]}
    return {"question": row["question"], "context": row["context"], "answers": answers}


def with_spans(row):
    seconds = len(row["audio"]["array"]) / row["audio"]["sampling_rate"]
    return row | {"spans": [(0, row["talk"] - 0.015, 1), (row["talk"] - 0.015, seconds, 0)]}


def with_tags(row):
    return {"tokens": row["tokens"], "tags": row["tags"][: len(row["tokens"])]}


def as_messages(row):
    return {"messages": [{"role": role, "content": row[role]} for role in ("user", "assistant")]}


answers = phrases.map(" {}".format)
sounds = {"audio": clips, "start": st.sampled_from([0, 0.125, 0.25]), "end": st.just(-1)}
short = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
# For each way to read a batch back: the collator, the checkpoint, and what a row is drawn from.
FORMS = {
    ctc: ("CTC", WAV2VEC2, sounds | {"text": short}),
    speech_seq2seq: (
        "SpeechSeq2Seq",
        WHISPER,
        {
            "audio": clips,
            "text": phrases,
            "language": st.sampled_from(["en", "de"]),
            "task": st.sampled_from(["transcribe", "translate"]),
        },
    ),
    audio_classification: ("AudioClassification", WAV2VEC2, sounds | {"label": classes}),
    transducer: ("Transducer", RNNT, {"audio": clips, "text": short}),
    speech_pretraining: ("SpeechPretraining", WAV2VEC2, sounds),
    frame_classification: (
        "FrameClassification",
        WAV2VEC2,
        {"audio": clips, "talk": st.sampled_from([0.2, 0.5, 1])},
    ),
    text_to_speech: (
        "TextToSpeech",
        SPEECHT5,
        {"audio": clips, "text": short, "speaker_embeddings": classes.map(speech_models.speaker)},
    ),
    audio_text_pairs: ("AudioTextPair", CLAP, {"audio": clips, "caption": phrases}),
    classification: (
        "Classification",
        BERT,
        {"premise": phrases, "hypothesis": phrases, "label": classes},
    ),
    token_classification: (
        "TokenClassification",
        BERT,
        {"tokens": words, "tags": classes.map(lambda first: [first, 1, 0, 2, 1])},
    ),
    question_answering: (
        "QuestionAnswering",
        BERT,
        {"question": phrases, "context": phrases.map("{} too".format), "place": classes},
    ),
    multiple_choice: (
        "MultipleChoice",
        BERT,
        {
            "question": phrases,
            "choices": st.lists(phrases, min_size=3, max_size=3),
            "label": classes,
        },
    ),
    seq2seq: ("Seq2Seq", T5, {"source": phrases, "target": phrases}),
    causal_lm: ("CausalLM", GPT2, {"prompt": phrases, "completion": answers}),
    chat: ("CausalLM", CHAT, {"user": phrases, "assistant": phrases}),
    audio_chat: ("AudioChat", LISTENER, {"audio": clips, "prompt": phrases, "text": phrases}),
    masked_lm: ("MaskedLM", BERT, {"text": phrases}),
    span_corruption: ("SpanCorruption", T5, {"text": phrases}),
    preference: (
        "Preference",
        GPT2,
        {"prompt": phrases, "chosen": answers, "rejected": answers.map("{}!".format)},
    ),
}
TO_ROW = {
    question_answering: with_answer,
    token_classification: with_tags,
    chat: as_messages,
    frame_classification: with_spans,
}
each_form = pytest.mark.parametrize("read_back", FORMS)
quickly = settings(max_examples=settings().max_examples // 4)


@cache
def collator(read_back):
    kind, name, _ = FORMS[read_back]
    return getattr(collators, f"{kind}Collator")(processor(name), config(name)).for_evaluation()


def drawn_inputs(data, read_back):
    return data.draw(st.lists(st.fixed_dictionaries(FORMS[read_back][2]), min_size=1, max_size=3))


def rows_from(inputs, read_back):
    return list(map(TO_ROW.get(read_back, dict), inputs))


def test_every_task_is_read_back():
    assert {type(collator(each)) for each in FORMS} >= set(OURS.values())


@each_form
@quickly
@given(data=st.data())
def test_a_batch_decodes_to_its_rows(read_back, data):
    rows = rows_from(drawn_inputs(data, read_back), read_back)
    batch = collator(read_back)(rows)
    for at, row in enumerate(rows):
        read_back(row, batch, at)


@pytest.mark.parametrize(
    ("read_back", "column"),
    [(each, column) for each, form in FORMS.items() for column in form[2] if column != "end"],
)
@settings(max_examples=settings().max_examples // 10)
@given(data=st.data())
def test_changing_any_one_input_changes_the_batch(read_back, column, data):
    inputs = drawn_inputs(data, read_back)
    before = collator(read_back)(rows_from(inputs, read_back))
    changed = data.draw(st.sampled_from(inputs))
    others = FORMS[read_back][2][column].filter(lambda new: repr(new) != repr(changed[column]))
    changed[column] = data.draw(others)
    after = collator(read_back)(rows_from(inputs, read_back))
    assert not all(np.array_equal(before[key], after[key]) for key in before)
