import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import SpeechSeq2SeqCollator, check_batch
from collators.audio import Speed
from tests.support import WHISPER, assert_same, clip, config, processor, refused, summary

OPENING, END = "<|en|><|transcribe|>", "<|endoftext|>"


def collator(**options):
    return SpeechSeq2SeqCollator(processor(WHISPER), config(WHISPER), language="en", **options)


def spelt(ids):
    return processor(WHISPER).tokenizer.decode(ids[ids != -100], decode_with_timestamps=True)


def labels_of(text, seconds=4, **options):
    batch = collator(**options)([{"audio": clip(seconds), "text": text}])
    return spelt(batch["labels"][0]).removeprefix(OPENING).removesuffix(END)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("<|0.00|>a<|1.00|><|1.50|>b<|2.00|>", "<|0.00|> a<|1.00|><|1.50|> b<|2.00|>"),
        ("<|0.0|> a <|1.237|>", "<|0.00|> a<|1.24|>"),
        ("<|0|>a<|1,5|>", "<|0.00|> a<|1.50|>"),
        ("a<|1.00|>b", "<|0.00|> a<|1.00|><|1.00|> b<|4.00|>"),
        ("<|0.00|>a<|1.00|><|3.00|>", "<|0.00|> a<|1.00|><|3.00|>"),
        ("<|0.00|>a<|4.06|>", "<|0.00|> a<|4.00|>"),
    ],
)
@pytest.mark.parametrize("timestamps", [True, False])
def test_timestamps_are_paired_and_put_on_the_grid(text, labels, timestamps):
    assert labels_of(text, timestamps=timestamps) == labels


@pytest.mark.parametrize(
    "text",
    [
        "<|2.00|>a<|1.00|>",
        "<|0.00|>a<|9.00|>",
        "<|0|>a<|1500|>",
        "<|0.00|>a<|1.00>",
        "<|-1.00|>a<|1.00|>",
        "<|00:01|>a<|00:02|>",
        "<0.00>a<1.00>",
    ],
)
def test_times_that_cannot_be_the_clips_are_refused(text):
    rows = [{"audio": clip(4), "text": "a < 3 or b > 2"}, {"audio": clip(4), "text": text}]
    assert refused(collator(), rows) == [("bad-timestamps", "text", [1])]


@pytest.fixture(scope="module")
def collate():
    return collator()


@given(st.lists(st.floats(0, 3), min_size=2, max_size=8))
def test_each_time_is_within_half_a_step_of_the_given_one(collate, times):
    times = sorted(times)[: len(times) // 2 * 2]
    text = "".join(
        f"<|{a:.4f}|>so<|{b:.4f}|>" for a, b in zip(times[::2], times[1::2], strict=True)
    )
    ids = collate([{"audio": clip(3), "text": text}])["labels"][0]
    first = processor(WHISPER).tokenizer.convert_tokens_to_ids("<|0.00|>")
    assert ((ids[ids >= first] - first) * 0.02).tolist() == pytest.approx(times, abs=0.0101)


@pytest.mark.parametrize("is_prepared", [False, True])
def test_speed_moves_them(is_prepared):
    row = {"audio": clip(4), "text": "<|1.00|>a<|4.00|>"}
    if is_prepared:
        row = {"audio": row["audio"], "labels": collator()([row])["labels"][0].tolist()}
    labels = collator(augment=Speed([2.0]))([row])["labels"][0]
    assert spelt(labels) == f"{OPENING}<|0.50|> a<|2.00|>{END}"


def test_they_cannot_follow_any_other_change_of_length():
    collate = collator(augment=lambda samples, *_: samples[8000:])
    rows = [{"audio": clip(4), "text": "<|1.00|>a<|3.00|>"}]
    assert refused(collate, rows) == [("bad-timestamps", "text", [0])]


def test_a_cut_clip_keeps_its_whole_cues_and_the_start_of_the_next():
    text = "<|0.00|>a<|20.00|><|21.00|>b<|33.00|>"
    assert labels_of(text, 35, truncation=True) == "<|0.00|> a<|20.00|><|21.00|>"


def test_normalising_leaves_them_alone():
    assert labels_of("<|0.00|>A, b!<|1.50|>", normalise=str.lower) == "<|0.00|> a, b!<|1.50|>"


@pytest.mark.parametrize("text", ["公园", "你好", "こんにちは", "สวัสดี", "Hello"])
def test_the_first_token_is_one_that_decoding_allows(text):
    labels = collator()([{"audio": clip(), "text": text}])["labels"][0]
    assert labels[3] not in config(WHISPER).begin_suppress_tokens
    assert collator().decode(labels[None]) == [text]


PROMPTED = [
    {"audio": clip(), "text": "two", "previous_text": "<|0.00|> Say one<|1.00|>"},
    {"audio": clip(), "text": "three", "previous_text": None},
]


def test_a_prompt_is_read_and_not_learnt():
    batch = collator()(PROMPTED)
    inputs, labels = batch["decoder_input_ids"], batch["labels"]
    start = f"<|startoftranscript|>{OPENING}<|notimestamps|>"
    assert spelt(inputs[0]) == f"<|startofprev|> Say one{start} two"
    assert spelt(labels[0]) == f"{OPENING}<|notimestamps|> two{END}"
    assert labels[0, :3].tolist() == [-100] * 3
    assert labels[0, 3:-1].tolist() == inputs[0, 4:].tolist()
    assert spelt(inputs[1, :5]) == f"{start} three"


def test_a_long_prompt_keeps_its_end_and_gives_way_to_the_labels():
    before = "no " * 600 + "yes"
    rows = [{"audio": clip(), "text": "so " * words, "before": before} for words in (1, 400)]
    batch = collator(prompt_column="before")(rows)
    is_target = batch["labels"] != -100
    assert is_target.sum(1).tolist() == [5, 404]
    assert is_target.int().argmax(1).tolist() == [224, 44]
    assert spelt(batch["decoder_input_ids"][0, 223:225]) == " yes<|startoftranscript|>"


def test_prepared_prompts_give_the_same_batch():
    collate = collator()
    assert_same(collate(collate.prepare(PROMPTED)), collate(PROMPTED))


def test_a_finished_batch_that_learns_its_prompt_is_reported():
    batch = collator()(PROMPTED)
    told = {"config": config(WHISPER), "processor": processor(WHISPER)}
    assert check_batch(batch, **told) == []
    batch["labels"][0, :2] = batch["decoder_input_ids"][0, 1:3]
    assert summary(check_batch(batch, **told)) == [("bad-prompt", "labels", [0])]


def test_no_chinese_cue_opens_with_a_lone_space():
    text = "<|0.00|>公园<|1.00|><|1.00|>公园<|2.00|>"
    assert labels_of(text) == text
