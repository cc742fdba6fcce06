import jiwer
import numpy as np
import pytest

from collators import AutoCollator, CollationWarning
from collators.data import read
from collators.speech import segment, transcribe
from tests.recordings import joined
from tests.support import CLIPS, WAV2VEC2, WHISPER, clip, pretrained, processor, refused, tiny


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return joined(read(CLIPS)[1:4], tmp_path_factory.mktemp("talk") / "talk.flac", pause=0.5)


def segments(row, seconds=4, **options):
    return segment([row], pretrained(WAV2VEC2, "CTC"), processor(WAV2VEC2), seconds, **options)


def test_cuts_fall_in_the_pauses_and_words_stay_as_written(talk):
    written = ["The letter arrived on Monday.", '"Please, close the window -', 'before you leave!"']
    text = "\n".join([*written, talk.texts[2]])
    found = segments({"audio": talk.path, "sentence": text, "id": "t", "speaker": 7})
    assert [each["text"] for each in found] == [written[0], " ".join(written[1:]), talk.texts[2]]
    assert [each["offset"] for each in found] == pytest.approx(talk.starts, abs=0.45)
    assert min(each["score"] for each in found) > 0.7
    assert (found[2]["id"], found[2]["speaker"], "sentence" in found[2]) == ("t-0003", 7, False)
    assert len(AutoCollator.from_pretrained(WHISPER, language="en")(found)["labels"]) == 3


def test_a_part_of_a_recording_gives_times_in_the_whole(talk):
    row = {"audio": talk.path, "offset": talk.starts[2], "text": talk.texts[2]}
    assert segments(row)[0]["offset"] == pytest.approx(talk.starts[2], abs=0.3)


def test_speech_that_the_text_lacks_is_reported_and_in_no_segment(talk):
    with pytest.warns(CollationWarning, match="has speech that the text lacks"):
        first, last = segments(talk.row | {"text": " ".join(talk.texts[::2])}, 20)
    assert first["offset"] + first["duration"] < talk.starts[1] + 0.2
    assert last["offset"] > talk.ends[1] - 0.3


def test_text_that_is_not_said_is_reported_and_kept(talk):
    text = " ".join([*talk.texts, "quiz my big fuzzy jumping sphinx next July"])
    with pytest.warns(CollationWarning, match="fuzzy.* is not heard"):
        found = segments(talk.row | {"text": text})
    assert " ".join(each["text"] for each in found) == text
    assert found[-1]["score"] < 0.6 < found[0]["score"]


def test_a_model_that_hears_nothing_still_loses_no_word():
    text = " ".join(f"word{number}" for number in range(150))
    with pytest.warns(CollationWarning, match="transcript-mismatch"):
        found = segment(
            [{"audio": clip(70), "text": text}], tiny(WAV2VEC2, "CTC"), processor(WAV2VEC2)
        )
    assert " ".join(each["text"] for each in found) == text
    assert max(each["duration"] for each in found) <= 20


def test_bad_rows_are_refused_before_the_model_runs():
    rows = [
        {"audio": clip(), "text": "1984"},
        {"audio": "absent.wav", "text": "a"},
        {"audio": clip(0.001), "text": "a"},
    ]
    assert sorted(refused(segment, rows, tiny(WAV2VEC2, "CTC"), processor(WAV2VEC2))) == [
        ("audio-too-short", "audio", [2]),
        ("file-unreadable", None, [1]),
        ("no-tokens", "text", [0]),
    ]
    whisper = (tiny(WHISPER, "SpeechSeq2Seq"), processor(WHISPER))
    assert refused(segment, rows, *whisper) == [("unsupported-model", None, [])]


def test_real_segments_say_their_own_text(real_data, tmp_path):
    rows = read(real_data / "librispeech")[20:25]
    talk, listener = (
        joined(rows, tmp_path / "a.flac"),
        (pretrained(WAV2VEC2, "CTC"), processor(WAV2VEC2)),
    )
    found = segments(talk.row, 10)
    assert talk.ends[-1] > 30
    assert np.median([each["score"] for each in found]) > 0.9
    assert jiwer.wer([each["text"] for each in found], transcribe(*listener, found)) < 0.2


def test_unsaid_words_that_the_model_cannot_spell_are_reported(talk):
    text = f"{talk.texts[0]} этого никто никогда не говорил {talk.texts[1]} {talk.texts[2]}"
    with pytest.warns(CollationWarning, match="has no tokens, and is not heard"):
        assert min(each["score"] for each in segments(talk.row | {"text": text})) < 0.65


def test_numbers_on_both_sides_of_a_pause_stay_with_their_own_speech(tmp_path):
    talk = joined(read(CLIPS)[1:3], tmp_path / "a.flac", pause=4)
    texts = ["the letter arrived on 12.", "25 close the window before you leave"]
    found = segments(talk.row | {"text": " ".join(texts)}, 20)
    assert [each["text"] for each in found] == texts


def test_what_is_true_only_of_the_whole_is_left_out(talk):
    whole = {"translation": "alles", "normalized_text": "all", "input_length": 9}
    row = {"audio": talk.path, "end": talk.ends[0], "start": 0, "text": talk.texts[0]}
    (found,) = segments(row | {"text_language": "en"} | whole)
    assert set(found) == {"audio", "offset", "duration", "text", "score", "text_language"}
