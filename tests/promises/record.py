"""Records what a release gives. Run it once, with that release installed:

python -m tests.promises.record tests/promises/VERSION
"""

import contextlib
import io
import json
import re
import sys
from itertools import islice
from pathlib import Path

import numpy as np

from collators.cli import main
from collators.data import FeatureStore
from collators.diagnostics.catalogue import CATALOGUE
from tests.promises.cases import COLLATORS, SAMPLERS, outputs, public_names


def flags():
    """The flags that each command's help offers."""
    found = {}
    for command in ("check", "plan", "prepare", "explain"):
        with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.suppress(SystemExit):
            main([command, "--help"])
        found[command] = sorted(set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]", said.getvalue())))
    return found


def interrupted(build):
    """A sampler's state after two batches of a later epoch, and the batches that were to come."""
    sampler = build()
    sampler.set_epoch(2)
    batches = iter(sampler)
    list(islice(batches, 2))
    return {"state": sampler.state_dict(), "rest": list(batches)}


def save(path, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, (build, rows) in COLLATORS.items():
        np.savez_compressed(folder / f"{name}.npz", **outputs(name))
        FeatureStore.write(folder / f"{name}.arrow", rows, collator=build())
    save(folder / "names.json", public_names())
    save(folder / "flags.json", flags())
    save(folder / "codes.json", {code: entry.severity for code, entry in CATALOGUE.items()})
    save(folder / "samplers.json", {name: interrupted(build) for name, build in SAMPLERS.items()})
