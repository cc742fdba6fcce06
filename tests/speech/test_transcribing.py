import copy
from pathlib import Path

import jiwer
import numpy as np
import pytest
import soundfile
import torch
import transformers

from collators.audio import load
from collators.audio.sources import identify
from collators.data import read
from collators.diagnostics.progress import progress_bar
from collators.speech import transcribe, writing
from collators.speech.listening import CTCListener
from collators.speech.tape import Tape
from tests.recordings import joined
from tests.support import (
    BERT,
    CLIPS,
    WAV2VEC2,
    WHISPER,
    clip,
    noise,
    pretrained,
    processor,
    refused,
    tiny,
)


def by_ctc(sources, **options):
    return transcribe(tiny(WAV2VEC2, "CTC"), processor(WAV2VEC2), sources, **options)


def by_whisper(sources, **options):
    return transcribe(pretrained(WHISPER, "SpeechSeq2Seq"), processor(WHISPER), sources, **options)


def words(text):
    return " ".join("".join(each if each.isalnum() else " " for each in text.lower()).split())


def test_a_text_is_the_stock_models_alone_whatever_its_mates():
    clips, model = [clip(each) for each in (0.4, 3, 1)], tiny(WAV2VEC2, "CTC").eval()
    stock, alone = processor(WAV2VEC2), []
    for each in clips:
        logits = model(**stock(each["array"], sampling_rate=16000, return_tensors="pt")).logits
        alone += stock.batch_decode(logits.argmax(-1))
    assert len(set(alone)) == 3
    assert by_ctc([*clips, clip(45)])[:3] == by_ctc(clips, max_batch_seconds=0.1) == alone


def test_every_kind_of_source_gives_the_same_text():
    path = read(CLIPS)[0]["file_name"]
    content, pair = Path(path).read_bytes(), (load(path), 16000)
    sources = [path, Path(path), content, {"bytes": content}, pair, {"audio": path, "text": "a"}]
    (text,) = set(by_ctc(iter(sources)))
    assert text


@pytest.mark.parametrize("samples", [480_001, 512_000, 544_000, 544_321, 2_100_000])
def test_a_long_recording_has_each_of_its_frames_once(samples, tmp_path):
    sound = noise(samples)
    sound[200_000:330_000] = 0  # A silence is heard apart.
    soundfile.write(tmp_path / "a.wav", sound, 16000)
    model, tape = tiny(WAV2VEC2, "CTC"), Tape(identify(tmp_path / "a.wav"), 16000, 0, None)
    with progress_bar("", 1, False) as bar:
        heard = CTCListener(model, processor(WAV2VEC2)).logits([tape], 60, bar)
        frames = sum(len(logits) for _, parts in heard for logits in parts)
    assert frames == model._get_feat_extract_output_lengths(samples)


@pytest.mark.parametrize("name", [WAV2VEC2, WHISPER])
def test_the_model_is_left_as_it_was(name):
    model = tiny(name, "CTC") if name == WAV2VEC2 else pretrained(name, "SpeechSeq2Seq")
    model = copy.deepcopy(model).train()

    def state():
        modules = [(type(each), each.training) for each in model.modules()]
        settings = [vars(model).get(each) for each in ("config", "generation_config")]
        return modules, copy.deepcopy(settings), torch.get_rng_state().tolist()

    before = state()
    transcribe(model, processor(name), read(CLIPS)[:1])
    assert state() == before


@pytest.mark.parametrize("call", [by_ctc, by_whisper])
def test_too_little_to_hear_gives_no_words(call):
    assert call([clip(0.001)]) == [""]
    assert call([]) == []


def test_whisper_makes_nothing_of_digital_silence():
    assert by_whisper([(np.zeros(16000, np.float32), 16000)]) == [""]


def test_whisper_takes_each_rows_own_language():
    row = read(CLIPS)[6]
    detected, german = by_whisper([row, row | {"language": "de"}])
    assert words(detected) == row["text"]
    assert [german] == by_whisper([row], language="de") != [detected]


@pytest.mark.parametrize("holder", ["generation_config", "tokenizer"])
def test_whisper_keeps_the_language_that_it_was_given_for_fine_tuning(holder, monkeypatch):
    rows = read(CLIPS)[6:7]
    german = by_whisper(rows, language="de")
    owner = processor(WHISPER) if holder == "tokenizer" else pretrained(WHISPER, "SpeechSeq2Seq")
    monkeypatch.setattr(getattr(owner, holder), "language", "german", raising=False)
    assert by_whisper(rows) == german != by_whisper(rows, language="en")


def test_a_long_silence_does_not_garble_the_speech_beside_it(real_data):
    rows = read(real_data / "librispeech")[1:3]
    first, second = (load(row["file_name"]) for row in rows)
    recording = np.concatenate([first, noise(25 * 16000) / 3000, second])
    (text,) = transcribe(pretrained(WAV2VEC2, "CTC"), processor(WAV2VEC2), [(recording, 16000)])
    assert text == " ".join(row["text"] for row in rows)


def test_a_model_that_hears_padding_gets_no_mates():
    sizes = {"hidden_size": 16, "output_hidden_size": 16, "intermediate_size": 16}
    config = transformers.Wav2Vec2BertConfig(
        **sizes, num_hidden_layers=1, num_attention_heads=2, vocab_size=32, add_adapter=True
    )
    torch.manual_seed(0)
    parts = (transformers.SeamlessM4TFeatureExtractor(), processor(WAV2VEC2).tokenizer)
    listener = (transformers.Wav2Vec2BertForCTC(config), transformers.Wav2Vec2BertProcessor(*parts))
    clips = [clip(1 + 0.137 * n, n) for n in range(20)]
    assert transcribe(*listener, clips) == transcribe(*listener, clips, max_batch_seconds=0.1)


def test_whisper_hears_a_long_recording_to_its_end(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_STRETCH", 60)
    rows = read(real_data / "librispeech")[:12]
    talk = joined(rows, tmp_path / "talk.flac")
    assert talk.ends[-1] > 90
    whole, short = by_whisper([talk.path, rows[1]])
    assert jiwer.wer(words(talk.row["text"]), words(whole)) < 0.28
    assert words(short) == words(rows[1]["text"])


@pytest.mark.parametrize(
    ("call", "sources", "options", "found"),
    [
        (by_ctc, [{"a": clip()}], {"audio_column": "b"}, ("missing-column", "b", [0])),
        (by_ctc, "a.wav", {}, ("not-a-batch", None, [])),
        (by_ctc, (noise(800), 16000), {}, ("not-a-batch", None, [])),
        (by_ctc, [clip(), "absent.wav"], {}, ("file-unreadable", None, [1])),
        (by_ctc, [clip()], {"language": "en"}, ("bad-option", None, [])),
        (
            by_whisper,
            [clip(), {"audio": clip(2), "language": "elvish"}],
            {},
            ("unknown-language", "language", [1]),
        ),
    ],
)
def test_refusals(call, sources, options, found):
    assert refused(call, sources, **options) == [found]


def test_other_models_are_refused():
    found = refused(transcribe, tiny(BERT, "MaskedLM"), processor(BERT), [clip()])
    assert found == [("unsupported-model", None, [])]


def test_whisper_without_timestamps_takes_no_long_recording():
    found = refused(transcribe, tiny(WHISPER, "SpeechSeq2Seq"), processor(WHISPER), [clip(31)])
    assert found == [("bad-option", None, [])]
