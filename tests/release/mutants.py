"""Breaks the padding and rule code in a copy of the tree, and expects the tests to notice."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
PAD, CTC, TEXT = (
    "padding/test_pad.py",
    "tasks/test_ctc.py",
    "processors/test_text_input.py -k 'not loss and not stock'",
)
CAUSAL, PLANS = "tasks/test_causal_lm.py", "engine/test_plans.py"
MUTANTS = [
    (
        "padding/widths.py",
        "width += -width % self.multiple_of",
        "width += width % self.multiple_of",
        PAD,
    ),
    ("padding/widths.py", "bisect_left(self.buckets, width)", "-1", PAD),
    ("padding/widths.py", "over = np.array(sizes) > limit", "over = np.array(sizes) >= limit", PAD),
    ("padding/widths.py", 'if axis.truncate == "left"', 'if axis.truncate != "left"', PAD),
    ("padding/fill.py", "batch.fill(value)", "batch.fill(0)", PAD),
    ("padding/fill.py", "width, along in self.left)", "width, False)", "padding/test_fast.py"),
    ("padding/fill.py", "target[len(row) :] = value", "target[len(row) :] = 1", CTC),
    ("padding/arrays.py", "        _check_unchanged(array, result, dtype)\n", "", PAD),
    ("padding/columns.py", "Counter(items).most_common(1)[0][0]", "next(iter(items))", PAD),
    (
        "padding/columns.py",
        "if mine == theirs:",
        "if mine <= theirs:",
        "tasks/test_classification.py",
    ),
    (
        "padding/fast.py",
        'casting="no"',
        'casting="unsafe"',
        "padding/test_fast.py",
    ),
    (
        "padding/masks.py",
        'if side == "right" else',
        'if side == "left" else',
        "padding/test_masks.py",
    ),
    (
        "audio/samples.py",
        "np.float32(mean)",
        "np.float32(0)",
        "audio/test_samples.py",
    ),
    ("audio/samples.py", "np.float32(mean * scale)", "np.float32(0)", "audio/test_samples.py"),
    (
        "text/ctc.py",
        "needed = labels.lengths + repeats",
        "needed = labels.lengths",
        "text/test_ctc.py",
    ),
    ("text/ctc.py", "needed > frames", "needed >= frames", "text/test_ctc.py"),
    ("text/rules.py", '"id-out-of-range", flat >= size', '"id-out-of-range", flat > size', TEXT),
    ("processors/tokens.py", " | (from_end < spared)", "", TEXT),
    (
        "text/shifting.py",
        "if self.start is None:",
        "if self.start is None or self.start:",
        "tasks/test_seq2seq.py",
    ),
    (
        "processors/next_tokens.py",
        "[padded, starts[padded]] = ignored",
        "[padded, 0] = ignored",
        CAUSAL,
    ),
    ("processors/token_plan.py", "find(1, start + 1, stop)", "find(1, start, stop)", PLANS),
    ("processors/token_plan.py", "cells[start] == self._vocabulary.end", "False", PLANS),
    ("processors/token_plan.py", "self._is_odd[[0, -1]] = True", "self._is_odd[0] = True", PLANS),
    ("processors/padding_free.py", "sequences.positions()", "np.arange(edges[-1])", CAUSAL),
]


def is_noticed(tree, file, before, after, tests):
    path = tree / "collators" / file
    source = path.read_text()
    if before not in source:
        raise SystemExit(f"{file} no longer has {before!r}")
    path.write_text(source.replace(before, after, 1))
    command = [sys.executable, "-B", "-m", "pytest", "-x", *shlex.split(f"tests/{tests}")]
    status = subprocess.run(command, cwd=tree, capture_output=True).returncode
    path.write_text(source)
    print("noticed " if status == 1 else "SURVIVED", file, repr(before), flush=True)
    return status == 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        skipped = shutil.ignore_patterns(".*", "__pycache__")
        tree = shutil.copytree(ROOT, Path(folder, "tree"), symlinks=True, ignore=skipped)
        noticed = [is_noticed(tree, *mutant) for mutant in MUTANTS]
    raise SystemExit(not all(noticed))
