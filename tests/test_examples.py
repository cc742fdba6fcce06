import itertools
import re
import runpy
import sys

import numpy as np
import pytest
import soundfile

from tests.support import ROOT, T5, WAV2VEC2, WHISPER, processor, tiny

HINDI = "पानीदि"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(example, *words):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [example, *map(str, words)])
        runpy.run_path(str(ROOT / "examples" / example), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("example", "name", "head", "result"),
    [
        ("classify_audio.py", WAV2VEC2, "CTC", "Held-out accuracy"),
        ("finetune_whisper.py", WHISPER, "SpeechSeq2Seq", "WER"),
        ("finetune_seq2seq.py", T5, "Seq2SeqLM", "after:  {'bleu'"),
    ],
)
def test_a_training_example_on_a_tiny_model(run, tmp_path, example, name, head, result):
    model = tiny(name, head)
    if name == WHISPER:
        model.generation_config = type(model.generation_config).from_pretrained(name)
    model.save_pretrained(tmp_path / "model")
    processor(name).save_pretrained(tmp_path / "model")
    assert result in run(example, "--model", tmp_path / "model", "--steps", 2)


def test_the_demo_shows_batch_mates_and_padding(run, tmp_path):
    tiny(WAV2VEC2, "CTC", initializer_range=0.5).save_pretrained(tmp_path / "model")
    processor(WAV2VEC2).save_pretrained(tmp_path / "model")
    printed = run("finetune_ctc.py", "--model", tmp_path / "model", "--steps", 2)
    alone, stock, masked = re.findall(r"(?:alone|stock model|mask_padding): +(.+)", printed)
    assert alone == masked != stock
    at_random, by_budget = map(int, re.findall(r": (\d+)% padding", printed))
    assert 0 < by_budget < at_random - 10
    drawn = printed.partition("max_batch_seconds")[2]
    assert (drawn.count("batch 1"), drawn.count("batch 2")) == (2, 4)
    in_steps = re.findall(r"step \d: loss [\d.]+, (\d+)% padding", printed)
    assert [int(share) > 0 for share in in_steps] == [True, True]
    assert "after: loss" in printed


@pytest.mark.parametrize("speech", ["synthetic", "real"])
def test_an_audio_language_model_learns(run, request, speech):
    data = [request.getfixturevalue("real_data") / "librispeech"] if speech == "real" else []
    printed = run("finetune_audio_chat.py", *data, "--steps", 8)
    before, after = re.search(r"([\d.]+) before, ([\d.]+) after", printed).groups()
    assert float(after) < float(before) - 0.5


def hum(sentence):
    """Synthetic speech at 48 kHz: a tone for each character, and pauses between words."""
    time = np.arange(4800) / 48000
    pitches = [0 if each == " " else 300 * (1 + HINDI.index(each)) for each in sentence]
    return np.concatenate([np.sin(2 * np.pi * pitch * time) / 2 for pitch in pitches])


def test_a_new_language_from_mp3_files_to_transcripts(run, tmp_path):
    (tmp_path / "hi" / "clips").mkdir(parents=True)
    pairs = list(itertools.permutations(["पानी", "दिन", "नदी"], 2))
    for split, sentences in (("train", pairs[1:] * 2), ("test", pairs[:1])):
        lines = ["client_id\tpath\tsentence\tup_votes"]
        for number, words in enumerate(sentences):
            name = f"{split}{number}.mp3"
            soundfile.write(tmp_path / "hi" / "clips" / name, hum(" ".join(words)), 48000)
            lines.append(f"a1\t{name}\t{', '.join(words)}।\t2")
        (tmp_path / "hi" / f"{split}.tsv").write_text("\n".join(lines), "utf-8")
    sizes = {"conv_dim": (32,) * 7, "hidden_size": 32, "intermediate_size": 64}
    tiny(WAV2VEC2, "CTC", initializer_range=0.1, **sizes).save_pretrained(tmp_path / "model")
    processor(WAV2VEC2).save_pretrained(tmp_path / "model")
    options = ("--steps", 400, "--seconds", 3, "--learning-rate", 5e-3)
    printed = run("new_language.py", "hi", "out", "--model", "model", *options)
    assert "WER 0.0%" in printed
    assert printed.endswith("said:  पानी, दिन।\nheard: पानी दिन\n")


def test_a_plain_loop_learns_synthetic_digits(run):
    assert int(re.search(r"It spells (\d+) of the 30 ", run("plain_loop.py"))[1]) >= 24


def test_a_plain_loop_learns_spoken_digits(run, real_data):
    printed = run("plain_loop.py", real_data / "digits")
    assert int(re.search(r"It spells (\d+) of the 60 ", printed)[1]) >= 48


def test_the_readme_shows_the_real_error(run):
    ours = run("broken_batch.py").partition("collators says:\n\n")[2]
    assert "2 problems" in ours
    assert ours in (ROOT / "README.md").read_text()


def test_onnx_runtime(run):
    assert "agree on (2, 2) logits" in run("onnx_bert.py")


def test_ray(run):
    pytest.importorskip("ray.data", reason="Ray is not a dependency")
    assert run("ray_data.py").count("'input_values': (4, ") == 2
