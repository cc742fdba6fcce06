"""Writes the pages that come from the code: `make docs`."""

import importlib
import inspect
import re
import sys
from pathlib import Path

from collators.diagnostics.catalogue import TOPICS
from collators.extend import Task

DOCS = Path(__file__).parent
MODULES = ("", ".audio", ".text", ".sampling", ".speech", ".data", ".training", ".extend")
LEGACY_MODULES = (".compat.seq2seq", ".compat.bert")
ONLY_RETURNED = (
    *("Diagnostic", "Manifest", "Padded", "Report"),
    *("Clips", "Draft", "Flag", "Tokens", "Values"),
)
# These classes have further members, which are for the package's own tasks and may change.
PROMISED = {
    "AudioInput": ("read",),
    "CTCTarget": ("read",),
    "Classes": ("read",),
    "Clips": ("lengths", "seconds", "rows", "pad"),
    "Draft": ("training", "rng"),
    "Flag": ("__call__",),
    "Schema": ("read",),
    "Task": ("read", "finish", "row_lengths", "prepared_columns", "rows_from_batch"),
    "TextInput": ("read",),
    "TextTarget": ("read",),
    "Tokens": ("lengths", "rows", "column", "pad"),
    "Values": ("lengths", "rows", "array", "pad"),
}
NOTE = "<!-- Written by `make docs`. Change the source, not this page. -->\n"


def link(heading):
    anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def contents(titles, sections):
    """A table with a row for each section, which links to the section and to each entry in it."""
    lines = [f"| {' | '.join(titles)} |", "|---|---|"]
    for section, names in sections.items():
        lines.append(f"| {link(section)} | {', '.join(map(link, names))} |")
    return "\n".join(lines)


def diagnostics():
    codes = {topic: [entry.code for entry in entries] for topic, entries in TOPICS.items()}
    lines = [
        NOTE,
        "# Diagnostics\n",
        "An error refuses the batch. A warning does not, and `ignore=[code]` silences it. To find",
        "another library's error here, search this page for its words, or run `collators explain`.",
        "",
        contents(("Topic", "Codes"), codes),
    ]
    for topic, entries in TOPICS.items():
        lines.append(f"\n## {topic}")
        for entry in entries:
            lines += [f"\n### {entry.code}\n", f"{entry.severity.capitalize()}: {entry.title}.\n"]
            lines += [f"- Cause: {entry.cause}.", f"- Fix: {entry.fix}."]
            lines += [f"- Elsewhere: `` {error} ``" for error in entry.stock_errors]
    return "\n".join(lines) + "\n"


def signature(name, function):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def prose(docstring):
    """A docstring as Markdown, with its Args and Attributes as lists."""
    blocks = []
    for block in inspect.cleandoc(docstring or "").split("\n\n"):
        if block.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        elif block.startswith(("Args:", "Attributes:")):
            block = re.sub(r"^    (\w[\w, ]*):", r"- `\1`:", block, flags=re.MULTILINE)
            block = block.replace(":\n", ":\n\n", 1).replace("\n        ", "\n  ")
        blocks.append(block)
    return "\n\n".join(blocks)


def members(kind, listed):
    """The public methods of a class, but not those of a base that has its own entry."""
    seen = set()
    for base in kind.__mro__:
        if not base.__module__.startswith("collators") or (base is not kind and base in listed):
            break
        for name, member in vars(base).items():
            function = getattr(member, "fget", None) or getattr(member, "func", None)
            is_property = function is not None
            function = function or getattr(member, "__func__", member)
            is_documented = inspect.isfunction(function) and function.__doc__
            if is_promised(kind, name) and is_documented and name not in seen:
                seen.add(name)
                yield name if is_property else signature(name, function), function.__doc__


def is_promised(kind, name):
    if kind.__name__ in PROMISED:
        return name in PROMISED[kind.__name__]
    if issubclass(kind, Task) and hasattr(Task, name):
        return False
    return name[0] != "_"


def entry(name, value, listed):
    if not callable(value):
        return [f"### {name}", f"`{value!r}`"]
    function = value.__init__ if inspect.isclass(value) else value
    has_own = inspect.isfunction(function) and name not in ONLY_RETURNED
    parts = [f"### {name}", f"`{signature(name, function)}`" * has_own, prose(value.__doc__)]
    for title, docstring in members(value, listed) if inspect.isclass(value) else ():
        parts += [f"**`{name}.{title}`**", prose(docstring)]
    return parts


def reference(title, introduction, suffixes):
    modules = [importlib.import_module(f"collators{suffix}") for suffix in suffixes]
    names = {module.__name__: module.__all__ for module in modules}
    listed = [getattr(module, name) for module in modules for name in module.__all__]
    parts = [f"{NOTE}\n# {title}", introduction, contents(("Module", "Names"), names)]
    for module in modules:
        parts.append(f"## {module.__name__}")
        for name in module.__all__:
            parts += entry(name, getattr(module, name), listed)
    return "\n\n".join(filter(None, parts)) + "\n"


def api():
    introduction = (
        "Every public name, apart from [the legacy ones](legacy-api.md). Anything else may change."
    )
    return reference("API", introduction, MODULES)


def legacy_api():
    introduction = (
        "The names in `collators.compat`, which keep older scripts running.\n"
        "[Legacy names](legacy.md) says how they differ from the originals."
    )
    return reference("Legacy API", introduction, LEGACY_MODULES)


def extractors():
    import transformers

    sys.path.insert(0, str(DOCS.parent))
    working, refused = importlib.import_module("tests.extractors").sweep()
    lines = [
        NOTE,
        "# Extractors\n",
        "Wav2Vec2's and Whisper's extractors have tuned paths. Any other is run on each clip",
        "alone, after test clips have shown its keys, time axis, masks and longest input.\n",
        f"In transformers {transformers.__version__}, at their default settings, these",
        f"{len(working)} give the extractor's own output for each clip, within 1e-4:\n",
        ", ".join(working) + ".\n",
        "These are refused:\n",
        *(f"- {name}: {why.split('. ')[0]}." for name, why in refused.items()),
    ]
    return "\n".join(lines) + "\n"


PAGES = {
    "diagnostics.md": diagnostics,
    "api.md": api,
    "legacy-api.md": legacy_api,
    "extractors.md": extractors,
}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (DOCS / name).write_text(write(), "utf-8")
