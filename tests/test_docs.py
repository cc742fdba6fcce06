"""The docs' code runs, and prints what the docs say that it prints."""

import re
import runpy
import shlex

import pytest

from collators.cli import main
from collators.cli.arguments import parser
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|bash|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_code_blocks(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif language == "text":
            assert code in printed
        else:
            for command, *words in map(shlex.split, code.splitlines()):
                if "run" in words:  # The reader brings the script.
                    call = parser().parse_args(words[words.index("run") :])
                    assert call.script or call.module
                else:
                    assert command in ("pip", "make") or main(words) == 0


@pytest.mark.parametrize("page", ["api", "diagnostics"])
def test_generated_pages_are_current(page):
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))[page]
    assert (ROOT / "docs" / f"{page}.md").read_text() == generate(), "run make docs"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), page
