import copy

import pytest
import torch

from collators import SpeechSeq2SeqCollator
from collators.audio import load
from collators.data import read
from tests.support import (
    CLIPS,
    WHISPER,
    assert_same,
    clip,
    config,
    pretrained,
    processor,
    refused,
    warned,
)  # fmt: skip


def collator(**options):
    return SpeechSeq2SeqCollator(processor(WHISPER), config(WHISPER), **options)


def spelt(labels):
    tokens = processor(WHISPER).tokenizer
    return [tokens.decode(row[row != -100], decode_with_timestamps=True) for row in labels]


def test_each_row_gets_its_own_prefix():
    rows = [
        {"audio": clip(), "text": "Hello."},
        {"audio": clip(), "text": " Hallo. ", "language": "german", "task": "translate"},
    ]
    batch = collator(language="en")(rows)
    assert spelt(batch["labels"]) == [
        "<|en|><|transcribe|><|notimestamps|> Hello.<|endoftext|>",
        "<|de|><|translate|><|notimestamps|> Hallo.<|endoftext|>",
    ]
    assert batch["decoder_input_ids"][:, 0].tolist() == [50258, 50258]
    assert processor(WHISPER).tokenizer.language is None


def test_timestamps():
    batch = collator(language="en", timestamps=True)([{"audio": clip(1.5), "text": "Hi"}])
    assert spelt(batch["labels"]) == ["<|en|><|transcribe|><|0.00|> Hi<|1.50|><|endoftext|>"]


@pytest.mark.parametrize("source", ["synthetic", "real"])
def test_the_loss_equals_that_of_a_batch_built_by_hand(source, request):
    folder = (
        CLIPS if source == "synthetic" else request.getfixturevalue("real_data") / "librispeech"
    )
    rows, stock = read(folder)[:2], copy.deepcopy(processor(WHISPER))
    stock.tokenizer.set_prefix_tokens("en", "transcribe")
    labels = [torch.tensor(stock.tokenizer(" " + row["text"]).input_ids[1:]) for row in rows]
    by_hand = stock(
        [load(row["file_name"]) for row in rows], sampling_rate=16000, return_tensors="pt"
    )
    by_hand["labels"] = torch.nn.utils.rnn.pad_sequence(labels, True, -100)
    model = pretrained(WHISPER, "SpeechSeq2Seq")
    with torch.no_grad():
        ours, theirs = model(**collator(language="en")(rows)).loss, model(**by_hand).loss
    assert ours.item() == pytest.approx(theirs.item(), abs=1e-4)


def test_prepared_rows_give_the_same_batch():
    rows, collate = read(CLIPS)[:2], collator(language="en")
    assert_same(collate(collate.prepare(rows)), collate(rows))


def test_nothing_is_cut_unless_asked():
    rows = [{"audio": clip(30.1), "text": "a"}, {"audio": clip(30), "text": "word " * 445}]
    assert refused(collator(language="en"), rows) == [
        ("too-long", "audio", [0]),
        ("too-long", "text", [1]),
    ]
    rows[0]["audio"] = clip(31)
    cuts = [("audio-cut", "audio", [0]), ("target-cut", "text", [1])]
    assert warned(collator(language="en", truncation=True), rows) == cuts
    quiet = collator(language="en", truncation=True, ignore=["audio-cut", "target-cut"])
    labels = quiet(rows)["labels"]
    assert (labels.shape[1], labels[1, -1]) == (448, 50257)


def test_a_missing_language_is_reported():
    assert warned(collator(), [{"audio": clip(), "text": "a"}]) == [("prefix-missing", "text", [0])]


def test_a_language_or_a_translation_that_is_not_read_is_reported():
    row = {"audio": clip(), "text": "hallo", "locale": "de", "translation": "hello"}
    assert warned(collator(language="de"), [row]) == []
    assert warned(collator(language="en"), [row]) == [("column-unused", "locale", [0])]
    translating = collator(language="de", task="translate")
    assert warned(translating, [row]) == [("column-unused", "translation", [0])]


def test_a_gap_is_no_language_and_neither_is_a_class_id():
    row, collate = {"audio": clip(), "text": "hallo"}, collator(language="de")
    assert_same(collate([row | {"language": float("nan")}]), collate([row]))
    assert refused(collate, [row | {"language": 0}]) == [("unknown-language", "language", [0])]


def test_prepared_labels_of_another_language_are_reported():
    rows = collator(language="de").prepare([{"audio": clip(), "text": "hallo"}])
    assert warned(collator(language="en"), rows) == [("option-unused", None, [])]
