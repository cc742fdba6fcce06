import shutil
import sys
import zipfile

import pytest

import collators
from collators import CollationError
from collators.data import FeatureStore, read
from collators.training import WordErrorRate, bleu, rouge
from tests.support import ROOT, python


def test_the_import_is_light_and_every_export_exists():
    script = "import sys, collators.sampling; collators.pad([[1]]); print(*sys.modules)"
    assert not {"torch", "transformers", "pyarrow"} & set(python("-c", script).stdout.split())
    assert all(getattr(collators, name).__name__ == name for name in collators.__all__)


def test_a_wheel_built_from_the_sdist_has_every_module_under_one_name(tmp_path):
    source = tmp_path / "source"
    skipped = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "dist", "out")
    shutil.copytree(ROOT, source, symlinks=True, ignore=skipped)
    done = python("-m", "build", "--outdir", tmp_path, source)
    assert done.returncode == 0, done.stdout + done.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info" not in name}
    expected = {"collators/py.typed", "collators/audit/page.html.jinja"}
    for folder, prefix in (("collators", ""), ("audio", "collators/"), ("text", "collators/")):
        expected |= {prefix + p.relative_to(ROOT).as_posix() for p in (ROOT / folder).rglob("*.py")}
    expected |= {p.relative_to(ROOT).as_posix() for p in (ROOT / "collators").rglob("*.pyi")}
    assert shipped == expected


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("jiwer", "train", lambda: WordErrorRate(None)),
        ("sacrebleu", "metrics", lambda: bleu([], [])),
        ("rouge_score.rouge_scorer", "metrics", lambda: rouge([], [])),
        ("pyarrow", "data", lambda: FeatureStore("store")),
        ("google_crc32c", "tfrecord", lambda: read(ROOT / "tests/data/tensorflow.tfrecord")),
    ],
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CollationError, match=rf'pip install "collators\[{extra}\]"'):
        use()
