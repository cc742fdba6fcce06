"""The docs' code runs, and prints what the docs say that it prints."""

import re
import runpy
import shlex

import pytest

from collators.cli import main
from collators.cli.arguments import parser
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|bash|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CUT = "[...]"
GENERATED = ["api.md", "diagnostics.md", "legacy-api.md"]


def is_shown_as(printed, shown):
    """Whether that is the whole output. `[...]` stands for whatever was cut there."""
    pattern = ".*".join(re.escape(part.strip("\n")) for part in shown.split(CUT))
    return re.fullmatch(pattern, printed.strip("\n"), re.DOTALL) is not None


def test_an_output_is_whole_or_marked_as_cut():
    printed = "one\ntwo\nthree\n"
    assert is_shown_as(printed, printed)
    assert is_shown_as(printed, "one\n[...]\nthree\n")
    assert not is_shown_as(printed, "one\ntwo\n")
    assert not is_shown_as(printed, "[...]\ntwo\n")


def run_command(line):
    command, *words = shlex.split(line, comments=True)
    if "run" in words:  # The reader brings the script.
        call = parser().parse_args(words[words.index("run") :])
        assert call.script or call.module
    elif command == "python":  # These have tests of their own.
        assert words[0] == "-m" or (ROOT / words[0]).exists()
    else:
        assert command in ("pip", "make") or main(words) == 0


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text())],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_code_blocks(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, code in BLOCK.findall(page.read_text()):
        if language == "text":
            assert is_shown_as(printed, code), f"the block before it printed:\n{printed}"
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.splitlines():
                run_command(line)
        printed = capsys.readouterr().out


@pytest.mark.parametrize("page", GENERATED)
def test_generated_pages_are_current(page):
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))["PAGES"][page]
    assert (ROOT / "docs" / page).read_text() == generate(), "run make docs"


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", GENERATED)
def test_the_contents_lead_to_each_entry(page):
    """Where two headings share an anchor, both links lead to the first."""
    path = ROOT / "docs" / page
    _, *entries = anchors_in(path)
    contents = path.read_text().partition("\n## ")[0]
    assert re.findall(r"\]\(#(.*?)\)", contents) == entries
    assert len(set(entries)) == len(entries)


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
