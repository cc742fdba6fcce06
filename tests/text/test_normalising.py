import unicodedata

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from collators import AutoCollator, CTCCollator
from collators.text import build_ctc_tokenizer, normalise_transcript
from tests.support import WAV2VEC2, WHISPER, clip, processor, refused


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“Wait,” she said — 'it’s 5 o'clock!'", "wait she said it's 5 o'clock"),
        ("हिंदी, नहीं। क्षत्रिय॥", "हिंदी नहीं क्षत्रिय"),
        ("தமிழ் மொழி.", "தமிழ் மொழி"),
        ("น้ำ ทำ!", "น้ำ ทำ"),
        ("می\u200cخواهم، مُحَمَّد؟", "می\u200cخواهم مُحَمَّد"),
        ("צ׳יפס, צה״ל.", "צ׳יפס צה״ל"),
        ("你好，世界。", "你好世界"),
        ("안녕,세상", "안녕 세상"),
        ("Ինչպե՞ս ես։", "ինչպես ես"),
        ("STRAßE ΟΔΟΣ İzmir col·legi", "straße οδος izmir col·legi"),
        (unicodedata.normalize("NFD", "Tiếng Việt Ọ̀yọ́"), "tiếng việt ọ̀yọ́"),
        ("\ufeffso\u00adft a|b\tc", "soft a b c"),
    ],
)
def test_marks_that_spell_a_word_stay_and_the_rest_goes(text, expected):
    assert normalise_transcript(text) == unicodedata.normalize("NFC", expected)


@given(st.text(st.characters(exclude_categories=["Cs"]), max_size=12))
def test_twice_is_once(text):
    once = normalise_transcript(text)
    assert normalise_transcript(once) == once


def test_one_function_serves_the_vocabulary_and_the_collators():
    rows = [{"audio": clip(), "text": "Żółw, ŻÓŁW!"}]
    tokenizer = build_ctc_tokenizer([rows[0]["text"]], normalise=normalise_transcript)
    assert set(tokenizer.get_vocab()) == {"<pad>", "<unk>", "|", *"żółw"}
    both = transformers.Wav2Vec2Processor(processor(WAV2VEC2).feature_extractor, tokenizer)
    labels = CTCCollator(both, normalise=normalise_transcript)(rows)["labels"]
    assert tokenizer.decode(labels[0]) == "żółw żółw"
    whisper = AutoCollator.from_pretrained(WHISPER, language="pl", normalise=normalise_transcript)
    timed = whisper([rows[0] | {"text": "<|0.00|>Żółw, ŻÓŁW!<|0.50|>"}])["labels"]
    assert whisper.decode(timed) == ["żółw żółw"]
    assert timed[0, -2] - timed[0, 2] == 25


def test_a_function_that_gives_no_text_refuses_its_row():
    collate = CTCCollator(processor(WAV2VEC2), normalise={"a": "a"}.get)
    rows = [{"audio": clip(), "text": text} for text in "ab"]
    assert refused(collate, rows) == [("missing-value", "text", [1])]
