import runpy
import sys

import pytest

from tests.support import ROOT, T5, WAV2VEC2, WHISPER, processor, tiny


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
        ("finetune_ctc.py", WAV2VEC2, "CTC", "after: loss"),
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


def test_the_readme_shows_the_real_error(run):
    ours = run("broken_batch.py").partition("collators says:\n\n")[2]
    assert "2 problems" in ours
    assert ours in (ROOT / "README.md").read_text()


def test_onnx_runtime(run):
    assert "agree on (2, 2) logits" in run("onnx_bert.py")


def test_ray(run):
    pytest.importorskip("ray.data", reason="Ray is not a dependency")
    assert run("ray_data.py").count("'input_values': (4, ") == 2
