import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from collators import diagnose
from tests.support import ROOT, refused, summary


class Deadly:
    def __init__(self, once=None):
        self.main, self.once = os.getpid(), once

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        if index == 500 and os.getpid() != self.main and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"x": [None if index == 3 else 1]}


def test_a_worker_that_dies_names_its_row_and_leaves_the_report_so_far():
    report = diagnose(Deadly(), workers=2)
    assert summary(report.diagnostics) == [
        ("missing-value", "x", [3]),
        ("worker-died", None, [500]),
    ]
    assert (report.complete, 400 < report.checked <= 501) == (False, True)
    assert refused(report.clean, Deadly())[0][0] == "bad-option"


def test_a_death_that_does_not_recur_blames_no_row(tmp_path):
    died, *_ = diagnose(Deadly(once=tmp_path / "died"), workers=2).diagnostics[::-1]
    assert (died.code, died.rows, "fewer workers" in died.fix) == ("worker-died", (), True)


ENDLESS = """
import os, pathlib, collators
class Rows:
    def __len__(self): return 10**8
    def __getitem__(self, index):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        return {"x": [1]}
collators.diagnose(Rows(), workers=2)
"""


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def soon(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_workers_end_with_a_parent_that_is_killed(tmp_path):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], cwd=tmp_path, env=env) as parent:
        started = soon(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        parent.kill()
    assert started
    assert soon(lambda: not any(is_alive(each.stem) for each in tmp_path.glob("*.pid")))
