import pytest

from tests.support import ROOT, python

SCRIPTS = ROOT / "tests" / "live" / "scripts"
RUN = ("-m", "collators", "run")
SELF_PORTRAIT = """
import atexit, sys, helper
print(__name__, __file__, sys.argv, sys.path[0], "numpy" in sys.modules)
atexit.register(lambda: print(sys.modules["__main__"].helper is helper))
raise KeyError("its own")
"""


def test_a_healthy_script_is_the_same_to_the_byte():
    call = (SCRIPTS / "plain.py", "noisy", "exit")
    plain, watched = python(*call), python(*RUN, *call)
    assert (watched.returncode, watched.stdout, watched.stderr) == (3, plain.stdout, plain.stderr)


def test_a_script_is_run_as_python_runs_it(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.py").write_text(SELF_PORTRAIT)
    (tmp_path / "in" / "helper.py").touch()
    call = ("in/a.py", "--help", "-m", "--", "--ignore")
    plain, watched = python(*call, cwd=tmp_path), python(*RUN, *call, cwd=tmp_path)
    assert (watched.returncode, watched.stdout, watched.stderr) == (1, plain.stdout, plain.stderr)


def test_the_cause_stands_below_the_error_of_a_spawned_worker():
    done = python(*RUN, "-m", "plain", "narrow", "workers", "spawned", cwd=SCRIPTS)
    original, ours = done.stderr.split("\ncollators: ")
    assert (done.returncode, "RuntimeError: The size of tensor" in original) == (1, True)
    assert "row 29: found shape (7, 2)" in ours


def test_under_torchrun_the_rank_with_the_row_names_it():
    done = python(*RUN, SCRIPTS / "speech.py", "long", ranks=2)
    assert (done.returncode, done.stderr.count("row 14: 54 tokens")) == (0, 1), done.stderr
    assert "collators (rank " in done.stderr


def test_a_known_error_from_elsewhere_is_said_to_be_so(tmp_path):
    (tmp_path / "a.py").write_text("raise ValueError('expected sequence of length 3 at dim 1')")
    assert "collators explain wrong-size" in python(*RUN, tmp_path / "a.py").stderr


@pytest.mark.parametrize(
    "words", [(), ("gone.py",), ("--ignore", "nonsense", "in/a.py"), ("own/a.py",)]
)
def test_a_wrong_call_exits_with_2(tmp_path, words):
    for name in ("in/a.py", "own/a.py", "own/collators.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    done = python(*RUN, *words, cwd=tmp_path)
    assert (done.returncode, "fix:" in done.stderr) == (2, True)
